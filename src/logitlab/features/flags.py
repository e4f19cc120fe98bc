"""A flag marks the rows whose score rests on a guess: a filled gap, or a value too far out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import model_validator

from logitlab.arrays import Floats, Mask
from logitlab.features.stored import Stored, require

IMPUTED = "imputed"
BLANK = "blank"  # The gap is not filled, but has an effect of its own.
NO_OFFSET = "no offset"  # The row gets no score, since an exposure cannot be guessed.
OUT_OF_RANGE = "outside the training range"
UNREADABLE = "unreadable"

# New rows often pass the training extremes by a little, and that is harmless. So a value is
# flagged only if it lies beyond an end by more than this share of the range.
TOLERATED_SHARE_OF_RANGE = 0.5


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
    """Flag rows in which the column's gap is filled."""
    return Flag(IMPUTED, column, rows)


class TrainingRange(Stored):
    """The lowest and the highest value in the training rows."""

    low: float
    high: float

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        require(self.low <= self.high, "low is above high")
        return self

    @property
    def tolerated(self) -> tuple[float, float]:
        """These are the lowest and the highest value that raise no flag."""
        margin = TOLERATED_SHARE_OF_RANGE * (self.high - self.low)
        return self.low - margin, self.high + margin

    def flag(self, column: str, values: Floats) -> Flag:
        """Flag the rows that have a value far outside. `values` is one column, or several."""
        lowest, highest = self.tolerated
        is_far = (values < lowest) | (values > highest)
        if is_far.ndim > 1:
            is_far = np.asarray(is_far.any(axis=1))
        return Flag(OUT_OF_RANGE, column, is_far)
