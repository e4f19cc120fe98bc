"""A table of the study is plain text in rows and columns, so that it pastes into a document."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from logitlab.report.formats import UNKNOWN

# The result files hold everything. The page stops at these sizes, which keep it quick to open.
MOST_LINES = 80
MOST_LEVELS = 20
MOST_CLASSES = 6


@dataclass(frozen=True)
class TextTable:
    """The first cell of each row names it, and the others hold numbers."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]  # these stand below the table

    def without_empty_columns(self) -> Self:
        """Drop each column of numbers in which no row has one."""
        kept = [
            position
            for position in range(len(self.header))
            if position == 0 or any(row[position] not in ("", UNKNOWN) for row in self.rows)
        ]
        header = [self.header[position] for position in kept]
        rows = [[row[position] for position in kept] for row in self.rows]
        return replace(self, header=header, rows=rows)


def first_lines(lines: pd.DataFrame) -> pd.DataFrame:
    """Cut a table with a `column`, so that one column's many levels do not crowd out the rest."""
    if len(lines) <= MOST_LINES:
        return lines
    return lines.groupby("column", sort=False).head(MOST_LEVELS).head(MOST_LINES)
