"""Steps read the rows through this class, which remembers what earlier steps have changed."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.data.table import float_columns

MOST_VALUES_TO_LIST = 20  # Listing so few is quicker than picking some of them.


class Columns:
    """The typed rows as the steps so far have left them. The caller's frame is never changed."""

    def __init__(self, features: pd.DataFrame, is_sparse: bool = False) -> None:
        self.original = features
        self.is_sparse = is_sparse  # whether terms that are mostly zeros should be made as CSR
        self._changed_numbers: dict[str, Floats] = {}
        self._categories: dict[str, pd.Categorical] = {}
        self._codes: dict[tuple[str, str], int] = {}
        self._main_effects: dict[str, Callable[[Columns], Matrix]] = {}

    @cached_property
    def _original_numbers(self) -> dict[str, Floats]:
        return float_columns(self.original)

    def __len__(self) -> int:
        return len(self.original)

    def numbers(self, name: str) -> Floats:
        """Return a column of numbers or dates. A gap that is not yet filled is NaN."""
        if name in self._changed_numbers:
            return self._changed_numbers[name]
        return self.original_numbers(name)

    def original_numbers(self, name: str) -> Floats:
        """Return a column of numbers or dates as the caller gave it, with NaN in every gap."""
        if name not in self._original_numbers:
            self._original_numbers[name] = self.original[name].to_numpy(float)
        return self._original_numbers[name]

    def category(self, name: str) -> pd.Categorical:
        """Return a column of labels. A gap has the code -1."""
        if name not in self._categories:
            self._categories[name] = cast(pd.Categorical, self.original[name].array)
        return self._categories[name]

    def code_of(self, name: str, label: str) -> int:
        """Return the code of one label of a category, or a code that no row has."""
        if (name, label) not in self._codes:
            labels = self.category(name).categories
            code = labels.get_loc(label) if label in labels else len(labels)
            self._codes[name, label] = cast(int, code)
        return self._codes[name, label]

    def labels(self, name: str) -> tuple[list[str], Ints]:
        """Return a category's values, and each row's position among them, which is -1 in a gap.

        A few rows give only the values that they hold, which may be far fewer than the levels.
        """
        cells = self.category(name)
        categories = pa.array(cells.categories.array)  # Arrow lists them far sooner than pandas.
        if len(categories) <= max(len(cells), MOST_VALUES_TO_LIST):
            return categories.to_pylist(), cells.codes
        values = categories.take(np.maximum(cells.codes, 0)).to_pylist()
        return values, np.where(cells.codes < 0, -1, np.arange(len(cells)))

    def update(self, numbers: Mapping[str, Floats]) -> None:
        """Replace or add columns of numbers, for the steps that follow."""
        self._changed_numbers.update(numbers)

    def main_effect(self, name: str) -> Matrix:
        """Return the first terms that were made from a column: its value, or its indicators."""
        return self._main_effects[name](self)

    def offer_main_effect(self, name: str, transform: Callable[["Columns"], Matrix]) -> None:
        """Remember how to make a column's terms, unless an earlier step has done so.

        The terms themselves are not kept, because that would double the design's memory.
        """
        self._main_effects.setdefault(name, transform)
