"""Find the table in a grid of cells: below any titles, and above any totals and footnotes."""

import re
from collections import Counter

import pandas as pd

from logitlab.data.formats import headers
from logitlab.data.formats.cell_error import cell_error
from logitlab.data.formats.headers import HEAD_ROWS, Row, as_text, count_filled, matches
from logitlab.data.formats.names import tidy
from logitlab.data.formats.raw_table import MOST_COLUMNS, RawTable, ReadOptions, rows_at_a_time
from logitlab.errors import UserError, counted, quoted

__all__ = ["HEAD_ROWS", "TableLocator", "locate_table", "matches"]

FOOT_ROWS = 20  # totals and footnotes are among these
ROWS_ABOVE_FOOT = 1000  # these show whether a word such as "Average" is an ordinary value
SPILL_SHARE = 0.05  # an unnamed last column that is emptier than this holds only spilt text
BLANK = "with nothing in them"
REPEATED_HEADER = "that repeat the header"
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
_NOTE = re.compile(r"[^\W\d]{2}.*[ :]|^[`*=-]{3}")
_NUMBERED_NAME = re.compile(r"column_(\d+)")


class TableLocator:
    """The place of a table in a grid, as its first rows show it.

    Rows are numbered from 1 below the header, blank ones included. The table's columns are those
    from `margin` up to `width`.
    """

    def __init__(
        self, head: list[Row], source: str, options: ReadOptions, may_name_rows: bool = False
    ) -> None:
        self.source = source
        self.options = options
        self.skipped = Counter[str]()
        self.spilt_cells = 0
        head = [as_text(row) for row in head]
        if not any(map(count_filled, head)):
            raise UserError(f"{source} is empty.")
        if (widest := max(map(len, head))) > MOST_COLUMNS:
            raise UserError(f"{source} has {widest:,} columns, and the limit is {MOST_COLUMNS:,}.")

        self.header: Row | None = None  # as the file has it
        self.first_number = 1  # of the first row of data
        if _has_header(head, options):
            position = headers.find_header(head, options.wanted)
            self.skipped["above the header"] = sum(map(bool, map(count_filled, head[:position])))
            self.header = head[position]
            labels = self._labels(head[position], head[position + 1 :], may_name_rows)
            self.start = position + self.first_number  # where the data begin in the grid
        else:
            starts = (i for i, row in enumerate(head) if row and not row[0].startswith("sep="))
            self.start = next(starts, len(head))
            if self.start == len(head):
                raise UserError(f"{source} is empty.")
            labels = _numbered_labels(_usual_length(head[self.start :]), options)

        body = [row for row in head[self.start :] if count_filled(row)]
        self.labelled_width = len(labels)
        self.margin, self.width = self._span(labels, body)
        self.usual_length = max(_usual_length(body), self.width)
        self.names = self._names(labels[self.margin : self.width])

    @property
    def notes(self) -> list[str]:
        notes = [f"Skipped {counted(n, 'row')} {why}." for why, n in self.skipped.items() if n]
        if self.spilt_cells:
            cells = counted(self.spilt_cells, "cell")
            notes.append(f"Set aside {cells} in columns that have no name and are nearly empty.")
        return notes

    @property
    def rows_in_a_piece(self) -> int:
        return rows_at_a_time(self.usual_length)

    def reason_to_skip(self, row: Row) -> str | None:
        """Say why a row is no part of the table, judging by that row alone."""
        if not count_filled(row):
            is_record = self.options.for_scoring and len(row) >= self.width
            return None if is_record else BLANK
        if self.width == 1:
            return None
        if self.header and row[0] == self.header[0] and row == self.header:
            return REPEATED_HEADER
        if len(row) == 1 and str(row[0]).startswith("#"):
            return "of comments"
        return None

    def count_footer_rows(self, tail: dict[int, Row], first_column: list) -> int:
        """Count the totals and notes that end the table, given its last rows by number."""
        if self.width == 1:
            return 0
        numbers = list(tail)
        values = Counter(first_column)
        count = 0
        for position in reversed(range(len(numbers))):
            row = tail[numbers[position]]
            is_ordinary_value = len(row) > self.margin and values[row[self.margin]] > 1
            is_apart = _follows_a_gap(tail, numbers[: position + 1])
            if is_ordinary_value or not self._is_footer(as_text(row), is_apart):
                break
            count += 1
        self.skipped["of totals or notes below the table"] += count
        return count

    def fits(self, row: Row) -> bool:
        return len(row) >= self.width and not count_filled(row[self.width :])

    def ragged(self, number: int, row: Row) -> UserError:
        cause = "cut short" if len(row) < self.width else "missing quotes around a cell"
        standard = "the header has" if self.header else "most rows have"
        return cell_error(
            f"{self.source}: row {number:,}",
            f"{self.source}: row {number:,} has {counted(len(row), 'cell')}, but {standard} "
            f"{self.labelled_width}. It begins {quoted(cell[:30] for cell in row[:3])}. "
            f"Is it {cause}?",
        )

    def no_rows(self) -> UserError:
        return UserError(f"{self.source} has a header and no rows.")

    def _is_footer(self, row: list[str], is_apart: bool) -> bool:
        if len(row) <= self.margin:
            return False
        first = row[self.margin].strip()
        is_short = len(row) < self.width
        is_note = count_filled(row) == 1 and bool(_NOTE.search(first)) and not first[0].isdigit()
        if self.options.for_scoring:
            return is_note and is_short and is_apart
        return bool(_TOTAL.fullmatch(first)) or (is_note and (is_short or is_apart))

    def _labels(self, header: list[str], below: list[Row], may_name_rows: bool) -> list[str]:
        """Return a label for each column, and pass over the rows that belong to the header."""
        is_recognised = self.options.for_scoring and matches([header], self.options.wanted)[0]
        if below and not is_recognised and headers.looks_like_data(header, below):
            raise cell_error(
                f"{self.source}: the header",
                f"{self.source} seems to have no header: its first row is {quoted(header, 4)}. "
                "Add a row of names, or set data.header=false. The columns are then named "
                f"column_1 to column_{len(header)}.",
            )
        extra_rows = headers.count_qualtrics_rows(below)
        reason = "of survey questions below the header"
        if headers.has_survey_monkey_row(header, below):
            header = headers.with_question_parts(header, below[0])
            extra_rows = 1
        elif not extra_rows and not self.options.for_scoring and headers.has_units_row(below):
            reason = "of units below the header"
            extra_rows = 1
        self.skipped[reason] = extra_rows
        self.first_number += extra_rows
        if may_name_rows and _has_row_names(header, below):
            return ["", *header]
        return header

    def _span(self, labels: list[str], body: list[Row]) -> tuple[int, int]:
        """Return the first column and the end, without margins and trailing separators."""
        named = [column for column, label in enumerate(labels) if label.strip()]
        used = set(named)
        for column in set(range(len(labels))) - used:
            filled = sum(count_filled(row[column : column + 1]) for row in body)
            is_spill = column > named[-1] and filled < SPILL_SHARE * len(body)
            if (filled and not is_spill) or f"unnamed_{column + 1}" in self.options.wanted:
                used.add(column)
        return min(used), max(used) + 1

    def _names(self, labels: list[str]) -> list[str]:
        names = [tidy(label) or f"unnamed_{i}" for i, label in enumerate(labels, 1)]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise cell_error(
                f"{self.source}: the header",
                f"{self.source} has more than one column {quoted(twice)}. Rename one, or set "
                "data.header=false if the file has no header.",
            )
        return names


def locate_table(rows: list[Row], source: str, options: ReadOptions) -> RawTable:
    """Find the table in a sheet's rows, which are equally long. Cells are kept as they are."""
    locator = TableLocator(rows[:HEAD_ROWS], source, options)
    body = {}
    for number, row in enumerate(rows[locator.start :], locator.first_number):
        if reason := locator.reason_to_skip(row):
            locator.skipped[reason] += 1
        else:
            body[number] = row
    numbers = list(body)
    tail = {number: body[number] for number in numbers[-FOOT_ROWS:]}
    first_column = [body[number][locator.margin] for number in numbers[-ROWS_ABOVE_FOOT:]]
    for _ in range(locator.count_footer_rows(tail, first_column)):
        body.popitem()
    if not body:
        raise locator.no_rows()
    for row in body.values():
        locator.spilt_cells += count_filled(row[: locator.margin] + row[locator.width :])
    cells = [row[locator.margin : locator.width] for row in body.values()]
    frame = pd.DataFrame(cells, index=list(body), columns=locator.names, dtype=object)
    return RawTable(frame, source, options.decimal, locator.notes)


def _has_header(head: list[Row], options: ReadOptions) -> bool:
    """A model that was trained without a header scores files with or without one."""
    wanted = options.wanted
    if options.for_scoring and wanted and all(map(_NUMBERED_NAME.fullmatch, wanted)):
        return any(matches(head, wanted))
    return options.header


def _numbered_labels(width: int, options: ReadOptions) -> list[str]:
    """Name columns by their places. A file to score may lack the target's column."""
    labels = [f"column_{place}" for place in range(1, width + 2)]
    if options.width == width + 1 and options.label in labels:
        labels.remove(options.label)
    return labels[:width]


def _usual_length(rows: list[Row]) -> int:
    lengths = Counter(len(row) for row in rows if row)
    return max(lengths, key=lengths.__getitem__, default=0)


def _has_row_names(header: Row, below: list[Row]) -> bool:
    """Tell whether each row starts with a name of its own that has no header, as R writes it."""
    rows = [row for row in below if row]
    if not rows or any(len(row) != len(header) + 1 for row in rows):
        return False
    row_names = {row[0] for row in rows}
    are_names = len(row_names) == len(rows) > 1 or (len(rows) == 1 and row_names == {"1"})
    return are_names and any(row[-1].strip() for row in rows)


def _follows_a_gap(rows: dict[int, Row], numbers: list[int]) -> bool:
    """Tell whether a blank row lies between the last of these rows and the table above it."""
    for position in reversed(range(1, len(numbers))):
        above = numbers[position - 1]
        if above < numbers[position] - 1:
            return True
        if count_filled(rows[above]) > 1:
            break
    return False
