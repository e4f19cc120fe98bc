"""A number or a date enters the model as one term, in its own units."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from pydantic import Field

from logitlab.arrays import Floats
from logitlab.features.flags import Flag, TrainingRange
from logitlab.features.step import NUMERIC_KINDS, Columns, ColumnStep, StepInputs, Term

# A column this many ranges from zero has a variance of which uncentred sums lose six digits.
FAR_RANGES_FROM_ZERO = 200


class Number(ColumnStep):
    """The term is the value itself. The range serves only to flag values far outside it."""

    order = 20
    column_kinds = NUMERIC_KINDS
    follows = ("imputation",)

    kind: str = "number"
    range: TrainingRange
    # A special code has a term of its own. Here, and in splines and products, it is the stand-in.
    special: list[float] = Field(default=[], exclude_if=lambda codes: not codes)
    stand_in: float = Field(default=0.0, exclude_if=lambda value: value == 0)

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        for name, summary in inputs.number_summaries.items():
            limits = TrainingRange(low=summary.low, high=summary.high)
            special = list(inputs.table.special.get(name, ()))
            stand_in = inputs.centre_of(name) if special else 0.0
            yield cls(column=name, range=limits, special=special, stand_in=stand_in)

    @property
    def terms(self) -> list[Term]:
        return [Term(self.column, (self.column,), "number")]

    def size(self) -> tuple[int, int]:
        return 1, 1

    def is_far_from_zero(self) -> bool:
        width = self.range.high - self.range.low
        return 0 < FAR_RANGES_FROM_ZERO * width < abs(self.range.low)

    def prepare(self, columns: Columns) -> dict[str, Floats]:
        return {self.column: self._amounts(columns, self.stand_in)} if self.special else {}

    def transform(self, columns: Columns) -> Floats:
        return self._amounts(columns, self.stand_in)[:, None]

    def flags(self, columns: Columns) -> Iterator[Flag]:
        yield self.range.flag(self.column, self._amounts(columns, np.nan))

    def _amounts(self, columns: Columns, in_place_of_codes: float) -> Floats:
        values = columns.numbers(self.column)
        if not self.special:
            return values
        is_code = np.isin(columns.original_numbers(self.column), self.special)
        return np.where(is_code, in_place_of_codes, values)


STEP = Number
