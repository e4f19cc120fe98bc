"""Open a file, which may be compressed, as text. chardet finds the encoding."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import chardet

from logitlab.data.formats.cell_error import cell_error
from logitlab.errors import UserError

HEAD_BYTES = 1 << 16
WESTERN = "Windows-1252"  # what Excel writes in the Americas and western Europe
# On short tables, chardet's wrong guesses were up to three times as confident as the right one.
CLEARLY_LIKELIER = 4
NO_EVIDENCE = 0.005  # the confidence that signs such as £ and ° give, with no accented word
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DAMAGED = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile)


def open_bytes(path: Path) -> Any:
    return OPENERS.get(path.suffix.lower(), open)(path, "rb")


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Open a file in which every line ends in "\\n", and explain any failure to read it."""
    try:
        encoding = encoding or _detect_encoding(path)
        with open_bytes(path) as raw, io.TextIOWrapper(raw, encoding) as file:
            yield file
    except DAMAGED as error:
        raise UserError(f"{path.name} is damaged or cut short: {error}") from None
    except (UnicodeError, LookupError) as error:
        if isinstance(error, KeyError | IndexError):
            raise
        raise UserError(
            f"{path.name} cannot be read as text ({error}). If it is a table, save it as "
            "UTF-8 or name its encoding, as in data.encoding=cp1251."
        ) from None


def encoding_notes(file: TextIO, declared: str | None) -> list[str]:
    """Say which code page was guessed, since a few accents may fit several."""
    if declared or file.encoding.lower().startswith("utf"):
        return []
    return [
        f"The text was read as {file.encoding}. If letters look wrong, name the encoding, as in "
        "data.encoding=cp1252."
    ]


def read_lines(file: TextIO, characters: int) -> str:
    """Read about this many characters, up to the end of a line."""
    return file.read(characters) + file.readline()


def _detect_encoding(path: Path) -> str:
    """Ask chardet about the first part of the file that is not plain ASCII."""
    with open_bytes(path) as file:
        pieces = iter(partial(file.read, HEAD_BYTES), b"")
        sample = next((piece for piece in pieces if not piece.isascii() or b"\0" in piece), b"")
        sample += file.read(HEAD_BYTES)
    guesses = chardet.detect_all(sample, ignore_threshold=True, prefer_superset=True)
    best = guesses[0]
    if not best["encoding"]:
        raise UserError(f"{path.name} is binary, not a table. CSV, Excel or Parquet will do.")
    western = next((guess for guess in guesses if guess["encoding"] == WESTERN), None)
    if not western or best["confidence"] > CLEARLY_LIKELIER * western["confidence"]:
        return best["encoding"]
    if best["confidence"] < NO_EVIDENCE:
        return WESTERN
    _require_one_reading(path, sample, best["encoding"])
    return WESTERN


def _require_one_reading(path: Path, sample: bytes, encoding: str) -> None:
    """Stop if the encoding and Windows-1252, which is about as likely, give different words."""
    for word in dict.fromkeys(re.findall(rb"[\w\x80-\xff]+", sample)):
        western, other = (word.decode(name, "replace") for name in (WESTERN, encoding))
        if western != other:
            raise cell_error(
                f"{path.name}: the encoding",
                f'{path.name} does not show its encoding: one word may be "{western}" or '
                f'"{other}". For the first, set data.encoding=cp1252. For the second, set '
                f"data.encoding={encoding}. Or save the file as UTF-8.",
            )
