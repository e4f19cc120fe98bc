"""Tables that we write. A cell that a spreadsheet would run as a formula gets an apostrophe."""

import csv
import gzip
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from logitlab.errors import UserError
from logitlab.files import replacing, write_text, writing_to

_FORMULA = r"[ \n]*[=+@\t\r-]"
_HARMLESS = r"[ \t]*[+-]*[0-9.,' ]*([eE][+-]?[0-9]+)?%? *"  # a number, or a lone dash


def defused(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.set_axis(_defused(pd.Series(frame.columns, dtype=str)), axis=1)
    return frame.apply(lambda cells: cells if cells.dtype.kind in "iufb" else _defused(cells))


def _defused(cells: pd.Series) -> pd.Series:
    cells = cells.astype(str)
    suspects = cells[cells.str.match(_FORMULA)]
    if suspects.str.fullmatch(_HARMLESS).all():
        return cells
    return cells.mask(cells.str.match(_FORMULA) & ~cells.str.fullmatch(_HARMLESS), "'" + cells)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    write_text(path, defused(frame).to_csv(index=False, lineterminator="\n"))


def written_columns(path: Path) -> list[str]:
    """Read the header of a table that `table_writer` made. Another file may give no names."""
    name = path.name.lower()
    try:
        if name.endswith(".parquet"):
            return list(pq.read_schema(path).names)
        open_file: Any = gzip.open if name.endswith(".gz") else open
        with open_file(path, "rt", encoding="utf-8", newline="") as file:
            return next(csv.reader(file, delimiter=_separator(name)), [])
    except (ValueError, EOFError, csv.Error, gzip.BadGzipFile):
        return []


def _separator(name: str) -> str:
    return "\t" if ".tsv" in name else ","


@contextmanager
def _unnamed_until_complete(path: Path) -> Iterator[IO[bytes]]:
    """Gather the rows in a file that has no name, which the system removes even after a kill."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing_to(path), TemporaryFile(dir=path.parent) as rows:
        yield rows
        rows.seek(0)
        with replacing(path) as draft, draft.open("wb") as file:
            shutil.copyfileobj(rows, file)


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Write a table a piece at a time, in the format that its name says. It appears at the end."""
    name = path.name.lower()
    if not name.removesuffix(".gz").endswith((".csv", ".tsv", ".txt")) and ".parquet" not in name:
        raise UserError(f"Cannot write {path.name}. End its name in .csv, .tsv or .parquet.")
    with _unnamed_until_complete(path) as file, ExitStack() as closing:
        sink: Any = file
        if name.endswith(".gz"):
            sink = closing.enter_context(gzip.GzipFile(path.name, "wb", 4, file))
        parquet: list[pq.ParquetWriter] = []
        started = False

        def write_text_rows(frame: pd.DataFrame) -> None:
            nonlocal started
            separator = _separator(name)
            frame = defused(frame)
            if not started:
                sink.write(frame[:0].to_csv(index=False, sep=separator).encode())
            started, table = True, pa.Table.from_pandas(frame, preserve_index=False)
            text = (cells for _, cells in frame.items() if cells.dtype == "str")
            plain = not any(cells.str.contains(f'["\r\n{separator}]').any() for cells in text)
            options = pyarrow.csv.WriteOptions(
                include_header=False,
                delimiter=separator,
                quoting_style="none" if plain else "needed",
            )
            buffer = pa.BufferOutputStream()
            pyarrow.csv.write_csv(table, buffer, options)
            sink.write(buffer.getvalue())

        def write_parquet_rows(frame: pd.DataFrame) -> None:
            table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
            if not parquet:
                parquet.append(closing.enter_context(pq.ParquetWriter(sink, table.schema)))
            parquet[0].write_table(table.cast(parquet[0].schema))

        yield write_parquet_rows if name.endswith(".parquet") else write_text_rows
