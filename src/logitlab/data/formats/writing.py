"""Write tables. In text, a cell that a spreadsheet would run as a formula gets an apostrophe."""

import csv
import gzip
import io
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from logitlab.data.formats.cells import bytes_of
from logitlab.data.formats.threads import in_background
from logitlab.errors import UserError, listing
from logitlab.files import replacing, write_text, writing_to

_FORMULA = r"^[ \n]*[=+@\t\r-]"
_HARMLESS = r"^[ \t]*[+-]*[0-9.,' ]*([eE][+-]?[0-9]+)?%? *$"  # a number, or a lone dash
_MAY_START_A_FORMULA = np.isin(np.arange(256), list(b" \n=+@\t\r-"))  # by a cell's first byte
GZIP_LEVEL = 4  # higher levels take much longer, and save little
# Parquet gives up a column's dictionary at this size. With Arrow's own limit of a megabyte, it
# hashes every measurement of a piece, which takes most of the time and makes the file larger.
DICTIONARY_BYTES = 16_384


@dataclass(frozen=True)
class OutputFormat:
    """How a table is written. Parquet has no separator."""

    separator: str | None
    is_gzipped: bool = False

    @property
    def keeps_types(self) -> bool:
        return self.separator is None


FORMATS_BY_ENDING = {
    ".csv": OutputFormat(","),
    ".tsv": OutputFormat("\t"),
    ".txt": OutputFormat(","),
    ".csv.gz": OutputFormat(",", is_gzipped=True),
    ".tsv.gz": OutputFormat("\t", is_gzipped=True),
    ".txt.gz": OutputFormat(",", is_gzipped=True),
    ".parquet": OutputFormat(None),
}


def output_format(path: Path) -> OutputFormat:
    """Return the format that the end of the name asks for, or refuse the name."""
    for ending, written in FORMATS_BY_ENDING.items():
        if path.name.lower().endswith(ending):
            return written
    raise UserError(
        f"Cannot write {path.name}. End its name in one of {listing(FORMATS_BY_ENDING)}."
    )


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a small table of results at once."""

    def as_safe_cells(cells: pd.Series) -> pd.Series:
        if cells.dtype.kind in "iufb":
            return cells
        text = pa.array(cells.astype(str), pa.large_string())
        return _defused(text).to_pandas().set_axis(cells.index)

    header = _defused_names([str(name) for name in frame.columns])
    text = frame.apply(as_safe_cells).to_csv(index=False, header=header, lineterminator="\n")
    write_text(path, text)


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[pa.Table], None]]:
    """Write a table a piece at a time, in the format that its name says. It appears at the end.

    Until then the rows are in a file that has no name, which the system removes even after a kill.
    """
    written = output_format(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing_to(path), TemporaryFile(dir=path.parent) as scratch:
        pieces: _ParquetPieces | _TextPieces
        if written.separator is None:
            pieces = _ParquetPieces(scratch)
        else:
            pieces = _TextPieces(scratch, written.separator, written.is_gzipped)
        with in_background(pieces.add) as add:
            yield add
        scratch.seek(0)
        with replacing(path) as draft, draft.open("wb") as file:
            pieces.copy_to(file)


class _TextPieces:
    """The pieces of a delimited file, which are kept in the form that they will have."""

    def __init__(self, scratch: IO[bytes], separator: str, is_gzipped: bool) -> None:
        self.scratch = scratch
        self.separator = separator
        self.is_gzipped = is_gzipped
        self.has_header = False

    def add(self, table: pa.Table) -> None:
        if not self.has_header:
            header = io.StringIO()
            names = _defused_names(table.column_names)
            csv.writer(header, delimiter=self.separator, lineterminator="\n").writerow(names)
            self.scratch.write(header.getvalue().encode())
            self.has_header = True
        columns = [_defused(cells) if _is_text(cells) else cells for cells in table.columns]
        safe_table = pa.table(columns, table.column_names)
        # Arrow quotes either all text or none, and most files need no quotes.
        try:
            rows = self._as_text(safe_table, quoting_style="none")
        except pa.ArrowInvalid:  # A cell holds a quote, a line break or the separator.
            rows = self._as_text(safe_table, quoting_style="needed")
        self.scratch.write(rows)

    def _as_text(self, table: pa.Table, quoting_style: str) -> pa.Buffer:
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=self.separator, quoting_style=quoting_style
        )
        rows = pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, rows, options)
        return rows.getvalue()

    def copy_to(self, file: IO[bytes]) -> None:
        if self.is_gzipped:
            with gzip.GzipFile("", "wb", GZIP_LEVEL, file) as compressed:
                shutil.copyfileobj(self.scratch, compressed)
        else:
            shutil.copyfileobj(self.scratch, file)


class _ParquetPieces:
    """The pieces of a Parquet file, whose types are known only when the last has been seen."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self.scratch = scratch
        self.piece_sizes: list[int] = []
        self.types: dict[str, pa.DataType] = {}

    def add(self, table: pa.Table) -> None:
        for field in table.schema:
            earlier_type = self.types.get(field.name, field.type)
            self.types[field.name] = _common_type(earlier_type, field.type)
        piece = pa.BufferOutputStream()
        with pa.ipc.new_stream(piece, table.schema) as stream:
            stream.write_table(table)
        self.piece_sizes.append(self.scratch.write(piece.getvalue()))

    def copy_to(self, file: IO[bytes]) -> None:
        schema = pa.schema(self.types)
        with pq.ParquetWriter(file, schema, dictionary_pagesize_limit=DICTIONARY_BYTES) as writer:
            for size in self.piece_sizes:
                table = pa.ipc.open_stream(self.scratch.read(size)).read_all()
                columns = [_column_as(field, table) for field in schema]
                writer.write_table(pa.table(columns, schema=schema))


def _common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """Return a type that holds both: floats for integers and floats, and text as a last resort."""
    if first == second:
        return first
    schemas = [pa.schema({"cells": first}), pa.schema({"cells": second})]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return pa.large_string()


def _column_as(field: pa.Field, table: pa.Table) -> pa.ChunkedArray:
    try:
        return table[field.name].cast(field.type)
    except pa.ArrowException as error:
        raise UserError(
            f'The files store column "{field.name}" in types that cannot be joined without loss '
            f"({error}). Score them one at a time, or end the output's name in .csv."
        ) from None


def _is_text(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def _is_plainly_harmless(text: pa.Array) -> bool:
    """Say whether only numbers start as a formula does. This is far quicker than a pattern."""
    content, starts = bytes_of(text.cast(pa.large_string()))
    if not len(content):
        return True
    first_bytes = content.take(starts[:-1], mode="clip")
    first_bytes[starts[1:] == starts[:-1]] = 0  # An empty cell has none.
    if _are_signed_digits(content[starts[0] : starts[-1]], first_bytes):
        return True
    is_suspect = _MAY_START_A_FORMULA.take(first_bytes)
    if not is_suspect.any():
        return True
    try:
        numbers = text.take(np.flatnonzero(is_suspect)).cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return bool(pc.all(pc.is_finite(numbers)).as_py())


def _are_signed_digits(content: np.ndarray, first_bytes: np.ndarray) -> bool:
    """Say whether cells hold only digits and points, with a minus at most at their start."""
    if content.min(initial=ord("0")) < ord("-") or content.max(initial=0) > ord("9"):
        return False
    leading_signs = np.count_nonzero(first_bytes == ord("-"))
    all_signs = np.count_nonzero((content == ord("-")) | (content == ord("/")))
    return bool(all_signs == leading_signs)


def _defused_names(names: list[str]) -> list[str]:
    return _defused(pa.array(names, pa.large_string())).to_pylist()


def _defused(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Put an apostrophe before each cell that a spreadsheet would run."""
    chunks = text.chunks if isinstance(text, pa.ChunkedArray) else [text]
    if all(map(_is_plainly_harmless, chunks)):
        return text
    starts_as_formula = pc.match_substring_regex(text, _FORMULA)
    is_formula = pc.and_not(starts_as_formula, pc.match_substring_regex(text, _HARMLESS))
    return pc.if_else(is_formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)
