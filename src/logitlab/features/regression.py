"""A stored linear regression estimates a missing value from the other cells of its row.

It is learnt by ridge from a sample of the training rows. Only the predictors take part. The outcome
is never read, because a new row does not have one.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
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
# If the known rows hold less of a regressor's variance, a subtraction would lose too many digits.
LEAST_KNOWN_VARIANCE = 1e-3
COLUMNS_AT_ONCE = 15  # One product with the candidates serves this many columns.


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


@dataclass(frozen=True)
class Outputs:
    """These are what the regression of one column is to estimate."""

    column: str
    names: list[str]
    values: Floats  # (outputs, sampled rows)
    range: TrainingRange


@dataclass(frozen=True)
class _Standardised:
    """Each of these variables has a mean of 0 and a variance of 1, unless it is constant."""

    values: Floats  # (variables, rows), times the root of each row's weight
    mean: Floats  # as it was before
    scale: Floats

    @classmethod
    def of(cls, values: Floats, weight: Floats) -> Self:
        """Standardise in place."""
        low = values.min(axis=1)
        width = values.max(axis=1) - low
        width[width == 0] = 1.0
        # Between 0 and 1 no square overflows, and a constant variable is exactly 0.
        values -= low[:, None]
        values /= width[:, None]
        mean = values @ weight / weight.sum()
        values -= mean[:, None]
        values *= np.sqrt(weight)
        spread = np.sqrt(np.vecdot(values, values) / weight.sum())
        spread[spread == 0] = 1.0
        values /= spread[:, None]
        return cls(values, low + width * mean, width * spread)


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

    def regressions(self, wanted: Iterator[Outputs]) -> dict[str, Regression]:
        """Regress each column's outputs on the other columns.

        A column is left out if it has too few known values, or if no other column can help.
        """
        wanted = (
            outputs
            for outputs in wanted
            if self.weight @ self._is_known(outputs.column) >= FEWEST_OBSERVATIONS
        )
        regressions = {}
        while batch := list(islice(wanted, COLUMNS_AT_ONCE)):
            standardised = [self._in_known_rows(each.column, each.values) for each in batch]
            products = np.vstack([Y.values for Y in standardised]) @ self._X.values.T
            ends = np.cumsum([len(outputs.names) for outputs in batch])
            by_column = np.split(products, ends[:-1])
            for outputs, Y, own in zip(batch, standardised, by_column, strict=True):
                if len(chosen := self._most_correlated(outputs.column, own)):
                    regressions[outputs.column] = self._regression(outputs, Y, chosen, own)
        return regressions

    def _in_known_rows(self, column: str, values: Floats) -> _Standardised:
        """Standardise these variables by the rows in which the column is known.

        Any other row gets no weight, and the values of a known row, so that it widens no range.
        """
        is_known = self._is_known(column)
        values = np.where(is_known, values, values[:, [is_known.argmax()]])
        return _Standardised.of(values, self.weight * is_known)

    def _most_correlated(self, column: str, with_outputs: Floats) -> Ints:
        """Return the positions of the usable candidates that go most closely with the outputs."""
        is_known = self._is_known(column)
        strength = np.linalg.norm(with_outputs / (self.weight @ is_known), axis=0).round(DIGITS)
        gap_weight = self.weight[~is_known]
        usable_weight = self._has_value.compress(~is_known, axis=1) @ gap_weight
        is_usable = usable_weight >= LEAST_USABLE_SHARE * gap_weight.sum()
        is_other = np.array([candidate.column != column for candidate in self._candidates], bool)
        usable = np.flatnonzero(is_usable & is_other)
        strongest_first = usable[np.argsort(-strength[usable], kind="stable")]
        return np.sort(strongest_first[:MOST_REGRESSORS])

    def _regression(
        self, outputs: Outputs, Y: _Standardised, chosen: Ints, with_outputs: Floats
    ) -> Regression:
        slopes, x_mean, x_scale = self._ridge(outputs.column, Y, chosen, with_outputs[:, chosen].T)
        slopes = slopes.round(DIGITS) * Y.scale / x_scale[:, None]
        regressors = [
            self._candidates[position].model_copy(update={"slopes": row})
            for position, row in zip(chosen, significant(slopes, DIGITS).tolist(), strict=True)
            if any(row)
        ]
        return Regression(
            outputs=outputs.names,
            intercepts=significant(Y.mean - x_mean @ slopes, DIGITS).tolist(),
            regressors=regressors,
            range=outputs.range,
        )

    def _ridge(
        self, column: str, Y: _Standardised, chosen: Ints, with_outputs: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return standardised slopes, (regressors, outputs), then the regressors' means and scales.

        The penalty equals the number of regressors. That is the prior belief that together they
        explain half of the variance, and it fades as the rows grow in number.
        """
        X = self._X
        is_known = self._is_known(column)
        total = self.weight @ is_known
        # The sums over the known rows are those over all rows, less those over the gaps.
        gaps = np.flatnonzero(~is_known)
        in_gaps = X.values[np.ix_(chosen, gaps)]
        mean = -in_gaps @ np.sqrt(self.weight[gaps]) / total
        products = self._products[np.ix_(chosen, chosen)] - in_gaps @ in_gaps.T
        products -= total * np.outer(mean, mean)
        if (products.diagonal() > LEAST_KNOWN_VARIANCE * self.weight.sum()).all():
            spread = np.sqrt(products.diagonal() / total)
            products /= np.outer(spread, spread)
            with_outputs = with_outputs / spread[:, None]
            mean, scale = X.mean[chosen] + X.scale[chosen] * mean, X.scale[chosen] * spread
        else:  # A row with a gap holds an outlier, or a regressor hardly varies in the known rows.
            X = self._in_known_rows(column, self._values_of([self._candidates[i] for i in chosen]))
            products, with_outputs = X.values @ X.values.T, X.values @ Y.values.T
            mean, scale = X.mean, X.scale
        penalised = products + len(chosen) * np.eye(len(chosen))
        return np.linalg.solve(penalised, with_outputs), mean, scale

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
    def _X(self) -> _Standardised:
        return _Standardised.of(self._values_of(self._candidates), self.weight)

    def _values_of(self, regressors: list[Regressor]) -> Floats:
        """Return their values in the sampled rows, as (regressors, rows)."""
        values = np.empty((len(regressors), len(self.rows)))
        for row, regressor in zip(values, regressors, strict=True):
            row[:] = regressor.values(self.columns, slice(None))
        return values

    @cached_property
    def _products(self) -> Floats:
        return self._X.values @ self._X.values.T

    @cached_property
    def _has_value(self) -> Mask:
        """This marks the cells of `_X` that are not gaps."""
        masks = [self._is_known(candidate.column) for candidate in self._candidates]
        return np.array(masks, bool).reshape(len(masks), len(self.rows))
