"""These tools check a part of `model.json` when it is read back."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import ConfigDict, Field

from logitlab.data.schema import Record

# Later digits differ between processors, and would change the file's hash.
SHARE_DECIMALS = 12
# Rounded shares add up to 1 only nearly. This allows for the rounding of a million of them.
SHARE_TOLERANCE = 1e-6

Share = Annotated[float, Field(ge=0, le=1)]


class Stored(Record):
    """A record that converts nothing, so that `"5"` or `true` cannot pass for a number."""

    model_config = ConfigDict(strict=True)

    def __eq__(self, other: object) -> bool:
        """Compare the fields alone. Pydantic would first try the cached values, such as arrays."""
        if self is other:
            return True
        if type(self) is not type(other):
            return False
        return all(getattr(self, name) == getattr(other, name) for name in type(self).model_fields)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Copy the record without its cached values, which pydantic would leave out of date."""
        copy = super().model_copy(update=update, deep=deep)
        for name in vars(copy).keys() - type(self).model_fields.keys():
            del vars(copy)[name]
        return copy


def require(condition: bool, problem: str) -> None:
    """Refuse a stored form. Pydantic adds the place, and `Model.load` tells the user."""
    if not condition:
        raise ValueError(problem)


def is_increasing(values: Sequence[Any]) -> bool:
    """Tell whether each value is greater than the one before it."""
    return all(first < second for first, second in pairwise(values))


def are_distinct(names: Sequence[str]) -> bool:
    return len(set(names)) == len(names)


def shares_of(counts: np.ndarray) -> list[float]:
    """Return each count's share of the total, rounded for storing."""
    return np.round(counts / counts.sum(), SHARE_DECIMALS).tolist()
