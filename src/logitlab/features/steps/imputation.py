"""A gap in a column of numbers or dates is filled from the other predictors of its row."""

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np

from logitlab.arrays import Floats
from logitlab.data.schema import Column
from logitlab.features.flags import Flag, TrainingRange, imputed
from logitlab.features.regression import Outputs, Regression, RegressionSample
from logitlab.features.step import NUMERIC_KINDS, Columns, ColumnStep, StepInputs, StepsByColumn
from logitlab.features.stored import require


class Imputation(ColumnStep):
    """Every numeric column has this step, because a new row may have a gap where none was.

    A column has a regression only if it had gaps in training. One whose gaps have a term of their
    own needs none, since that term sets their risk.
    """

    order = 10
    column_kinds = NUMERIC_KINDS
    makes_terms = False

    kind: str = "imputation"
    fill: float  # the training median, which serves if there is no regression
    regression: Regression | None

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        sample = inputs.shared(RegressionSample)
        with_gap_term = inputs.columns_with_gap_term()
        regressions = sample.regressions(
            Outputs(
                name,
                [name],
                sample.columns.numbers(name)[None],
                TrainingRange(low=summary.low, high=summary.high),
            )
            for name, summary in inputs.number_summaries.items()
            if summary.has_gaps and name not in with_gap_term
        )
        for name, summary in inputs.number_summaries.items():
            yield cls(column=name, fill=summary.median, regression=regressions.get(name))

    def prepare(self, columns: Columns) -> dict[str, Floats]:
        values = columns.numbers(self.column)
        gaps = np.isnan(values).nonzero()[0]
        if len(gaps) == 0:
            return {}
        filled = values.copy()
        if self.regression:
            filled[gaps] = self.regression.estimate(columns, gaps)[:, 0]
        else:
            filled[gaps] = self.fill
        return {self.column: filled}

    def flags(self, columns: Columns) -> Iterator[Flag]:
        yield imputed(self.column, np.isnan(columns.numbers(self.column)))

    def check(self, columns: Mapping[str, Column], earlier: StepsByColumn) -> None:
        super().check(columns, earlier)
        if self.regression:
            self.regression.check(columns)
            is_own_column = self.regression.outputs == [self.column]
            require(is_own_column, f'the regression of "{self.column}" estimates something else')


STEP = Imputation
