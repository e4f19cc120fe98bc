"""A number or a date enters the model as one term, in its own units."""

from collections.abc import Iterator
from typing import Self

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

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        for name, summary in inputs.number_summaries.items():
            yield cls(column=name, range=TrainingRange(low=summary.low, high=summary.high))

    @property
    def terms(self) -> list[Term]:
        return [Term(self.column, (self.column,), "number")]

    def size(self) -> tuple[int, int]:
        return 1, 1

    def is_far_from_zero(self) -> bool:
        width = self.range.high - self.range.low
        return 0 < FAR_RANGES_FROM_ZERO * width < abs(self.range.low)

    def transform(self, columns: Columns) -> Floats:
        return columns.numbers(self.column)[:, None]

    def flags(self, columns: Columns) -> Iterator[Flag]:
        yield self.range.flag(self.column, columns.numbers(self.column))


STEP = Number
