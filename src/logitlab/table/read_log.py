"""What happened between the file and the table: every guess, merge and dropped row."""

from typing import Any

from pydantic import BaseModel

from logitlab.config import DataSettings
from logitlab.errors import counted, listing


class Notice(BaseModel):
    check: str  # the check that reports it
    columns: list[str]
    message: str
    values: dict[str, Any]


class Stray(BaseModel):
    """Text in a column of numbers."""

    share: float
    rows: dict[str, list[int]]  # the first few, for each of the commonest tokens


class Subjects(BaseModel):
    """An identifier that several rows share."""

    count: int
    share: float  # of rows whose identifier is not theirs alone


class Census(BaseModel):
    """Counts of all rows, and how to read them again, when a table is only a sample."""

    data: DataSettings
    offsets: list[int]  # the rows before each file
    by_content: bool  # whether equal rows are copies, rather than alike by chance
    fraction: float = 1.0  # of the observations that the sample holds
    class_weights: list[float] = []
    levels: dict[str, dict[str, float]] = {}  # by column, with "" for missing


class ReadLog(BaseModel):
    census: Census | None = None
    rows_read: int = 0
    dropped: dict[str, int] = {}
    excluded: list[str] = []  # by the user
    set_aside: dict[str, str] = {}  # by us, with what each column was taken for
    notices: list[Notice] = []
    strays: dict[str, Stray] = {}
    subjects: dict[str, Subjects] = {}
    copies: list[int] = []  # the first few rows that repeat an earlier one
    copy_count: int = 0

    @property
    def rows_used(self) -> int:
        return self.rows_read - sum(self.dropped.values())

    def note(self, check: str, columns: list[str], message: str, **values: Any) -> None:
        self.notices.append(Notice(check=check, columns=columns, message=message, values=values))

    def drop(self, rows: list[int], reason: str) -> None:
        if rows:
            self.dropped[reason] = len(rows)
            message = f"Dropped {counted(len(rows), 'row')} with {reason}: {listing(rows, 5)}."
            self.note("data_quality", [], message, dropped_rows=len(rows))
