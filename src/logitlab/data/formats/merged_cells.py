"""A workbook stores a merged cell's value in its first cell only, but shows it in all of them."""

from typing import Any, NamedTuple

from logitlab.data.formats.locator import HEAD_ROWS, matches
from logitlab.data.formats.raw_table import ReadOptions

Grid = list[list[Any]]


class Merge(NamedTuple):
    """These are the first and last rows and columns of a merged cell, counted from 0."""

    top: int
    left: int
    bottom: int
    right: int


def spread_merged_cells(rows: Grid, merges: list[Merge], options: ReadOptions) -> int:
    """Fill in the merged cells below the header, and return how many there were.

    Titles and footnotes are left in one cell, so that they are not taken for a header or for data.
    """
    merges = [merge for merge in merges if _holds_a_value(rows, merge)]
    if not merges:
        return 0
    header = _join_header_rows(rows, merges, options.wanted) if options.header else -1
    spread_count = 0
    for merge in merges:
        if merge.top <= header:
            continue
        value = rows[merge.top][merge.left]
        spanned_rows = rows[merge.top : merge.bottom + 1]
        data_rows = [row for row in spanned_rows if _has_other_cells(row, merge)]
        for row in data_rows:
            for column in range(merge.left, min(merge.right + 1, len(row))):
                row[column] = value
        if data_rows:
            spread_count += 1
    return spread_count


def _holds_a_value(rows: Grid, merge: Merge) -> bool:
    is_inside = 0 <= merge.top < len(rows) and 0 <= merge.left < len(rows[0])
    return is_inside and rows[merge.top][merge.left] != ""


def _has_other_cells(row: list[Any], merge: Merge) -> bool:
    return any(cell != "" for cell in row[: merge.left] + row[merge.right + 1 :])


def _join_header_rows(rows: Grid, merges: list[Merge], wanted: tuple[str, ...]) -> int:
    """Return the header's last row, after moving there the names that are merged down to it.

    A header of two rows has "Pressure" above "systolic" and "diastolic", and "age" across both.
    """
    head = [list(row) for row in rows[:HEAD_ROWS]]
    for merge in merges:
        for row in head[merge.top + 1 : merge.bottom + 1]:
            row[merge.left] = head[merge.top][merge.left]
    match_counts = matches(head, wanted)
    if not any(match_counts):
        return -1
    first = match_counts.index(max(match_counts))
    tall_names = [merge for merge in merges if merge.top <= first <= merge.bottom]
    last = min(max((merge.bottom for merge in tall_names), default=first), len(rows) - 1)
    first = min((merge.top for merge in tall_names), default=first)
    for upper_row in reversed(rows[first:last]):
        for column, name in enumerate(upper_row):
            if rows[last][column] == "":
                rows[last][column] = name
            upper_row[column] = ""
    return last
