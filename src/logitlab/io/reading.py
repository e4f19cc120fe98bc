"""A file or folder becomes cells, a piece at a time. Nothing here knows what a cell means."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from logitlab.errors import UserError, quoted
from logitlab.io import images, workbooks
from logitlab.io.delimited import HEAD_BYTES, OPENERS, Delimited, open_bytes
from logitlab.io.locator import TableLocator
from logitlab.io.names import match_names, tidy
from logitlab.io.raw_table import MOST_COLUMNS, RawTable, ReadOptions, rows_at_a_time
from logitlab.progress import Progress

PARQUET = {".parquet", ".pq"}
TABLES = {".csv", ".tsv", *OPENERS, *PARQUET}


def table_files(path: Path) -> list[Path]:
    """The file itself, or a folder's tables. There are none in a folder of images."""
    if not path.is_dir():
        return [path]
    files = list(images.files_below(path, TABLES))
    if any(islice(images.files_below(path, images.SUFFIXES), len(files), None)):  # more of them
        return []
    if files:
        return files
    raise UserError(f"The folder {path.name} holds no images, CSV files or Parquet files.")


def stream_cells(path: Path, reading: ReadOptions) -> Iterator[RawTable]:
    """A folder's tables follow one another, and their rows are numbered throughout."""
    files, names, done = table_files(path), list[str](), 0
    if not files:
        yield from images.image_cells(path, reading)
    for file in files:
        for cells in _file_cells(file, reading):
            names = names or list(cells.frame)
            frame = in_order_of(names, cells).set_axis(cells.frame.index + done)
            yield replace(cells, frame=frame)
        done = frame.index[-1]


def in_order_of(names: list[str], cells: RawTable) -> pd.DataFrame:
    if names == list(cells.frame):
        return cells.frame
    found = match_names(names, cells.frame)
    if odd := sorted({*names} - {*found} | {*cells.frame} - {*found.values()}):
        raise UserError(f"{cells.source} and the files before it differ in {quoted(odd)}.")
    return cells.frame[list(found.values())].set_axis(names, axis=1)


def joined(pieces: list[RawTable], source: str) -> RawTable:
    frames = [piece.frame for piece in pieces]
    if len({tuple(frame.dtypes == "str") for frame in frames}) > 1:  # Parquet beside CSV
        frames = [frame.astype(str).fillna("") for frame in frames]
    marks = {piece.decimal for piece in pieces}
    notes = {piece.source: piece.notes for piece in pieces}
    return RawTable(
        pd.concat(frames),
        source,
        marks.pop() if len(marks) == 1 else None,
        [note for of_file in notes.values() for note in of_file],
        pieces[0].are_images,
        pieces[0].separator,
    )


def read_cells(path: Path, reading: ReadOptions) -> RawTable:
    pieces = []
    with Progress("Reading", unit="rows") as progress:
        for piece in stream_cells(path, reading):
            pieces.append(piece)
            progress.advance(len(piece.frame))
    return joined(pieces, path.name)


def estimated_cells(path: Path, reading: ReadOptions) -> float:
    """Roughly, from sizes and a look at the start, so that too large a job is refused at once."""
    if not (files := table_files(path)):
        return sum(1 for _ in images.files_below(path, images.SUFFIXES)) * reading.image_size**2
    return sum(map(_estimated_cells, files))


def _estimated_cells(file: Path) -> float:
    size, suffix = file.stat().st_size, file.suffix.lower()
    if suffix in PARQUET:
        about = _parquet(file).metadata
        return about.num_rows * about.num_columns
    if size < 100 * HEAD_BYTES or suffix in workbooks.SUFFIXES:
        return size / 4
    with open_bytes(file) as opened:
        head = opened.read(HEAD_BYTES)
    separators = max(map(head.count, (b",", b";", b"\t", b"|"))) + head.count(b"\n")
    return size * (3 if suffix in OPENERS else 1) * separators / len(head)


def _file_cells(path: Path, reading: ReadOptions) -> Iterator[RawTable]:
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        yield from _parquet_cells(path)
        return
    text = None if suffix in workbooks.SUFFIXES else Delimited(path, reading.encoding)
    rows = text.rows() if text else workbooks.workbook_rows(path, reading)
    grid = TableLocator(rows, path.name, reading.wanted)
    for frame in grid.frames():
        if text:
            yield RawTable(frame, path.name, reading.decimal, grid.notes, separator=text.separator)
        else:
            yield RawTable(frame, path.name, "point", grid.notes)


def _parquet(path: Path) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path.name} cannot be read as Parquet: {error}") from None


def _parquet_cells(path: Path) -> Iterator[RawTable]:
    with _parquet(path) as file:
        names, done = [tidy(name) for name in file.schema_arrow.names], 0
        if not file.metadata.num_rows or len(names) > MOST_COLUMNS:
            raise UserError(f"{path.name} has no rows, or over {MOST_COLUMNS:,} columns.")
        for batch in file.iter_batches(rows_at_a_time(len(names)), use_threads=False):
            frame = pd.DataFrame(dict(zip(names, map(_from_arrow, batch.columns), strict=True)))
            yield RawTable(frame.set_axis(frame.index + 1 + done), path.name)
            done += len(frame)


def _from_arrow(column: pa.Array) -> pd.Series:
    if pa.types.is_floating(column.type):
        return column.to_pandas()
    if pa.types.is_integer(column.type):  # with gaps it would become floats, and lose digits
        return column.to_pandas(types_mapper=pd.ArrowDtype if column.null_count else None)
    try:
        return column.cast(pa.large_string()).fill_null("").to_pandas()
    except pa.ArrowException:  # lists, structures and bytes
        return pd.Series(["" if cell is None else str(cell) for cell in column.to_pylist()])
