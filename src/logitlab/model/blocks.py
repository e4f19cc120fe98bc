"""A pass over the data works on one block of rows at a time, and adds up what each gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.model.split_matrix import SplitMatrix


@dataclass(frozen=True)
class Block:
    """A block holds some rows with all that a kernel needs to know about them."""

    X: Matrix
    target: Ints  # as the family's loss wants it
    weight: Floats | None
    models: slice | Ints  # the logits that learn from these rows
    rows: slice | Ints  # where these rows stand among all rows
    split: SplitMatrix | None = None  # of a sparse X; it lasts from pass to pass and fold to fold

    def weighted(self, values: Floats) -> Floats:
        """Multiply by the rows' weights. The last axis of `values` runs over the rows."""
        return values if self.weight is None else values * self.weight

    def row_numbers(self) -> Ints:
        if isinstance(self.rows, slice):
            return np.arange(self.rows.start, self.rows.stop)
        return self.rows


Sums = tuple[Any, ...]  # arrays, which are added, and lists, which are joined
Kernel = Callable[[Iterable[Block]], Sums]


def add(first: Sums, second: Sums) -> Sums:
    """Combine what a kernel returned for two sets of blocks."""
    return tuple(one + other for one, other in zip(first, second, strict=True))
