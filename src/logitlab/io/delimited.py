"""CSV and its kin, as rows of text. chardet finds the encoding and CleverCSV the separator."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import chardet
import clevercsv

from logitlab.errors import UserError
from logitlab.io.locator import TableLocator
from logitlab.io.raw_table import RawTable, ReadOptions

HEAD_BYTES = 1 << 16
# Among many code pages, a few accents in a table of numbers are too little to go by.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DAMAGED = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile)
csv.field_size_limit(10_000_000)


def open_bytes(path: Path) -> Any:
    return OPENERS.get(path.suffix.lower(), open)(path, "rb")


class Delimited:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        try:
            self.encoding = encoding or self._encoding()
            with self._open() as file:
                head = file.read(HEAD_BYTES) + file.readline(1 << 22)
        except (*DAMAGED, UnicodeError, LookupError) as error:
            raise self._unreadable(error) from None
        if "\0" in head:
            raise UserError(f"{path.name} holds NUL bytes: it is binary or damaged, not a table.")
        # The last lines of the head are past any title.
        lines = [line for line in re.split(r"\r\n?|\n", head) if line.strip()][:200]
        sample = "\n".join(lines[len(lines) // 4 :] if '"' not in head else lines)[:20_000]
        dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
        named = re.match(r'"?sep=(.)', head)
        self.separator = named[1] if named else (dialect and dialect.delimiter) or ","
        self.spaced = bool(re.search(rf'{re.escape(self.separator)} +"[^"{self.separator}]', head))
        # Tab-separated text is often written with no quoting, whatever quotes it holds.
        unquoted = self.separator == "\t" and '"' in sample and not (dialect and dialect.quotechar)
        self.quoting: Any = csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL

    def rows(self) -> Iterator[list[str]]:
        with self._open() as file:
            reader = csv.reader(
                file,
                delimiter=self.separator,
                quoting=self.quoting,
                skipinitialspace=self.spaced,
                strict=True,
            )
            try:
                yield from reader
            except csv.Error as error:
                raise UserError(
                    f"{self.path.name}, line {reader.line_num}: a quote is stray or not closed "
                    f"({error}). Is the file cut short?"
                ) from None
            except (*DAMAGED, UnicodeError) as error:
                raise self._unreadable(error) from None

    def _open(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(open_bytes(self.path), self.encoding, newline="")

    def _encoding(self) -> str:
        with open_bytes(self.path) as file:
            pieces = iter(partial(file.read, HEAD_BYTES), b"")
            telling = next((p for p in pieces if not p.isascii() or b"\0" in p), b"")
            telling += file.read(HEAD_BYTES)
        if found := chardet.detect(telling, include_encodings=ENCODINGS)["encoding"]:
            return found
        raise UserError(f"{self.path.name} is binary, not a table. CSV, Excel or Parquet will do.")

    def _unreadable(self, error: Exception) -> UserError:
        if isinstance(error, DAMAGED):
            return UserError(f"{self.path.name} is damaged or cut short: {error}")
        return UserError(
            f"{self.path.name} cannot be read as text ({error}). If it is a table, save it as "
            "UTF-8 or name its encoding, as in data.encoding=cp1251."
        )


def read_delimited(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """Read a text file a piece at a time."""
    text = Delimited(path, options.encoding)
    locator = TableLocator(text.rows(), path.name, options.wanted)
    for frame in locator.frames():
        yield RawTable(frame, path.name, options.decimal, locator.notes, separator=text.separator)


def estimated_cells(path: Path) -> float:
    """Estimate the number of cells in a text file from its size and its first lines."""
    size = path.stat().st_size
    if size < 100 * HEAD_BYTES:
        return size / 4
    with open_bytes(path) as opened:
        head = opened.read(HEAD_BYTES)
    separators = max(map(head.count, (b",", b";", b"\t", b"|"))) + head.count(b"\n")
    return size * (3 if path.suffix.lower() in OPENERS else 1) * separators / len(head)
