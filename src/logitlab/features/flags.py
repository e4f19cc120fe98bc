"""A flag marks the rows whose score rests on a guess, such as a filled gap."""

from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Mask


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
            return f"{self.problem}: {self.column}"
        return f"{self.problem}: {self.column}=" + self.cells


def imputed(column: str, rows: Mask) -> Flag:
    """Flag rows in which the column is blank."""
    return Flag("imputed", column, rows)
