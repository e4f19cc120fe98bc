"""The read log records every guess, merge and dropped row between the file and the table."""

from collections import Counter
from typing import Any

from pydantic import BaseModel

from logitlab.data.dates import date_text
from logitlab.errors import counted, listing

MOST_ROWS_NAMED = 5  # A few row numbers are enough for the user to find the cause.


class Notice(BaseModel):
    """A notice tells the user of something that was decided about the data."""

    check: str  # the check that reports it
    columns: list[str]
    message: str
    values: dict[str, Any]


class Stray(BaseModel):
    """This describes the text that was met in a column of numbers."""

    share: float
    count: int
    rows: dict[str, list[int]]  # the first few, for each of the commonest tokens

    @property
    def first_rows(self) -> list[int]:
        return sorted(row for rows in self.rows.values() for row in rows)[:MOST_ROWS_NAMED]


class Subjects(BaseModel):
    """This describes an identifier that several rows share."""

    count: int
    share: float  # of rows whose identifier is not theirs alone


class MatchedSets(BaseModel):
    """This describes a column whose values each join one case to its controls."""

    column: str
    count: int


class ReadLog(BaseModel):
    """Reading fills the log, and the checks and the report tell the user what it holds."""

    rows_read: int = 0
    dropped: dict[str, int] = {}  # the number of rows, by reason
    excluded: list[str] = []  # columns that the user left out
    set_aside: dict[str, str] = {}  # columns that we left out, with what each was taken for
    notices: list[Notice] = []
    strays: dict[str, Stray] = {}  # by column
    subjects: dict[str, Subjects] = {}  # by column
    # These values lost all their rows to features.missing=drop. Each has its number of subjects.
    emptied: dict[str, dict[str, int]] = {}  # by column
    matched_sets: MatchedSets | None = None
    time_is_date: bool = False  # whether `data.time` holds dates, and not numbers
    trials: str | None = None  # the column out of which the target seems to count
    mean_weight: float = 1.0  # by which sampling weights were divided
    copies: list[int] = []  # the first few rows that repeat an earlier one
    copy_count: int = 0

    @property
    def rows_used(self) -> int:
        return self.rows_read - sum(self.dropped.values())

    def time_text(self, time: float) -> str:
        """Write a value of `data.time`."""
        return date_text(time) if self.time_is_date else f"{time:.15g}"

    def note(self, check: str, columns: list[str], message: str, **values: Any) -> None:
        """Add a notice, which the named check will report."""
        self.notices.append(Notice(check=check, columns=columns, message=message, values=values))

    def drop(self, rows: list[int], reason: str) -> None:
        """Record that these rows were dropped. The reason must read well after "rows with"."""
        if not rows:
            return
        self.dropped[reason] = len(rows)
        row_numbers = listing(rows, MOST_ROWS_NAMED)
        message = f"Dropped {counted(len(rows), 'row')} with {reason}: {row_numbers}."
        self.note("data_quality", [], message, dropped_rows=len(rows))

    def include(self, later: "ReadLog") -> None:
        """Add the counts of rows that were read later. A column keeps its first stray text."""
        self.rows_read += later.rows_read
        self.dropped = dict(Counter(self.dropped) + Counter(later.dropped))
        for name, stray in later.strays.items():
            if name in self.strays:
                self.strays[name].count += stray.count
            else:
                self.strays[name] = stray.model_copy()
