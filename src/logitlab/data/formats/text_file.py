"""Open a file, which may be compressed, as text, and find where its rows end.

chardet finds the encoding. A quoted cell may hold line breaks, and Arrow's reader accepts a stray
quote in silence and may then take many rows for one cell. So the quotes are checked here first.
"""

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
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from logitlab.data.formats.raw_table import cell_error
from logitlab.errors import UserError

HEAD_BYTES = 1 << 16
WESTERN = "Windows-1252"  # what Excel writes in the Americas and western Europe
# On short tables, chardet's wrong guesses were up to three times as confident as the right one.
CLEARLY_LIKELIER = 4
NO_EVIDENCE = 0.005  # the confidence that signs such as £ and ° give, with no accented word
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DAMAGED = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile)

QUOTE = ord('"')
NEWLINE = ord("\n")
_QUOTED_CELL = r'"(?:[^"]|"")*"'
_WELL_QUOTED_LINE = rf'^(?:(?:{_QUOTED_CELL}|[^"\t][^\t]*|)(?:\t|$))*$'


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


class StrayQuote(Exception):
    """A quoted cell goes on after its closing quote."""

    def __init__(self, position: int) -> None:
        self.position = position


def row_ends(text: bytes, separator: str) -> NDArray[np.intp]:
    """Return the positions of the line breaks outside quotes. The text ends in a line break."""
    codes = np.frombuffer(text, np.uint8)
    line_ends = np.flatnonzero(codes == NEWLINE)
    if b'"' not in text:
        return line_ends

    # Adjacent quotes form a run. Within a run, each pair stands for one quote in the cell.
    quotes = np.flatnonzero(codes == QUOTE)
    firsts = quotes[codes[quotes - 1] != QUOTE]
    lasts = quotes[codes[quotes + 1] != QUOTE]
    is_odd = (lasts - firsts) % 2 == 0
    borders = [ord(separator), NEWLINE]
    starts_cell = np.isin(codes[firsts - 1], borders)
    ends_cell = np.isin(codes[lasts + 1], borders)

    # An odd run after a border opens or closes a cell. Any other odd run closes a cell or is
    # ordinary text, as in 5" disk. Either way, what follows it is outside quotes.
    switches = np.cumsum(is_odd & starts_cell)
    switches_at_reset = np.maximum.accumulate(np.where(is_odd & ~starts_cell, switches, 0))
    inside_after = (switches - switches_at_reset) % 2 == 1
    inside_before = np.concatenate([[False], inside_after])

    closes = (inside_before[:-1] | starts_cell) & ~inside_after
    strays = lasts[closes & ~ends_cell]
    if len(strays):
        raise StrayQuote(int(strays[0]))
    return line_ends[~inside_before[np.searchsorted(firsts, line_ends)]]


def without_padding(text: str, separator: str) -> str:
    """Remove the spaces before each cell, so that a run of spaces can be one separator."""
    at_cell_start = rf"(?<![^{re.escape(separator)}\n])"
    quoted_cell = r'"(?:[^"]|"")*+"?'
    padding = rf"{at_cell_start} *({quoted_cell})|{at_cell_start} +"
    if separator == " ":
        padding += r"| +(?=\n)"
    return re.sub(padding, r"\1", text)


def with_literal_quotes(text: str, tabs: int, following: str) -> str:
    """Quote the lines of tab-separated text whose own quotes are only part of the text.

    Such files are often written with no quoting. A line shows this if its quotes do not pair up,
    although it and both its neighbours have all their `tabs`. The file goes on with `following`.
    """
    if '"' not in text:
        return text
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()[:-1]
    is_whole = pc.count_substring(lines, "\t").to_numpy() == tabs
    next_line = following.partition("\n")[0]
    next_is_whole = np.append(is_whole[1:], not following or next_line.count("\t") == tabs)
    previous_is_whole = np.append(True, is_whole[:-1])
    is_whole = previous_is_whole & is_whole & next_is_whole
    is_well_quoted = pc.match_substring_regex(lines, _WELL_QUOTED_LINE)
    is_literal = is_whole & ~is_well_quoted.to_numpy(zero_copy_only=False)
    if not is_literal.any():
        return text
    escaped = pc.replace_substring(lines, '"', '""')
    requoted = pc.replace_substring_regex(escaped, r"[^\t]+", r'"\0"')
    return joined_lines(pc.if_else(is_literal, requoted, lines))


def joined_lines(lines: pa.Array) -> str:
    """Join lines into one text that ends in a line break."""
    as_one_list = pa.LargeListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(as_one_list, pa.scalar("\n", lines.type))[0].as_py() + "\n"
