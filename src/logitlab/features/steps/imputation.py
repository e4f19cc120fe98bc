"""A gap in a column of numbers or dates is filled with the training median."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from logitlab.arrays import Floats
from logitlab.features.columns import Columns
from logitlab.features.flags import Flag, imputed
from logitlab.features.quantiles import known_values, median
from logitlab.features.step import NUMERIC_KINDS, ColumnStep, StepInputs


class Imputation(ColumnStep):
    """Every numeric column has this step, because a new row may have a gap where none was."""

    order = 10
    column_kinds = NUMERIC_KINDS
    makes_terms = False

    kind: str = "imputation"
    fill: float

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        for column in inputs.columns(cls.column_kinds):
            values, weight = known_values(inputs.table, column.name)
            yield cls(column=column.name, fill=median(values, weight))

    def prepare(self, columns: Columns) -> dict[str, Floats]:
        values = columns.numbers(self.column)
        is_gap = np.isnan(values)
        if not is_gap.any():
            return {}
        return {self.column: np.where(is_gap, self.fill, values)}

    def flags(self, columns: Columns) -> Iterator[Flag]:
        yield imputed(self.column, np.isnan(columns.numbers(self.column)))


STEP = Imputation
