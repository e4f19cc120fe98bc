"""Write tables. In text, a cell that a spreadsheet would run as a formula gets an apostrophe."""

import csv
import gzip
import io
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from logitlab.data.formats.cells import bytes_of
from logitlab.data.formats.threads import in_background
from logitlab.errors import UserError, listing
from logitlab.files import unnamed_until_whole, write_text

_FORMULA = r"^[ \n]*[=+@\t\r-]"
_HARMLESS = r"^[ \t]*[+-]*[0-9.,' ]*([eE][+-]?[0-9]+)?%? *$"  # a number, or a lone dash
_MAY_START_A_FORMULA = np.isin(np.arange(256), list(b" \n=+@\t\r-"))  # by a cell's first byte
GZIP_LEVEL = 4  # higher levels take much longer, and save little
# Parquet gives up a column's dictionary at this size. With Arrow's own limit of a megabyte, it
# hashes every measurement of a piece, which takes most of the time and makes the file larger.
DICTIONARY_BYTES = 16_384

Writer = Callable[[pa.Table], None]  # It takes the next piece of a table.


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
def table_writer(path: Path) -> Iterator[Writer]:
    """Write a table a piece at a time, in the format that its name says. It appears at the end."""
    written = output_format(path)
    with ExitStack() as stack:
        file = stack.enter_context(unnamed_until_whole(path))
        if written.is_gzipped:
            file = stack.enter_context(cast(IO[bytes], gzip.GzipFile("", "wb", GZIP_LEVEL, file)))
        if written.separator is None:
            write = stack.enter_context(_parquet_writer(file, path.parent))
        else:
            write = _text_writer(file, written.separator)
        yield stack.enter_context(in_background(write))


def _text_writer(file: IO[bytes], separator: str) -> Writer:
    def write(table: pa.Table) -> None:
        if file.tell() == 0:
            header = io.StringIO()
            names = _defused_names(table.column_names)
            csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
            file.write(header.getvalue().encode())
        columns = [_defused(cells) if _is_text(cells) else cells for cells in table.columns]
        safe_table = pa.table(columns, table.column_names)
        # Arrow quotes either all text or none, and most files need no quotes.
        try:
            rows = _as_text(safe_table, separator, quoting_style="none")
        except pa.ArrowInvalid:  # A cell holds a quote, a line break or the separator.
            rows = _as_text(safe_table, separator, quoting_style="needed")
        file.write(rows)

    return write


def _as_text(table: pa.Table, separator: str, quoting_style: str) -> pa.Buffer:
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style=quoting_style
    )
    rows = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, rows, options)
    return rows.getvalue()


@contextmanager
def _parquet_writer(file: IO[bytes], folder: Path) -> Iterator[Writer]:
    """Write the pieces as they come, for as long as they have the types of the first.

    The rest wait in a scratch file. All are then written again, in types that hold every piece.
    """
    types: dict[str, pa.DataType] = {}
    writer: pq.ParquetWriter | None = None
    waiting_sizes: list[int] = []

    def write(table: pa.Table) -> None:
        nonlocal writer
        for field in table.schema:
            types[field.name] = _common_type(types.get(field.name, field.type), field.type)
        writer = writer or first_writing.enter_context(_opened_parquet(file, table.schema))
        if table.schema == writer.schema and not waiting_sizes:
            writer.write_table(table)
            return
        piece = pa.BufferOutputStream()
        with pa.ipc.new_stream(piece, table.schema) as stream:
            stream.write_table(table)
        waiting_sizes.append(waiting.write(piece.getvalue()))

    with TemporaryFile(dir=folder) as waiting:
        with ExitStack() as first_writing:
            yield write
        if waiting_sizes:
            waiting.seek(0)
            rest = (pa.ipc.open_stream(waiting.read(size)).read_all() for size in waiting_sizes)
            _write_again(file, rest, pa.schema(types), folder)


def _write_again(
    file: IO[bytes], rest: Iterable[pa.Table], schema: pa.Schema, folder: Path
) -> None:
    """Give a Parquet file other types, and more pieces."""
    with TemporaryFile(dir=folder) as copy:
        file.seek(0)
        shutil.copyfileobj(file, copy)
        file.seek(0)
        file.truncate()
        with pq.ParquetFile(copy) as start, _opened_parquet(file, schema) as writer:
            for table in chain(map(start.read_row_group, range(start.num_row_groups)), rest):
                columns = [_column_as(field, table) for field in schema]
                writer.write_table(pa.table(columns, schema=schema))


def _opened_parquet(file: IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(file, schema, dictionary_pagesize_limit=DICTIONARY_BYTES)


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
