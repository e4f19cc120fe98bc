"""These functions put the steps' parts side by side, to make one design matrix."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Matrix

# A part fills a column, and the matrix is stored by rows. So it is built in bands of about this
# many cells, which stay in the processor's cache until every part has been written.
BAND_CELLS = 400_000
FEWEST_BAND_ROWS = 1024  # With fewer, slicing the parts would cost more than copying them.


def stack_dense(parts: list[Floats], rows: int) -> Floats:
    """Join dense parts, each of which is shaped (rows, its terms)."""
    X = np.empty((rows, sum(part.shape[1] for part in parts)))
    if not parts:
        return X
    for band, band_parts in _bands(parts, rows, X.size):
        np.concatenate(band_parts, axis=1, out=X[band])
    return X


def stack_sparse(parts: list[Matrix], rows: int) -> sparse.csr_array:
    """Join dense and CSR parts. Every cell of a dense part is stored, even if it is zero."""
    cells = sum(part.size for part in parts)
    index_type = sparse.get_index_dtype(maxval=cells)
    values = np.empty(cells)
    columns = np.empty(cells, index_type)
    row_starts = np.zeros(rows + 1, index_type)
    for band, band_parts in _bands(parts, rows, cells):
        joined = sparse.hstack(list(_as_sparse(band_parts)), format="csr")
        start = row_starts[band.start]
        values[start : start + joined.nnz] = joined.data
        columns[start : start + joined.nnz] = joined.indices
        row_starts[band.start : band.stop + 1] = joined.indptr.astype(index_type) + start
    terms = sum(part.shape[1] for part in parts)
    return sparse.csr_array((values, columns, row_starts), shape=(rows, terms))


def _bands(parts: list[Matrix], rows: int, cells: int) -> Iterator[tuple[slice, list[Matrix]]]:
    """Give each band of rows, with the parts cut down to it."""
    band_rows = max(FEWEST_BAND_ROWS, BAND_CELLS * rows // max(cells, 1))
    if rows <= band_rows:
        yield slice(0, rows), parts
        return
    for start in range(0, rows, band_rows):
        band = slice(start, min(start + band_rows, rows))
        yield band, [part[band] for part in parts]


def _as_sparse(parts: list[Matrix]) -> Iterator[sparse.csr_array]:
    """Give the sparse parts as they are, and each run of dense parts as one CSR array."""
    for is_sparse, run in groupby(parts, key=sparse.issparse):
        if is_sparse:
            yield from run
            continue
        block = np.concatenate(list(run), axis=1)
        rows, width = block.shape
        index_type = sparse.get_index_dtype(maxval=block.size)
        columns = np.tile(np.arange(width, dtype=index_type), rows)
        row_starts = np.arange(rows + 1, dtype=index_type) * width
        yield sparse.csr_array((block.ravel(), columns, row_starts), shape=block.shape)
