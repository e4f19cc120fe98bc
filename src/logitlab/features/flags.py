"""A flag marks the rows whose score rests on a guess, such as a filled gap."""

from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Mask

IMPUTED = "imputed"
OUT_OF_RANGE = "outside the training range"
UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Flag:
    """One problem with one column, and the rows that have it."""

    problem: str
    column: str
    rows: Mask
    cells: np.ndarray | None = None  # the text in each flagged row, if the flag should show it

    @property
    def text(self) -> str | np.ndarray:
        """The flag as the user reads it: one text for all flagged rows, or one for each."""
        if self.cells is None:
            return flag_text(self.problem, self.column)
        return f"{flag_text(self.problem, self.column)}=" + self.cells


def flag_text(problem: str, column: str) -> str:
    """Write a flag without its cell, as in "imputed: age"."""
    return f"{problem}: {column}"


def imputed(column: str, rows: Mask) -> Flag:
    """Flag rows in which the column is blank."""
    return Flag(IMPUTED, column, rows)
