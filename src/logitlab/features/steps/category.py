"""A category enters the model as one indicator for each level except the reference."""

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from logitlab.arrays import Floats, Ints
from logitlab.errors import counted, quoted
from logitlab.features.columns import Columns
from logitlab.features.flags import Flag, imputed
from logitlab.features.regression import Regression
from logitlab.features.regression_sample import MOST_LEVELS, RegressionSample
from logitlab.features.step import ColumnStep, StepInputs, StepsByColumn
from logitlab.features.stored import SHARE_TOLERANCE, Share, are_distinct, require, shares_of
from logitlab.features.terms import Term
from logitlab.features.training_range import TrainingRange
from logitlab.table.read_log import Notice
from logitlab.table.schema import Column
from logitlab.table.table import Table

OTHER = "(other)"  # the level of the values that are too rare to have their own
MISSING = "(missing)"  # the level of the gaps, if they are a predictor


class Category(ColumnStep):
    """The levels of one column, and each level's share of the training rows."""

    order = 20
    column_kinds = ("category",)

    kind: str = "category"
    levels: list[str]  # the reference first
    shares: list[Share]  # gaps that are not a level make up the rest
    # These are the values that make up OTHER. None stands for every value that is not a level,
    # so that the model holds no rare value, which might name a person.
    pooled: list[str] | None
    regression: Regression | None  # the chances of the commonest levels in a row that has a gap

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        require(are_distinct([*self.levels, *(self.pooled or [])]), "a level is listed twice")
        require(len(self.shares) == len(self.levels), "each level needs one share")
        require(0 < sum(self.shares) <= 1 + SHARE_TOLERANCE, "the shares have an impossible sum")
        require(self.pooled == [] or OTHER in self.levels, f"pooled values need a level {OTHER}")
        if self.regression:
            are_levels = set(self.regression.outputs) <= set(self.levels)
            require(are_levels, "the regression estimates something that is not a level")
        return self

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        sample = RegressionSample(inputs)
        for column in inputs.columns(cls.column_kinds):
            counts, gaps = inputs.table.level_counts(column.name)
            step = cls._from_counts(column, counts, gaps, inputs)
            if gaps > 0 and MISSING not in step.levels:
                step = step.model_copy(update={"regression": step._learn_regression(sample)})
            yield step

    @classmethod
    def _from_counts(
        cls, column: Column, counts: pd.Series, gaps: float, inputs: StepInputs
    ) -> Self:
        """Pool every value that has too few rows, unless it is the chosen reference."""
        fewest = inputs.settings.min_level_rows
        counts = counts[counts > 0]
        is_rare = (counts < fewest) & (counts.index != column.reference)
        reference_first = sorted(counts.index[~is_rare], key=lambda name: name != column.reference)
        rows_by_level = counts[reference_first].to_dict()
        if is_rare.any():
            rows_by_level[OTHER] = rows_by_level.get(OTHER, 0.0) + counts[is_rare].sum()
        # A tick box has one value, so all that it says is whether it is blank.
        is_tick_box = len(counts) == 1 and gaps >= fewest
        has_gap_term = gaps > 0 and column.name in inputs.columns_with_gap_term()
        if has_gap_term or is_tick_box or not rows_by_level:
            rows_by_level[MISSING] = rows_by_level.get(MISSING, 0.0) + gaps
            gaps = 0.0
        shares = shares_of(np.array([*rows_by_level.values(), gaps]))
        return cls(
            column=column.name,
            levels=list(rows_by_level),
            shares=shares[:-1],
            pooled=None if is_rare.any() else [],
            regression=None,
        )

    def _learn_regression(self, sample: RegressionSample) -> Regression | None:
        """Regress the indicators of the commonest levels on the other columns."""
        commonest = np.sort(np.argsort(-np.array(self.shares), kind="stable")[:MOST_LEVELS])
        codes = self.level_codes(Columns(sample.cells(self.column).to_frame()))
        indicators = (codes[:, None] == commonest).astype(float)
        levels = [self.levels[position] for position in commonest]
        return sample.regression(self.column, levels, indicators, TrainingRange(low=0.0, high=1.0))

    @property
    def terms(self) -> list[Term]:
        names = [f"{self.column}={level}" for level in self.levels[1:]]
        return [Term(name, (self.column,), "indicator") for name in names]

    def transform(self, columns: Columns) -> Floats:
        """A row in no level gets the training shares: the average level, not the reference.

        A gap gets each level's chance instead, if there is a regression to estimate it.
        """
        codes = self.level_codes(columns)
        indicators = (codes[:, None] == np.arange(1, len(self.levels))).astype(float)
        average = np.array(self.shares) / sum(self.shares)
        indicators[codes == len(self.levels)] = average[1:]
        gaps = np.flatnonzero(columns.original[self.column].isna())
        if self.regression and len(gaps) > 0:
            chances = np.tile(average, (len(gaps), 1))
            estimated = [self.levels.index(level) for level in self.regression.outputs]
            chances[:, estimated] = self.regression.estimate(columns.original, gaps)
            chances[~chances.any(axis=1)] = average  # an absurd cell can rule out every level
            indicators[gaps] = chances[:, 1:] / chances.sum(axis=1, keepdims=True)
        return indicators

    def known_levels(self) -> list[str]:
        return self.levels

    def level_codes(self, columns: Columns) -> Ints:
        """Return each row's position in `levels`, or the number of levels if it is in none."""
        cells = columns.original[self.column].cat
        # pandas gives a gap the code -1, which picks MISSING from the end of this list.
        names = [*self._after_pooling(cells.categories.tolist()), MISSING]
        position_of = {level: position for position, level in enumerate(self.levels)}
        positions = np.array([position_of.get(name, len(self.levels)) for name in names])
        return positions[cells.codes.to_numpy()]

    def _after_pooling(self, values: list[str]) -> list[str]:
        """Replace each pooled value by OTHER."""
        if self.pooled is None:
            levels = set(self.levels)
            return [value if value in levels else OTHER for value in values]
        pooled = set(self.pooled)
        return [OTHER if value in pooled else value for value in values]

    def flags(self, columns: Columns) -> Iterator[Flag]:
        cells = columns.original[self.column]
        is_gap = cells.isna().to_numpy()
        yield imputed(self.column, is_gap)
        if self.pooled is None:
            problem = "rare or unseen level"
            is_unknown = ~cells.isin(self.levels).to_numpy()
        else:
            problem = "unseen level"
            is_unknown = self.level_codes(columns) == len(self.levels)
        rows = is_unknown & ~is_gap
        yield Flag(problem, self.column, rows, cells[rows].to_numpy(object))

    def notices(self, table: Table) -> Iterator[Notice]:
        """Count the pooled values. They are not named, because a rare value may be private."""
        if self.pooled is not None:
            return
        counts, _ = table.level_counts(self.column)
        rare = counts[(counts > 0) & ~counts.index.isin(self.levels)]
        yield Notice(
            check="data_quality",
            columns=[self.column],
            message=f'In column "{self.column}", rare levels are pooled as {OTHER}: '
            f"{counted(len(rare), 'value')} in {counted(rare.sum(), 'row')}.",
            values={"remedy": "To keep them apart, set features.min_level_rows=1."},
        )

    def check(self, columns: Mapping[str, Column], earlier: StepsByColumn) -> None:
        """Refuse a level whose name differs between the schema and the step.

        Either list alone may have more: the schema can come from a sample of the rows, and in
        format version 1 it also listed values whose rows were all left out.
        """
        super().check(columns, earlier)
        if self.regression:
            self.regression.check(columns)
        in_schema = set(columns[self.column].levels)
        only_in_step = set(self.levels) - in_schema - {OTHER, MISSING}
        only_in_schema = in_schema - {*self.levels, *(self.pooled or [])}
        if only_in_step and only_in_schema:
            raise ValueError(f'column "{self.column}" has no level {quoted(sorted(only_in_step))}')


STEP = Category
