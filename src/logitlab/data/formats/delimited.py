"""Read CSV and its kin a piece at a time. Only the first, last and irregular rows reach Python.

The right separator is the one under which the file has its header.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.data.formats.cells import as_frame, split_columns
from logitlab.data.formats.locator import (
    BLANK,
    FOOT_ROWS,
    HEAD_ROWS,
    REPEATED_HEADER,
    ROWS_ABOVE_FOOT,
    Row,
    TableLocator,
    count_filled,
    find_header,
    matches,
)
from logitlab.data.formats.raw_table import RawTable, ReadOptions
from logitlab.data.formats.text_file import (
    HEAD_BYTES,
    OPENERS,
    StrayQuote,
    encoding_notes,
    open_bytes,
    open_text,
    read_lines,
    row_ends,
    with_literal_quotes,
    without_padding,
)
from logitlab.data.formats.threads import map_in_threads
from logitlab.errors import UserError

# The likeliest comes first, among those that split a file equally well. Commas and spaces come
# last because they are common inside cells.
SEPARATORS = "\t;|, "
NO_SEPARATOR = "\x1f"  # a control character that text does not hold
csv.field_size_limit(2**31 - 1)

FEWEST_HEAD_LINES = 12  # of a file whose lines are very long
MOST_PIECE_CHARACTERS = 1 << 25
LONGEST_ROW = 1 << 25  # in bytes; a longer one comes from a quote that is not closed
USUAL_COMPRESSION = 3


@dataclass(frozen=True)
class _TextStyle:
    """How a text file separates and quotes its cells."""

    separator: str
    is_padded: bool = False  # spaces come before cells
    tabs: int = 0  # in a whole line of a tab-separated file

    def standard(self, text: str, following: str = "") -> str:
        """Rewrite whole lines with the quoting and spacing that a CSV reader expects."""
        if self.is_padded:
            text = without_padding(text, self.separator)
        if self.tabs:
            text = with_literal_quotes(text, self.tabs, following)
        return text

    def split(self, text: str) -> list[Row]:
        """Split the first rows of standard text into cells."""
        return list(islice(csv.reader(io.StringIO(text), delimiter=self.separator), HEAD_ROWS))

    def head_rows(self, head: str) -> list[Row]:
        return self.split(self.standard(head))


@dataclass(frozen=True)
class _Body:
    """The text of some whole rows below the header."""

    text: bytes
    numbers: np.ndarray
    is_empty: np.ndarray  # for each row
    is_last: bool


@dataclass(frozen=True)
class _Piece:
    """Rows below the header. Those that do not fit the table's width are kept apart."""

    table: pa.Table
    numbers: np.ndarray
    misfits: dict[int, Row]

    def where(self, keep: np.ndarray) -> "_Piece":
        if keep.all():
            return self
        return _Piece(self.table.filter(keep), self.numbers[keep], self.misfits)


def read_delimited(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """Read a text file a piece at a time."""
    with open_text(path, options.encoding) as file:
        head = _read_head(file, path.name)
        style = _find_style(head, options)
        head_rows = style.head_rows(head)
        # R quotes its row names by default. Among commas, a bare extra cell is likelier a mistake.
        may_name_rows = style.separator in " \t" or '\n"' in head
        locator = TableLocator(head_rows, path.name, options, may_name_rows)
        row_length = len(head) // head.count("\n")
        size = min(locator.rows_in_a_piece * row_length, MOST_PIECE_CHARACTERS)

        has_rows = False
        texts = _whole_rows(file, head, size, style, path.name)
        split = partial(_split_body, width=locator.usual_length, separator=style.separator)
        for body, table, irregular in map_in_threads(split, _bodies(texts, locator)):
            piece = _mended(table, irregular, body.numbers, style, locator)
            piece = _without_empty_lines(piece, body.numbers, body.is_empty, locator, body.is_last)
            piece = _without_blanks_and_headers(piece, locator)
            if body.is_last:
                piece = _without_footer(piece, locator)
            columns = _named_columns(piece, locator)
            if len(piece.numbers):
                has_rows = True
                frame = as_frame(columns, locator.names, piece.numbers)
                notes = locator.notes + encoding_notes(file, options.encoding)
                yield RawTable(frame, path.name, options.decimal, notes, separator=style.separator)
    if not has_rows:
        raise locator.no_rows()


def estimated_cells(path: Path) -> float:
    """Estimate the number of cells in a text file from its size and its first lines."""
    size = path.stat().st_size
    if size < 100 * HEAD_BYTES:
        return size / 4
    with open_bytes(path) as file:
        head = file.read(HEAD_BYTES)
    if path.suffix.lower() in OPENERS:
        size *= USUAL_COMPRESSION
    separators = max(head.count(sign.encode()) for sign in SEPARATORS if sign != " ")
    cells = separators + head.count(b"\n") if separators else len(head.split())
    return size * cells / len(head)


def _find_style(head: str, options: ReadOptions) -> _TextStyle:
    """Choose the style from the first lines of a file."""
    declared = re.match(r'"?sep=(.)', head)
    separator = options.separator or (declared[1] if declared else None)
    if separator:
        if not separator.isascii() or separator in '"\r\n\0':
            raise UserError(f"{separator!r} cannot separate cells. Set another data.separator.")
        return _style_with(head, separator)

    candidates = [_style_with(head, sign) for sign in SEPARATORS if sign in head or sign == ","]
    if options.for_scoring and len(options.wanted) == 1:
        # A file of one column has no separator, whatever its cells hold.
        candidates.append(_TextStyle(NO_SEPARATOR))
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=lambda style: _merit(style, head, options))


def _style_with(head: str, separator: str) -> _TextStyle:
    sign = re.escape(separator)
    outside_quotes = re.sub(rf'(?<![^{sign}\n])"(?:[^"]|"")*+"', "", head)
    has_padded_quote = re.search(rf'{sign} +"[^"]*"(?:{sign}|\n)', outside_quotes)
    tabs = 0
    if separator == "\t":
        tabs = max(line.count("\t") for line in head.split("\n", HEAD_ROWS)[:HEAD_ROWS])
    return _TextStyle(separator, separator == " " or bool(has_padded_quote), tabs)


def _merit(style: _TextStyle, head: str, options: ReadOptions) -> tuple[bool, int, float, bool]:
    """Rank a style by the wanted names in its header, and by the rows that fit that header."""
    rows = [row for row in style.head_rows(head) if count_filled(row)]
    if not rows:
        return False, 0, 0.0, style.separator == ","
    position = find_header(rows, options.wanted)
    header = rows[position]
    names_matched = matches(rows[position : position + 2], options.wanted)[0]
    if len(header) == 1 and not names_matched:
        return False, 0, 0.0, style.separator == ","
    # R leaves the column of row names out of the header, and other programs end rows in a sign.
    spare_cells = 1 if len(header) > 1 else 0
    fits = [
        count_filled(header) <= len(row) and not count_filled(row[len(header) + spare_cells :])
        for row in rows[position:]
    ]
    share_fitting = sum(fits) / len(fits)
    is_regular = share_fitting > 0.5 or names_matched == len(options.wanted) > 1
    return is_regular, names_matched, share_fitting, len(header) == 1 and style.separator == ","


def _read_head(file: TextIO, source: str) -> str:
    lines: list[str] = []
    length = 0
    quotes = 0
    for line in iter(file.readline, ""):
        lines.append(line)
        length += len(line)
        quotes += line.count('"')
        is_long = length > HEAD_BYTES and len(lines) >= FEWEST_HEAD_LINES
        if is_long or (len(lines) >= HEAD_ROWS and not quotes):
            break
    head = "".join(lines).removeprefix("\ufeff")
    if "\0" in head:
        raise UserError(f"{source} holds NUL bytes: it is binary or damaged, not a table.")
    return head.removesuffix("\n") + "\n"


def _whole_rows(
    file: TextIO, head: str, size: int, style: _TextStyle, source: str
) -> Iterator[tuple[bytes, np.ndarray, bool]]:
    """Yield whole rows as standard CSV, where each row ends, and whether they end the file."""
    pending = head + read_lines(file, size)
    lines_passed = 0
    while True:
        following = read_lines(file, size)
        # A short remainder joins the last piece, so that a footer is never cut in two.
        is_last = len(following) < size
        if is_last:
            pending = (pending + following).removesuffix("\x1a").removesuffix("\n") + "\n"
            following = ""
        text = style.standard(pending, following).encode()
        try:
            ends = row_ends(text, style.separator)
        except StrayQuote as stray:
            raise _bad_quote(source, lines_passed + text.count(b"\n", 0, stray.position)) from None
        cut = int(ends[-1]) + 1 if len(ends) else 0
        lines_passed += text.count(b"\n", 0, cut) if b'"' in text else len(ends)
        if len(text) - cut > (0 if is_last else LONGEST_ROW):
            raise _bad_quote(source, lines_passed)
        if cut:
            yield text[:cut], ends, is_last
        if is_last:
            return
        pending = text[cut:].decode() + following


def _bad_quote(source: str, lines_above: int) -> UserError:
    return UserError(
        f"{source}, line {lines_above + 1}: a quote is stray or not closed. Is the file cut short?"
    )


def _bodies(
    texts: Iterator[tuple[bytes, np.ndarray, bool]], locator: TableLocator
) -> Iterator[_Body]:
    """Number the rows, and leave out those down to the header."""
    rows_passed = 0
    for text, ends, is_last in texts:
        starts = np.concatenate([[0], ends[:-1] + 1])
        positions = rows_passed + np.arange(len(ends)) - locator.start
        rows_passed += len(ends)
        in_body = positions >= 0
        if in_body.any():
            numbers = positions[in_body] + locator.first_number
            yield _Body(text[starts[in_body][0] :], numbers, (starts == ends)[in_body], is_last)


def _split_body(body: _Body, width: int, separator: str) -> tuple[_Body, pa.Table, dict[int, str]]:
    return body, *split_columns(body.text, width, delimiter=separator)


def _mended(
    table: pa.Table,
    irregular: dict[int, str],
    numbers: np.ndarray,
    style: _TextStyle,
    locator: TableLocator,
) -> _Piece:
    """Put back each irregular row that differs only by empty cells at its end."""
    length = locator.usual_length
    mended = {}
    misfits = {}
    for position, line in irregular.items():
        row = style.split(line)[0]
        if reason := locator.reason_to_skip(row):
            locator.skipped[reason] += 1
        elif locator.fits(row):
            mended[numbers[position]] = (row + [""] * length)[:length]
        else:
            misfits[int(numbers[position])] = row
    numbers = np.delete(numbers, list(irregular))
    if not mended:
        return _Piece(table, numbers, misfits)
    mended_table = pa.table(list(zip(*mended.values(), strict=True)), schema=table.schema)
    numbers = np.concatenate([numbers, list(mended)])
    order = np.argsort(numbers)
    return _Piece(pa.concat_tables([table, mended_table]).take(order), numbers[order], misfits)


def _without_empty_lines(
    piece: _Piece, numbers: np.ndarray, is_empty: np.ndarray, locator: TableLocator, is_last: bool
) -> _Piece:
    empty = numbers[is_empty]
    if locator.options.for_scoring and locator.width == 1:
        # Inside a file of one column, an empty line is a row with a gap.
        last_row = numbers[~is_empty].max(initial=0) if is_last else numbers[-1]
        empty = empty[empty > last_row]
    locator.skipped[BLANK] += len(empty)
    return piece.where(~np.isin(piece.numbers, empty))


def _without_blanks_and_headers(piece: _Piece, locator: TableLocator) -> _Piece:
    unwanted: dict[str, Row] = {}
    if not locator.options.for_scoring:
        unwanted[BLANK] = [""] * locator.usual_length
    if locator.header and locator.width > 1:
        unwanted[REPEATED_HEADER] = locator.header
    for reason, row in unwanted.items():
        # Few rows are left after the first column, so most columns are never looked at.
        is_equal = np.ones(len(piece.numbers), bool)
        for column, cell in zip(piece.table.itercolumns(), row, strict=False):
            is_equal &= pc.equal(pc.utf8_trim_whitespace(column), cell.strip()).to_numpy()
            if not is_equal.any():
                break
        locator.skipped[reason] += int(is_equal.sum())
        piece = piece.where(~is_equal)
    return piece


def _without_footer(piece: _Piece, locator: TableLocator) -> _Piece:
    if locator.options.for_scoring and not piece.misfits:
        return piece
    last_cells = [column[-FOOT_ROWS:].to_pylist() for column in piece.table.columns]
    last_rows = map(list, zip(*last_cells, strict=True))
    rows = dict(zip(piece.numbers[-FOOT_ROWS:].tolist(), last_rows, strict=True)) | piece.misfits
    tail = dict(sorted(rows.items())[-FOOT_ROWS:])
    first_column = piece.table[locator.margin][-ROWS_ABOVE_FOOT:].to_pylist()
    footer_rows = locator.count_footer_rows(tail, first_column)
    if not footer_rows:
        return piece
    footer_start = list(tail)[-footer_rows]
    misfits = {number: row for number, row in piece.misfits.items() if number < footer_start}
    return replace(piece.where(piece.numbers < footer_start), misfits=misfits)


def _named_columns(piece: _Piece, locator: TableLocator) -> list[pa.ChunkedArray]:
    """Return the table's own columns, and refuse a row with too few or too many cells."""
    columns = piece.table.columns
    misfits = dict(piece.misfits)
    for position in [*range(locator.margin), *range(locator.width, len(columns))]:
        is_filled = pc.not_equal(pc.utf8_trim_whitespace(columns[position]), "").to_numpy()
        locator.spilt_cells += int(is_filled.sum())
        if position >= locator.labelled_width and is_filled.any():
            first = int(is_filled.argmax())
            misfits[int(piece.numbers[first])] = [column[first].as_py() for column in columns]
    if misfits:
        raise locator.ragged(min(misfits), misfits[min(misfits)])
    return columns[locator.margin : locator.width]
