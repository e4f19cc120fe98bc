"""Recognise the header among the first rows of a grid, and the rows that belong to it."""

import re
from itertools import pairwise
from statistics import median
from typing import Any

from logitlab.data.formats.blanks import MISSING_AMONG_NUMBERS
from logitlab.data.formats.names import name_key

HEAD_ROWS = 100  # the header is among these
FULL_ROW_SHARE = 0.6  # a title fills less of the table's width than this
ROWS_TO_JUDGE_BY = 4  # fewer rows do not show what a column usually holds
MOST_ROWS_ABOVE_A_SURVEY = 5  # of titles that the user has added
_NUMBER = re.compile(r" *[+-]?\.?\d[\d.,]*(e[+-]?\d+)? *", re.IGNORECASE)
_SURVEY_MONKEY_MARKS = {"Response", "Open-Ended Response"}

Row = list[Any]  # of text, and in a workbook also of numbers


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


def first_full_row(rows: list[Row]) -> int:
    """Return the position of the first row that is not a title."""
    counts = [count_filled(row) for row in _with_survey_header_joined(rows)]
    enough = FULL_ROW_SHARE * max(counts)
    return next(position for position, count in enumerate(counts) if count >= enough)


def find_header(rows: list[Row], wanted: tuple[str, ...]) -> int:
    """Return the position of the row with the most wanted names, or else the first full row."""
    counts = matches(rows, wanted)
    first_full = first_full_row(rows)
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


def looks_like_data(header: list[str], below: list[Row]) -> bool:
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


def count_qualtrics_rows(below: list[Row]) -> int:
    """Count the rows that Qualtrics puts under the header: the questions, then their ImportIds."""
    for count, row in enumerate(below[:2], 1):
        if row and row[0].replace("'", '"').startswith('{"ImportId"'):
            return count
    return 0


def has_survey_monkey_row(header: list[str], below: list[Row]) -> bool:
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


def with_question_parts(header: list[str], parts: list[str]) -> list[str]:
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


def has_units_row(below: list[Row]) -> bool:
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
        if count_filled(header) > 1 and has_survey_monkey_row(header, below):
            joined = with_question_parts(header, below[0])
            return [*rows[:position], joined, *rows[position + 1 :]]
    return rows


def _stripped(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row]


def _recurs(row: Row, column: int, others: list[Row]) -> bool:
    return any(other[column : column + 1] == [row[column]] and other != row for other in others)
