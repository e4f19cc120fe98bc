"""These functions put the steps' parts side by side, to make one design matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.data.formats.threads import map_in_threads

# A part fills a column, and the matrix is stored by rows. So it is built in bands of about this
# many cells, which stay in the processor's cache until every part has been written.
BAND_CELLS = 800_000
FEWEST_BAND_ROWS = 1024  # With fewer, slicing the parts would cost more than copying them.


def stack_dense(parts: list[Floats], rows: int) -> Floats:
    """Join dense parts, each of which is shaped (rows, its terms)."""
    X = np.empty((rows, sum(part.shape[1] for part in parts)))

    def write(band: slice) -> None:
        np.concatenate(_cut(parts, band), axis=1, out=X[band])

    if parts:
        _in_bands(write, rows, X.size)
    return X


def stack_sparse(parts: list[Matrix], rows: int) -> sparse.csr_array:
    """Join dense and CSR parts. Every cell of a dense part is stored, even if it is zero."""
    cells = sum(part.size for part in parts)
    terms = sum(part.shape[1] for part in parts)
    index_type = sparse.get_index_dtype(maxval=max(cells, terms))
    row_starts = np.arange(rows + 1, dtype=index_type)
    row_starts *= sum(part.shape[1] for part in parts if not sparse.issparse(part))
    for part in filter(sparse.issparse, parts):
        row_starts += part.indptr
    values = np.empty(cells)
    columns = np.empty(cells, index_type)
    runs = [list(run) for _, run in groupby(parts, key=sparse.issparse)]

    def write(band: slice) -> None:
        writer = _BandWriter(values, columns, band, row_starts[band].astype(np.intp))
        for run in runs:
            if sparse.issparse(run[0]):
                for part in run:
                    writer.add_sparse(part)
            else:
                writer.add_dense(np.concatenate(_cut(run, band), axis=1))

    if cells:
        _in_bands(write, rows, cells)
    return sparse.csr_array((values, columns, row_starts), shape=(rows, terms))


@dataclass
class _BandWriter:
    """This writes one band of rows into the arrays of a CSR matrix, from left to right."""

    values: Floats
    columns: Ints
    band: slice
    next_places: Ints  # for each row, where its next cell goes in those arrays
    next_column: int = 0

    def add_dense(self, block: Floats) -> None:
        """Add the band's rows of some dense parts. A window lets NumPy copy a row at a time."""
        width = block.shape[1]
        sliding_window_view(self.values, width, writeable=True)[self.next_places] = block
        columns = np.arange(self.next_column, self.next_column + width, dtype=self.columns.dtype)
        sliding_window_view(self.columns, width, writeable=True)[self.next_places] = columns
        self.next_places += width
        self.next_column += width

    def add_sparse(self, part: sparse.csr_array) -> None:
        """Add the band's rows of a part that holds all rows."""
        row_starts = part.indptr[self.band.start : self.band.stop + 1]
        lengths = np.diff(row_starts)
        cells = slice(row_starts[0], row_starts[-1])
        places = np.repeat(self.next_places - row_starts[:-1], lengths)
        places += np.arange(cells.start, cells.stop)
        self.values[places] = part.data[cells]
        self.columns[places] = part.indices[cells] + self.next_column
        self.next_places += lengths
        self.next_column += part.shape[1]


def _in_bands(write: Callable[[slice], None], rows: int, cells: int) -> None:
    """Write every band of rows. Bands share no cell, so the cores can take them in any order."""
    band_rows = max(FEWEST_BAND_ROWS, BAND_CELLS * rows // max(cells, 1))
    if rows <= band_rows:
        write(slice(0, rows))
        return
    bands = [slice(start, min(start + band_rows, rows)) for start in range(0, rows, band_rows)]
    list(map_in_threads(write, bands))


def _cut(parts: list[Floats], band: slice) -> list[Floats]:
    if band == slice(0, len(parts[0])):
        return parts
    return [part[band] for part in parts]
