"""The range of the training values shows when a new value is too far out to be trusted."""

from typing import Self

import numpy as np
from pydantic import model_validator

from logitlab.arrays import Floats
from logitlab.features.flags import OUT_OF_RANGE, Flag
from logitlab.features.stored import Stored, require

# New rows often pass the training extremes by a little, and that is harmless. So a value is
# flagged only if it lies beyond an end by more than this share of the range.
TOLERATED_SHARE_OF_RANGE = 0.5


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
