"""Steps read the rows through this class, which remembers what earlier steps have changed."""

from collections.abc import Callable, Mapping

import pandas as pd

from logitlab.arrays import Floats, Matrix


class Columns:
    """The typed rows as the steps so far have left them. The caller's frame is never changed."""

    def __init__(self, features: pd.DataFrame) -> None:
        self.original = features
        self._numbers: dict[str, Floats] = {}
        self._main_effects: dict[str, Callable[[Columns], Matrix]] = {}

    def __len__(self) -> int:
        return len(self.original)

    def numbers(self, name: str) -> Floats:
        """Return a column of numbers or dates. A gap that is not yet filled is NaN."""
        if name not in self._numbers:
            self._numbers[name] = self.original[name].to_numpy()
        return self._numbers[name]

    def update(self, numbers: Mapping[str, Floats]) -> None:
        """Replace or add columns of numbers, for the steps that follow."""
        self._numbers.update(numbers)

    def main_effect(self, name: str) -> Matrix:
        """Return the first terms that were made from a column: its value, or its indicators."""
        return self._main_effects[name](self)

    def offer_main_effect(self, name: str, transform: Callable[["Columns"], Matrix]) -> None:
        """Remember how to make a column's terms, unless an earlier step has done so.

        The terms themselves are not kept, because that would double the design's memory.
        """
        self._main_effects.setdefault(name, transform)
