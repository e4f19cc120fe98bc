"""A stored linear regression estimates a missing value from the other cells of its row.

It is learnt by ridge from a sample of the training rows. Only the predictors take part. The outcome
is never read, because a new row does not have one.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from logitlab.arrays import Floats, Ints, Mask, significant
from logitlab.data.labels import MISSING
from logitlab.data.schema import Column
from logitlab.data.table import without_codes
from logitlab.features.flags import TrainingRange
from logitlab.features.quantiles import median
from logitlab.features.step import NUMERIC_KINDS, Columns, StepInputs
from logitlab.features.stored import Stored, are_distinct, require, shares_of

# This many rows measure a correlation to within 0.01, so more would only cost time.
MOST_ROWS = 20_000
# With fewer known values, a regression is no better a guess than the median or the shares.
FEWEST_OBSERVATIONS = 10
# These limits keep wide data quick to fit, and its model small.
MOST_LEVELS = 20  # of one category, the commonest first
MOST_CANDIDATES = 300  # the numbers and levels from which a regression chooses
MOST_REGRESSORS = 30  # in one regression
# A regressor must be known in this share of the gaps. One that goes missing together with the
# column would take the slopes from the others, and then have nothing to say.
LEAST_USABLE_SHARE = 0.5
# Later digits differ between processors, and would change the model's hash.
DIGITS = 10


class Regressor(Stored):
    """A regressor is a number, or the indicator of one level, less its centre."""

    column: str
    level: str | None  # None for a number or a date
    centre: float  # the median of a number, or the share of a level
    slopes: list[float]  # one for each output of the regression
    special: list[float] = Field(default=[], exclude_if=lambda codes: not codes)  # count as gaps

    def values(self, columns: Columns, rows: Ints | slice) -> Floats:
        """Return the centred values in these rows. A gap counts as the centre, so it gives 0."""
        if self.level is None:
            values = columns.original_numbers(self.column)[rows]
            centred = without_codes(values, self.special) - self.centre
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


class RegressionSample:
    """These evenly spread rows serve the regressions of all columns. They are read when needed."""

    def __init__(self, inputs: StepInputs) -> None:
        # The inputs keep this sample. A link back would keep both, and the table, from being freed.
        self.table = inputs.table
        self.numbers = inputs.columns(NUMERIC_KINDS)
        self.categories = inputs.columns(["category"])
        self.min_level_rows = inputs.settings.min_level_rows
        row_count = len(inputs.table)
        self.rows = np.linspace(0, row_count - 1, min(row_count, MOST_ROWS)).round().astype(int)
        self.weight = inputs.table.weight[self.rows]
        self._known_by_column: dict[str, Mask] = {}

    @cached_property
    def columns(self) -> Columns:
        """These are the columns of the sampled rows."""
        features = self.table.features
        if len(self.rows) < len(features):
            features = features.take(self.rows)
        return Columns(features)

    def _is_known(self, column: str) -> Mask:
        if column not in self._known_by_column:
            cells = self.columns.original[column]
            is_known = ~pd.isna(cells.array)
            if special := self.table.special.get(column):
                is_known &= ~cells.isin(special).to_numpy()
            self._known_by_column[column] = is_known
        return self._known_by_column[column]

    def regression(
        self, column: str, outputs: list[str], values: Floats, limits: TrainingRange
    ) -> Regression | None:
        """Regress `values`, shaped (sampled rows, outputs), on the columns other than this one.

        Return None if the column has too few known values, or no other column can help.
        """
        is_known = self._is_known(column)
        weight = self.weight[is_known]
        if weight.sum() < FEWEST_OBSERVATIONS:
            return None
        # Sums over the rows are quickest if each column lies together in memory.
        Y, y_mean, y_scale = _standardised(values.T.compress(is_known, axis=1).T, weight)
        weighted_outputs = np.zeros((Y.shape[1], len(self.rows)))
        weighted_outputs[:, is_known] = Y.T * weight
        chosen = self._most_correlated(column, is_known, weighted_outputs)
        if len(chosen) == 0:
            return None
        slopes, x_mean, x_scale = self._ridge(chosen, is_known, weighted_outputs)
        slopes = slopes.round(DIGITS) * y_scale / x_scale[:, None]
        regressors = [
            self._candidates[position].model_copy(update={"slopes": row.tolist()})
            for position, row in zip(chosen, significant(slopes, DIGITS), strict=True)
            if row.any()
        ]
        return Regression(
            outputs=outputs,
            intercepts=significant(y_mean - x_mean @ slopes, DIGITS).tolist(),
            regressors=regressors,
            range=limits,
        )

    def _ridge(
        self, chosen: Ints, is_known: Mask, weighted_outputs: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return standardised slopes, (regressors, outputs), then the regressors' means and scales.

        The penalty equals the number of regressors. That is the prior belief that together they
        explain half of the variance, and it fades as the rows grow in number.
        """
        weight = self.weight * is_known
        total = weight.sum()
        X = self._values.T[chosen]  # (regressors, rows)
        # Less one known row, a column that is constant in the known rows is exactly 0 there.
        origin = X[:, is_known.argmax()].copy()
        X -= origin[:, None]
        X[:, ~is_known] = 0.0
        width = np.maximum(X.max(axis=1), -X.min(axis=1))
        width[width == 0] = 1.0
        X /= width[:, None]  # Between -1 and 1 no square overflows.
        mean = X @ weight / total
        with_outputs = X @ weighted_outputs.T  # The outputs are centred, so X need not be.
        X -= mean[:, None]
        X *= np.sqrt(weight)
        products = X @ X.T
        spread = np.sqrt(products.diagonal() / total)
        spread[spread == 0] = 1.0
        penalised = products / np.outer(spread, spread) + len(chosen) * np.eye(len(chosen))
        slopes = np.linalg.solve(penalised, with_outputs / spread[:, None])
        return slopes, origin + width * mean, width * spread

    def _most_correlated(self, column: str, is_known: Mask, weighted_outputs: Floats) -> Ints:
        """Return the positions of the usable candidates that go most closely with the outputs."""
        correlations = weighted_outputs @ self._standard_values / (self.weight @ is_known)
        strength = np.linalg.norm(correlations, axis=0).round(DIGITS)

        gap_weight = self.weight[~is_known]
        usable_weight = gap_weight @ self._has_value[~is_known]
        is_usable = usable_weight >= LEAST_USABLE_SHARE * gap_weight.sum()
        is_other = np.array([candidate.column != column for candidate in self._candidates], bool)
        usable = np.flatnonzero(is_usable & is_other)
        strongest_first = usable[np.argsort(-strength[usable], kind="stable")]
        return np.sort(strongest_first[:MOST_REGRESSORS])

    @cached_property
    def _candidates(self) -> list[Regressor]:
        """Prefer those that cover the most rows. Names settle a tie, so that order cannot."""
        ranked = sorted(
            [*self._numbers(), *self._levels()],
            key=lambda pair: (-pair[0], pair[1].column, pair[1].level or ""),
        )
        return [candidate for _, candidate in ranked[:MOST_CANDIDATES]]

    def _numbers(self) -> Iterator[tuple[float, Regressor]]:
        """Give each number and date, after the share of the rows in which it is known."""
        for column in self.numbers:
            values = self.columns.numbers(column.name)
            is_known = self._is_known(column.name)
            if is_known.any():
                centre = median(values[is_known], self.weight[is_known])
                share = self.weight[is_known].sum() / self.weight.sum()
                yield (
                    share,
                    Regressor(
                        column=column.name,
                        level=None,
                        centre=centre,
                        slopes=[],
                        special=list(column.special),
                    ),
                )

    def _levels(self) -> Iterator[tuple[float, Regressor]]:
        """Give each common level, after its share. A rare value may be private, and is left out."""
        for column in self.categories:
            if column.reference == MISSING:  # A regression would take a tick box's blanks for gaps.
                continue
            counts, _ = self.table.level_counts(column.name)
            rows = counts.to_numpy()
            shares = np.array(shares_of(rows)) if rows.any() else rows
            common = np.flatnonzero(self.table.common_levels(column.name, self.min_level_rows))
            commonest = common[np.argsort(-shares[common], kind="stable")[:MOST_LEVELS]]
            for position, share in zip(commonest, shares[commonest].tolist(), strict=True):
                level = counts.index[position]
                yield share, Regressor(column=column.name, level=level, centre=share, slopes=[])

    @cached_property
    def _values(self) -> Floats:
        """These are the candidates' values, shaped (sampled rows, candidates)."""
        values = np.empty((len(self.rows), len(self._candidates)), order="F")
        for position, candidate in enumerate(self._candidates):
            values[:, position] = candidate.values(self.columns, slice(None))
        return values

    @cached_property
    def _standard_values(self) -> Floats:
        return _standardised(self._values, self.weight)[0]

    @cached_property
    def _has_value(self) -> Mask:
        """This marks the cells of `_values` that are not gaps."""
        masks = [self._is_known(candidate.column) for candidate in self._candidates]
        return np.array(masks, bool).reshape(len(masks), len(self.rows)).T


def _standardised(values: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the columns with mean 0 and variance 1, and then their means and their scales."""
    shares = weight / weight.sum()
    low = values.min(axis=0)
    width = values.max(axis=0) - low
    width[width == 0] = 1.0
    # Between 0 and 1 no square overflows, and a constant column is exactly 0.
    standard = values - low
    standard /= width
    mean = shares @ standard
    standard -= mean
    spread = np.sqrt(np.einsum("i,ij,ij->j", shares, standard, standard))
    spread[spread == 0] = 1.0
    standard /= spread
    return standard, low + width * mean, width * spread
