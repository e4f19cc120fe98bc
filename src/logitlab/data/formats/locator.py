"""Find the table in a grid of cells: its header, below any titles, and its end, above any totals.

`TableLocator` serves text files and workbooks alike. The functions at the end recognise a header,
and the rows of units or survey questions that belong to it.
"""

import re
from collections import Counter
from itertools import pairwise
from statistics import median
from typing import Any

import pandas as pd

from logitlab.data.formats.raw_table import (
    MISSING_AMONG_NUMBERS,
    MOST_COLUMNS,
    RawTable,
    ReadOptions,
    cell_error,
    name_key,
    rows_at_a_time,
    tidy,
)
from logitlab.errors import UserError, counted, quoted

FOOT_ROWS = 20  # totals and footnotes are among these
ROWS_ABOVE_FOOT = 1000  # these show whether a word such as "Average" is an ordinary value
SPILL_SHARE = 0.05  # an unnamed last column that is emptier than this holds only spilt text
BLANK = "with nothing in them"
REPEATED_HEADER = "that repeat the header"
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
_NOTE = re.compile(r"[^\W\d]{2}.*[ :]|^[`*=-]{3}")
_NUMBERED_NAME = re.compile(r"column_(\d+)")

HEAD_ROWS = 100  # the header is among these
FULL_ROW_SHARE = 0.6  # a title fills less of the table's width than this
ROWS_TO_JUDGE_BY = 4  # fewer rows do not show what a column usually holds
MOST_ROWS_ABOVE_A_SURVEY = 5  # of titles that the user has added
_NUMBER = re.compile(r" *[+-]?\.?\d[\d.,]*(e[+-]?\d+)? *", re.IGNORECASE)
_SURVEY_MONKEY_MARKS = {"Response", "Open-Ended Response"}

Row = list[Any]  # of text, and in a workbook also of numbers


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
            position = find_header(head, options.wanted)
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
        return rows_at_a_time(self.usual_length, self.options.for_scoring)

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
        if below and not is_recognised and _looks_like_data(header, below):
            raise cell_error(
                f"{self.source}: the header",
                f"{self.source} seems to have no header: its first row is {quoted(header, 4)}. "
                "Add a row of names, or set data.header=false. The columns are then named "
                f"column_1 to column_{len(header)}.",
            )
        extra_rows = _count_qualtrics_rows(below)
        reason = "of survey questions below the header"
        if _has_survey_monkey_row(header, below):
            header = _with_question_parts(header, below[0])
            extra_rows = 1
        elif not extra_rows and not self.options.for_scoring and _has_units_row(below):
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


def count_filled(row: Row) -> int:
    return len(row) - list(map(str.strip, map(str, row))).count("")


def as_text(row: Row) -> list[str]:
    return [repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]


def matches(rows: list[Row], wanted: tuple[str, ...]) -> list[int]:
    """Count the wanted names in each row. A title, which fills few cells, has none."""
    keys = set(map(name_key, wanted))
    rows = _with_survey_header_joined(rows)
    filled_counts = [count_filled(row) for row in rows]
    usual_count = median([count for count in filled_counts if count][-HEAD_ROWS // 2 :] or [0])
    counts = []
    for row, filled in zip(rows, filled_counts, strict=True):
        is_title = filled < FULL_ROW_SHARE * usual_count
        counts.append(0 if is_title else len(keys & set(map(name_key, set(as_text(row))))))
        if counts[-1] == len(keys) > 1:
            break
    return counts


def _first_full_row(rows: list[Row]) -> int:
    """Return the position of the first row that is not a title."""
    counts = [count_filled(row) for row in _with_survey_header_joined(rows)]
    enough = FULL_ROW_SHARE * max(counts)
    return next(position for position, count in enumerate(counts) if count >= enough)


def find_header(rows: list[Row], wanted: tuple[str, ...]) -> int:
    """Return the position of the row with the most wanted names, or else the first full row."""
    counts = matches(rows, wanted)
    first_full = _first_full_row(rows)
    if not any(counts):
        return first_full
    best = counts.index(max(counts))
    if best <= first_full:
        return best
    # A wanted name may be only a value, as "spam" is in a column of labels.
    keys = set(map(name_key, wanted))
    columns = [i for i, cell in enumerate(as_text(rows[best])) if name_key(cell) in keys]
    is_value = all(_recurs(rows[best], column, rows[best + 1 :]) for column in columns)
    return first_full if is_value else best


def _looks_like_data(header: list[str], below: list[Row]) -> bool:
    """Tell whether each supposed name is a number, or a value that its column holds again."""
    names = [cell.strip() for cell in header if cell.strip()]
    is_numbering = all(name.isdecimal() for name in names) and all(
        int(right) == int(left) + 1 for left, right in pairwise(names)
    )
    if is_numbering and len(names) > 2:  # as pandas names columns
        return False
    return all(
        _NUMBER.fullmatch(cell) or cell.strip() in ("", "?") or _recurs(header, column, below)
        for column, cell in enumerate(header)
    )


def _count_qualtrics_rows(below: list[Row]) -> int:
    """Count the rows that Qualtrics puts under the header: the questions, then their ImportIds."""
    for count, row in enumerate(below[:2], 1):
        if row and row[0].replace("'", '"').startswith('{"ImportId"'):
            return count
    return 0


def _has_survey_monkey_row(header: list[str], below: list[Row]) -> bool:
    """Tell whether the next row is SurveyMonkey's second header, which names a question's parts."""
    if not below or not count_filled(below[0]):
        return False
    header, parts = _stripped(header), _stripped(below[0])
    marks = _SURVEY_MONKEY_MARKS.intersection(parts)
    # A question's name stands above its first part only.
    has_parts = any(part and not cell for cell, part in zip(header[1:], parts[1:], strict=False))
    if parts[0].strip():  # The columns of identifiers have been deleted.
        is_answer = any(marks.intersection(_stripped(row)) for row in below[1:])
        return (
            bool(marks) and has_parts and not is_answer and not any(map(_NUMBER.fullmatch, parts))
        )
    first, second = [*map(name_key, header), "", ""][:2]
    if first.replace("_", "") == "respondentid":
        return bool(marks) or has_parts or second.replace("_", "") == "collectorid"
    return "Open-Ended Response" in marks or (bool(marks) and has_parts)


def _with_question_parts(header: list[str], parts: list[str]) -> list[str]:
    """Name each column of a question that has several, as in "Pets - Cat" and "Pets - Dog"."""
    header, parts = _stripped(header), _stripped(parts)
    names = []
    question = ""
    for column, part in enumerate(parts):
        cell, following = [*header[column : column + 2], "", "?"][:2]
        question = cell or question
        is_last = column == len(parts) - 1
        stands_alone = cell and (following or is_last)
        is_plain = stands_alone or not part or part in _SURVEY_MONKEY_MARKS
        names.append(cell if is_plain else f"{question} - {part}")
    return names + header[len(parts) :]


def _has_units_row(below: list[Row]) -> bool:
    """Tell whether the first row has words, and no number, above the columns that hold numbers."""
    if len(below) < ROWS_TO_JUDGE_BY or not count_filled(below[0]):
        return False
    columns = zip(*(row for row in below[:10] if count_filled(row)), strict=False)
    units = set()
    for top, *cells in columns:
        word = top.strip().lower()
        is_over_numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells) / 2
        if not is_over_numbers or word in MISSING_AMONG_NUMBERS:
            continue
        if re.match(r"[^\w]*\d", word):
            return False
        units.add(word)
    return len(units) > 1 or any(unit[0] in "([" for unit in units)


def _with_survey_header_joined(rows: list[Row]) -> list[Row]:
    """Fill in a header of two rows, whose first would otherwise pass for a title."""
    for position in range(min(len(rows) - 1, MOST_ROWS_ABOVE_A_SURVEY + 1)):
        header, *below = map(as_text, rows[position : position + 1 + ROWS_TO_JUDGE_BY])
        if count_filled(header) > 1 and _has_survey_monkey_row(header, below):
            joined = _with_question_parts(header, below[0])
            return [*rows[:position], joined, *rows[position + 1 :]]
    return rows


def _stripped(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row]


def _recurs(row: Row, column: int, others: list[Row]) -> bool:
    return any(other[column : column + 1] == [row[column]] and other != row for other in others)
