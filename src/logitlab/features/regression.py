"""A stored linear regression estimates a missing value from the other cells of its row."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import model_validator

from logitlab.arrays import Floats, Ints
from logitlab.data.schema import Column
from logitlab.features.columns import Columns
from logitlab.features.step import NUMERIC_KINDS
from logitlab.features.stored import Stored, are_distinct, require
from logitlab.features.training_range import TrainingRange


class Regressor(Stored):
    """A regressor is a number, or the indicator of one level, less its centre."""

    column: str
    level: str | None  # None for a number or a date
    centre: float  # the median of a number, or the share of a level
    slopes: list[float]  # one for each output of the regression

    def values(self, columns: Columns, rows: Ints | slice) -> Floats:
        """Return the centred values in these rows. A gap counts as the centre, so it gives 0."""
        if self.level is None:
            centred = columns.original_numbers(self.column)[rows] - self.centre
            centred[np.isnan(centred)] = 0.0
            return centred
        codes = columns.category(self.column).codes[rows]
        centred = (codes == columns.code_of(self.column, self.level)) - self.centre
        centred[codes < 0] = 0.0
        return centred


class Regression(Stored):
    """Each output is its intercept plus a slope times each regressor, kept within the range."""

    outputs: list[str]  # the name of a numeric column, or levels of a category
    intercepts: list[float]
    regressors: list[Regressor]
    range: TrainingRange

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        require(are_distinct(self.outputs), "an output is listed twice")
        lengths = {len(self.intercepts), *(len(regressor.slopes) for regressor in self.regressors)}
        require(lengths == {len(self.outputs)}, "each output needs an intercept and its slopes")
        return self

    def estimate(self, columns: Columns, rows: Ints) -> Floats:
        """Return the estimates for the rows at these positions, shaped (rows, outputs)."""
        estimates = np.tile(self.intercepts, (len(rows), 1))
        # The last digits of a matrix product would depend on how many rows are scored together.
        with np.errstate(over="ignore", invalid="ignore"):  # a cell may be absurdly large
            for regressor in self.regressors:
                estimates += regressor.values(columns, rows)[:, None] * regressor.slopes
        return np.nan_to_num(estimates).clip(self.range.low, self.range.high)

    def check(self, columns: Mapping[str, Column]) -> None:
        """Raise a ValueError if a regressor has no column of its kind."""
        for regressor in self.regressors:
            name = regressor.column
            kinds = NUMERIC_KINDS if regressor.level is None else ("category",)
            is_readable = name in columns and columns[name].kind in kinds
            require(is_readable, f'a regression has no column "{name}" that it can read')
