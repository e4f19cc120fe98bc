"""Give a file or a folder to the reader of its format. Nothing here knows what a cell means."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa

from logitlab.data.formats import arff, delimited, folders, parquet, statistics_files, workbooks
from logitlab.data.formats.parquet import ParquetPart
from logitlab.data.formats.raw_table import RawTable, ReadOptions, same_columns
from logitlab.data.formats.text_file import OPENERS
from logitlab.errors import UserError
from logitlab.progress import Progress

TEXT_SUFFIXES = {".csv", ".tsv", *OPENERS}  # These count as tables in a folder.
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
WORKBOOK_BYTES_A_CELL = 4

Part = Path | ParquetPart  # one file, with all that is needed to read it apart from its folder


def is_data_file(path: Path) -> bool:
    """Say whether a file in a data folder is a table or an image."""
    return path.suffix.lower() in TEXT_SUFFIXES | folders.IMAGE_SUFFIXES or parquet.is_parquet(path)


def _table_files(path: Path) -> list[Path]:
    """Return the file itself, or a folder's tables. A folder of mostly images has none."""
    if not path.is_dir():
        return [path]
    # Spark and its kin keep unfinished parts and logs under names such as _temporary.
    files = list(filter(_is_table, folders.files_below(path, skipped=(".", "_"))))
    has_more_images = any(islice(folders.image_files(path), len(files), None))
    if has_more_images:
        return []
    if not files:
        raise UserError(f"The folder {path.name} holds no images, CSV files or Parquet files.")
    return files


def files_to_read(path: Path) -> list[Path]:
    """Return the files from which the rows come, without a folder's notes and logs."""
    return _table_files(path) or list(folders.image_files(path))


def table_parts(path: Path, options: ReadOptions) -> list[Part]:
    """Return the parts of a table in order, without the Parquet files that have no rows."""
    files = _table_files(path)
    parquet_files = list(filter(parquet.is_parquet, files))
    parts: dict[Path, Part] = {file: file for file in set(files) - set(parquet_files)}
    parts |= {part.path: part for part in parquet.parquet_parts(parquet_files, path, options)}
    if files and not parts:
        raise UserError(f"{path.name} has no rows.")
    return [parts[file] for file in files if file in parts]


def read_part(part: Part, options: ReadOptions) -> Iterator[RawTable]:
    """Yield one file's rows a piece at a time, numbered as in that file."""
    if isinstance(part, ParquetPart):
        return parquet.read_parquet(part, options)
    if part.suffix.lower() in workbooks.SUFFIXES:
        return workbooks.read_workbook(part, options)
    if part.suffix.lower() in statistics_files.SUFFIXES:
        return statistics_files.read_statistics_file(part, options)
    if ".arff" in [suffix.lower() for suffix in part.suffixes[-2:]]:
        return arff.read_arff(part, options)
    if part.suffix.lower() in JSON_SUFFIXES:
        raise UserError(f"{part.name} is JSON, which is not read. Save its rows as CSV or Parquet.")
    return delimited.read_delimited(part, options)


def stream_cells(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """Yield the rows a piece at a time. A folder's rows are numbered throughout."""
    parts = table_parts(path, options)
    if not parts:
        yield from folders.read_images(path, options)
    all_have_types = all(isinstance(part, ParquetPart) for part in parts)
    names: list[str] = []
    last_row = 0
    for part in parts:
        rows_before = last_row
        for piece in read_part(part, options):
            names = names or list(piece.frame)
            frame = in_order_of(names, piece).set_axis(piece.frame.index + rows_before)
            last_row = frame.index[-1]
            yield replace(piece, frame=frame, stored=piece.stored if all_have_types else None)


def read_cells(path: Path, options: ReadOptions) -> RawTable:
    """Return all rows of a file or a folder."""
    pieces = []
    with Progress("Reading", unit="rows") as progress:
        for piece in stream_cells(path, options):
            pieces.append(piece)
            progress.advance(len(piece.frame))
    return joined(pieces, path.name)


def in_order_of(names: list[str], cells: RawTable) -> pd.DataFrame:
    """Return the cells with their columns ordered and spelt as in the folder's first file."""
    if names == list(cells.frame):
        return cells.frame
    return cells.frame[same_columns(names, list(cells.frame), cells.source)].set_axis(names, axis=1)


def joined(pieces: list[RawTable], source: str) -> RawTable:
    """Join pieces that have the same columns. A file's last piece has all of that file's notes."""
    decimal_marks = {piece.decimal for piece in pieces}
    notes_by_file = {piece.source: piece.notes for piece in pieces}
    stored = [piece.stored for piece in pieces if piece.stored is not None]
    return replace(
        pieces[0],
        frame=stacked([piece.frame for piece in pieces]),
        source=source,
        decimal=decimal_marks.pop() if len(decimal_marks) == 1 else None,
        notes=[note for notes in notes_by_file.values() for note in notes],
        stored=pa.concat_tables(stored) if len(stored) == len(pieces) else None,
    )


def stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Put frames of cells below one another. Where numbers meet text, each cell keeps its type."""
    frame = pd.concat(frames) if len(frames) > 1 else frames[0].copy(deep=False)
    for name in frame.columns[frame.dtypes == "object"]:
        frame[name] = frame[name].where(frame[name].notna(), "")
    return frame


def estimated_cells(path: Path, options: ReadOptions) -> float:
    """Estimate the cells without reading them, so that too large a job is refused at once."""
    if files := _table_files(path):
        return sum(estimated_part_cells(file, options) for file in files)
    return sum(1 for _ in folders.image_files(path)) * options.image_size**2


def estimated_part_cells(part: Part, options: ReadOptions) -> float:
    """Estimate the cells of one file."""
    file = part.path if isinstance(part, ParquetPart) else part
    if parquet.is_parquet(file):
        return parquet.estimated_cells(file)
    if file.suffix.lower() in workbooks.SUFFIXES:
        return file.stat().st_size / WORKBOOK_BYTES_A_CELL
    if file.suffix.lower() in statistics_files.SUFFIXES:
        return statistics_files.estimated_cells(file, options)
    return delimited.estimated_cells(file)


def _is_table(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in TEXT_SUFFIXES:
        return True
    if suffix in folders.IMAGE_SUFFIXES or path.name.startswith("_"):
        return False
    return parquet.is_parquet(path)
