"""Find where the rows of delimited text end, given that a quoted cell may hold line breaks.

Arrow's reader accepts a stray quote in silence, and may then take many rows for one cell. So the
quotes are checked here first.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

QUOTE = ord('"')
NEWLINE = ord("\n")
_QUOTED_CELL = r'"(?:[^"]|"")*"'
_WELL_QUOTED_LINE = rf'^(?:(?:{_QUOTED_CELL}|[^"\t][^\t]*|)(?:\t|$))*$'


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
