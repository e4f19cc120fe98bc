"""How a text file is written. The right separator is the one under which it has the header."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice

from logitlab.data.formats.headers import HEAD_ROWS, Row, count_filled, find_header, matches
from logitlab.data.formats.quoting import with_literal_quotes, without_padding
from logitlab.data.formats.raw_table import ReadOptions
from logitlab.errors import UserError

# The likeliest comes first, among those that split a file equally well. Commas and spaces come
# last because they are common inside cells.
SEPARATORS = "\t;|, "
NO_SEPARATOR = "\x1f"  # a control character that text does not hold
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Dialect:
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


def find_dialect(head: str, options: ReadOptions) -> Dialect:
    """Choose the dialect from the first lines of a file."""
    declared = re.match(r'"?sep=(.)', head)
    separator = options.separator or (declared[1] if declared else None)
    if separator:
        if not separator.isascii() or separator in '"\r\n\0':
            raise UserError(f"{separator!r} cannot separate cells. Set another data.separator.")
        return _dialect(head, separator)

    candidates = [_dialect(head, sign) for sign in SEPARATORS if sign in head or sign == ","]
    if options.for_scoring and len(options.wanted) == 1:
        # A file of one column has no separator, whatever its cells hold.
        candidates.append(Dialect(NO_SEPARATOR))
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=lambda dialect: _merit(dialect, head, options))


def _dialect(head: str, separator: str) -> Dialect:
    sign = re.escape(separator)
    outside_quotes = re.sub(rf'(?<![^{sign}\n])"(?:[^"]|"")*+"', "", head)
    has_padded_quote = re.search(rf'{sign} +"[^"]*"(?:{sign}|\n)', outside_quotes)
    tabs = 0
    if separator == "\t":
        tabs = max(line.count("\t") for line in head.split("\n", HEAD_ROWS)[:HEAD_ROWS])
    return Dialect(separator, separator == " " or bool(has_padded_quote), tabs)


def _merit(dialect: Dialect, head: str, options: ReadOptions) -> tuple[bool, int, float, bool]:
    """Rank a dialect by the wanted names in its header, and by the rows that fit that header."""
    rows = [row for row in dialect.head_rows(head) if count_filled(row)]
    if not rows:
        return False, 0, 0.0, dialect.separator == ","
    position = find_header(rows, options.wanted)
    header = rows[position]
    names_matched = matches(rows[position : position + 2], options.wanted)[0]
    if len(header) == 1 and not names_matched:
        return False, 0, 0.0, dialect.separator == ","
    # R leaves the column of row names out of the header, and other programs end rows in a sign.
    spare_cells = 1 if len(header) > 1 else 0
    fits = [
        count_filled(header) <= len(row) and not count_filled(row[len(header) + spare_cells :])
        for row in rows[position:]
    ]
    share_fitting = sum(fits) / len(fits)
    is_regular = share_fitting > 0.5 or names_matched == len(options.wanted) > 1
    return is_regular, names_matched, share_fitting, len(header) == 1 and dialect.separator == ","
