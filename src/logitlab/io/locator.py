"""Find the table in a grid of text: below any titles, and above any totals and footnotes."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, dropwhile, islice

import numpy as np
import pandas as pd
import pyarrow as pa

from logitlab.errors import UserError, counted, quoted
from logitlab.io.blanks import MISSING_AMONG_NUMBERS
from logitlab.io.names import name_key, tidy
from logitlab.io.raw_table import MOST_COLUMNS, RawTable, ReadOptions, rows_at_a_time

HEAD_ROWS = 100  # the header is among these
FOOT_ROWS = 20
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
_NUMBER = re.compile(r" *[+-]?\d[\d.,]* *")
Row = list[str]


def matches(rows: list[Row], wanted: tuple[str, ...]) -> list[int]:
    """How many wanted names each row has. A title, which fills few cells, has none."""
    keys, filled = set(map(name_key, wanted)), [_filled(row) for row in rows]
    usual = np.median([count for count in filled if count][-HEAD_ROWS // 2 :] or [0])
    counts = []
    for row, count in zip(rows, filled, strict=True):
        counts.append(len(keys & {name_key(str(cell)) for cell in row}) if count >= 0.6 * usual else 0)
        if counts[-1] == len(keys) > 1:
            break
    return counts


class TableLocator:
    """Rows are numbered from 1 below the header, blank ones included."""

    def __init__(self, rows: Iterator[Row], source: str, wanted: tuple[str, ...]) -> None:
        self.source, self.skipped = source, Counter[str]()
        head = list(islice(rows, HEAD_ROWS))
        if not any(map(_filled, head)):
            raise UserError(f"{source} is empty.")
        if (widest := max(map(len, head))) > MOST_COLUMNS:
            raise UserError(f"{source} has {widest:,} columns, and the limit is {MOST_COLUMNS:,}.")
        counts, most = matches(head, wanted), max(map(_filled, head))
        full = next(i for i, row in enumerate(head) if _filled(row) >= 0.6 * most)
        at = counts.index(max(counts)) if any(counts) else full
        if at > full and _is_data(head[at:], wanted):
            at = full
        self.skipped["above the header"] = sum(map(bool, map(_filled, head[:at])))
        self.header, self.first = head[at], 1 + _names_units(head[at + 1 :])
        self.skipped["of units below the header"] = self.first - 1
        self.rows = chain(head[at + self.first :], rows)
        # Columns with no name and nothing in them are margins, or trailing separators.
        used = [i for row in head[at:] for i, c in enumerate(row[: len(self.header)]) if c.strip()]
        self.margin, self.width = min(used), max(used) + 1
        self.names = self._names()

    @property
    def notes(self) -> list[str]:
        return [f"Skipped {counted(n, 'row')} {why}." for why, n in self.skipped.items() if n]

    def frames(self) -> Iterator[pd.DataFrame]:
        numbered, size = self._numbered(), rows_at_a_time(self.width)
        rows = list(islice(numbered, size + FOOT_ROWS))
        while len(rows) == size + FOOT_ROWS:  # the last few wait until it is known if more follow
            yield self._frame(rows[:size])
            rows = rows[size:] + list(islice(numbered, size))
        while rows and self._is_footer(rows):
            self.skipped["of totals or notes below the table"] += 1
            rows.pop()
        if not rows:
            raise UserError(f"{self.source} has a header and no rows.")
        yield self._frame(rows)

    def _numbered(self) -> Iterator[tuple[int, Row]]:
        for number, row in enumerate(self.rows, self.first):
            if not (row and row[0].strip()) and not _filled(row):
                self.skipped["with nothing in them"] += 1
            elif row == self.header and self.width > 1:
                self.skipped["that repeat the header"] += 1
            elif len(row) == 1 < self.width and row[0].startswith("#"):
                self.skipped["of comments"] += 1
            else:
                yield number, row

    def _is_footer(self, rows: list[tuple[int, Row]]) -> bool:
        number, row = rows[-1]
        at, first = next((i, cell.strip()) for i, cell in enumerate(row) if cell.strip())
        if any(earlier[at : at + 1] == [row[at]] for _, earlier in rows[-1000:-1]):
            return False  # an ordinary value of this column
        if at == self.margin and _TOTAL.fullmatch(first):
            return self.width > 1
        # A row that was cut short must not pass for a note.
        apart = len(rows) > 1 and rows[-2][0] < number - 1
        wordy = re.search(r"[^\W\d]{2}.*[ :]|^[`*=-]{3}", first) and not first[0].isdigit()
        alone = _filled(row) == 1 and at == self.margin and (len(row) < self.width or apart)
        return bool(alone and wordy and self.width > 1)

    def _frame(self, numbered: list[tuple[int, Row]]) -> pd.DataFrame:
        numbers, rows = zip(*numbered, strict=True)
        if set(map(len, rows)) != {self.width}:
            rows = tuple(map(self._fitted, numbers, rows))
        cells = pa.array(list(chain.from_iterable(rows)), pa.large_string())
        starts = np.arange(0, len(cells), self.width)
        columns = [cells.take(starts + i) for i in range(self.margin, self.width)]
        return pa.table(columns, self.names).to_pandas().set_axis(np.array(numbers))

    def _fitted(self, number: int, row: Row) -> Row:
        if len(row) < self.width or _filled(row[self.width :]):
            cause = "cut short" if len(row) < self.width else "missing quotes around a cell"
            raise UserError(
                f"{self.source}: row {number:,} has {counted(len(row), 'cell')}, but the header "
                f"has {self.width}. It begins {quoted(cell[:30] for cell in row[:3])}. "
                f"Is it {cause}?"
            )
        return row[: self.width]

    def _names(self) -> list[str]:
        named = enumerate(map(tidy, self.header[self.margin : self.width]), 1)
        names = [name or f"unnamed_{i}" for i, name in named]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise UserError(f"{self.source} has more than one column {quoted(twice)}. Rename one.")
        return names


def _is_data(rows: list[Row], wanted: tuple[str, ...]) -> bool:
    """Whether the first row has a wanted name only as a value, as "spam" in a column of labels."""
    keys, (first, *rest) = set(map(name_key, wanted)), rows
    places = [i for i, cell in enumerate(first) if name_key(cell) in keys]
    return all(any(row != first and row[i : i + 1] == [first[i]] for row in rest) for i in places)


def _names_units(rows: list[Row]) -> bool:
    """Whether the first row has words, and no number, above the columns that hold numbers."""
    if len(rows) < 4:
        return False
    words = [
        top.strip().lower()
        for top, *below in zip(*(row for row in rows[:10] if _filled(row)), strict=False)
        if sum(bool(_NUMBER.fullmatch(cell)) for cell in below) > len(below) / 2
    ]
    units = [word for word in words if word not in MISSING_AMONG_NUMBERS]
    if not _filled(rows[0]) or any(re.match(r"[^\w]*\d", unit) for unit in units):
        return False
    return len(set(units)) > 1 or any(unit[0] in "([" for unit in units)


def _filled(row: Row) -> int:
    return sum(bool(str(cell).strip()) for cell in row)


def locate_table(rows: list[list], source: str, options: ReadOptions) -> RawTable:
    """Find the table in a sheet's rows. Cells that are numbers are kept as they are."""
    locator = TableLocator(([str(cell) for cell in row] for row in rows), source, options.wanted)
    frame = pd.concat(list(locator.frames()))
    top = len(rows) - len(list(dropwhile(lambda row: [*map(str, row)] != locator.header, rows)))
    cells = [rows[top + number][locator.margin : locator.width] for number in frame.index]
    kept = pd.DataFrame(cells, index=frame.index, columns=frame.columns, dtype=object)
    return RawTable(kept, source, options.decimal, locator.notes)
