"""A category enters the model as one indicator for each level except the reference."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from scipy import sparse

from logitlab.arrays import Floats, Ints, Mask, Matrix
from logitlab.data.labels import MISSING, OTHER
from logitlab.data.read_log import Notice
from logitlab.data.schema import Column
from logitlab.data.table import Table
from logitlab.errors import counted, quoted
from logitlab.features.flags import IMPUTED, Flag, TrainingRange
from logitlab.features.regression import MOST_LEVELS, Outputs, Regression, RegressionSample
from logitlab.features.step import Columns, ColumnStep, StepInputs, StepsByColumn, Term
from logitlab.features.stored import SHARE_TOLERANCE, Share, are_distinct, require, shares_of

# A row in no level has a share in every level, and so many entries. It is kept to this many
# levels if the category has more than MOST_LEVELS_TO_AVERAGE, or if the gaps in training would
# add more than MOST_GAP_ENTRIES to the design.
COMMONEST_LEVELS = 50
MOST_LEVELS_TO_AVERAGE = 1000
MOST_GAP_ENTRIES = 1_000_000


class Category(ColumnStep):
    """The levels of one column, and each level's share of the training rows."""

    order = 20
    column_kinds = ("category",)
    gap_flag: ClassVar[str] = IMPUTED

    kind: str = "category"
    levels: list[str]  # the reference first
    shares: list[Share]  # gaps that are not a level make up the rest
    # These are the values that make up OTHER. None stands for every value that is not a level,
    # so that the model holds no rare value, which might name a person.
    pooled: list[str] | None
    regression: Regression | None  # the chances of the commonest levels in a row that has a gap
    # This many of the commonest levels make up the average level. None stands for all of them.
    averaged_levels: Annotated[int, Field(ge=MOST_LEVELS)] | None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        require(are_distinct([*self.levels, *(self.pooled or [])]), "a level is listed twice")
        require(len(self.shares) == len(self.levels), "each level needs one share")
        require(0 < sum(self.shares) <= 1 + SHARE_TOLERANCE, "the shares have an impossible sum")
        require(self.pooled == [] or OTHER in self.levels, f"pooled values need a level {OTHER}")
        if self.regression:
            are_levels = set(self.regression.outputs) <= set(self.levels)
            require(are_levels, "the regression estimates something that is not a level")
            averaged = {self.levels[position] for position in self._commonest(self.averaged_levels)}
            require(set(self.regression.outputs) <= averaged, "it estimates a level that is rare")
        return self

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        sample = inputs.shared(RegressionSample)
        steps = []
        with_gaps = []
        for column in inputs.columns(cls.column_kinds):
            counts, gaps = inputs.table.level_counts(column.name)
            steps.append(step := cls._from_counts(column, counts, gaps, inputs))
            if gaps > 0 and MISSING not in step.levels:
                with_gaps.append(step)
        regressions = sample.regressions(step._outputs(sample) for step in with_gaps)
        for step in steps:
            regression = regressions.get(step.column)
            yield step.model_copy(update={"regression": regression}) if regression else step

    @classmethod
    def _from_counts(
        cls, column: Column, counts: pd.Series, gaps: float, inputs: StepInputs
    ) -> Self:
        """Pool every value that has too few rows or subjects, unless it is the chosen reference."""
        fewest = inputs.settings.min_level_rows
        rows = counts.to_numpy()
        is_rare = (rows > 0) & ~inputs.table.common_levels(column.name, fewest)
        if column.reference in counts.index:
            is_rare[counts.index.get_loc(column.reference)] = False
        is_common = (rows > 0) & ~is_rare
        pairs = zip(counts.index[is_common].tolist(), rows[is_common].tolist(), strict=True)
        rows_by_level = dict(sorted(pairs, key=lambda pair: pair[0] != column.reference))
        if is_rare.any():
            rows_by_level[OTHER] = rows_by_level.get(OTHER, 0.0) + rows[is_rare].sum()
        has_gap_term = gaps > 0 and column.name in inputs.columns_with_gap_term()
        if has_gap_term or not rows_by_level:
            rows_by_level[MISSING] = rows_by_level.get(MISSING, 0.0) + gaps
            gaps = 0.0
        shares = shares_of(np.array([*rows_by_level.values(), gaps]))
        levels = len(rows_by_level)
        gap_entries = levels * gaps / inputs.table.class_counts.sum() * len(inputs.table)
        is_costly = levels > MOST_LEVELS_TO_AVERAGE or gap_entries > MOST_GAP_ENTRIES
        return cls(
            column=column.name,
            levels=list(rows_by_level),
            shares=shares[:-1],
            pooled=None if is_rare.any() else [],
            regression=None,
            averaged_levels=COMMONEST_LEVELS if is_costly and levels > COMMONEST_LEVELS else None,
        )

    def _outputs(self, sample: RegressionSample) -> Outputs:
        """The regression estimates the indicators of the commonest levels."""
        commonest = self._commonest(MOST_LEVELS)
        indicators = (commonest[:, None] == self.level_codes(sample.columns)).astype(float)
        levels = [self.levels[position] for position in commonest]
        return Outputs(self.column, levels, indicators, TrainingRange(low=0.0, high=1.0))

    def _commonest(self, count: int | None) -> Ints:
        """Return the positions of this many of the commonest levels, in the levels' order."""
        return np.sort(np.argsort(-np.array(self.shares), kind="stable")[:count])

    @cached_property
    def _position_of(self) -> dict[str, int]:
        return {level: position for position, level in enumerate(self.levels)}

    @cached_property
    def average_level(self) -> tuple[Ints, Floats]:
        """These are the positions of the levels that make up the average, and their shares.

        If OTHER is among them, it also stands for the levels that are left out.
        """
        positions = self._commonest(self.averaged_levels)
        shares = np.array(self.shares)[positions]
        if len(positions) < len(self.levels) and OTHER in self._position_of:
            shares[positions == self._position_of[OTHER]] += sum(self.shares) - shares.sum()
        return positions, shares / sum(shares.tolist())

    @cached_property
    def estimated_levels(self) -> list[int]:
        """These are the positions of the levels whose chances the regression estimates."""
        outputs = self.regression.outputs if self.regression else []
        return [self._position_of[level] for level in outputs]

    @cached_property
    def fixed_chances(self) -> Floats:
        """A gap has these chances of the levels of `average_level`, besides the estimated ones."""
        positions, average = self.average_level
        chances = np.where(np.isin(positions, self.estimated_levels), 0.0, average)
        other = self._position_of.get(OTHER)
        # OTHER keeps the share of the levels that it stands for in the average.
        if len(positions) < len(self.levels) and other in self.estimated_levels:
            pooled_share = self.shares[other] / sum(self.shares)
            chances[positions == other] = average[positions == other] - pooled_share
        return chances

    @property
    def terms(self) -> list[Term]:
        columns = (self.column,)
        return [Term(f"{self.column}={level}", columns, "indicator") for level in self.levels[1:]]

    def size(self) -> tuple[int, int]:
        terms = len(self.levels) - 1
        return terms, min(terms, 1)

    def transform(self, columns: Columns) -> Matrix:
        """Return the indicators. The reference level has no term, so level k is column k - 1."""
        codes = self.level_codes(columns)
        if not columns.is_sparse:
            return self._dense_indicators(codes, columns)
        X = self._sparse_indicators(codes)
        guessed_rows = np.flatnonzero(codes == len(self.levels))
        if len(guessed_rows) == 0:
            return X
        terms, chances = self._guesses(columns, guessed_rows)
        rows = guessed_rows.astype(np.int32).repeat(len(terms))
        places = rows, np.tile(terms.astype(np.int32), len(guessed_rows))
        return X + sparse.csr_array((chances.ravel(), places), shape=X.shape)

    def _dense_indicators(self, codes: Ints, columns: Columns) -> Floats:
        indicators = np.zeros((len(codes), len(self.levels) - 1))
        rows = self._has_term(codes).nonzero()[0]
        indicators[rows, codes[rows] - 1] = 1.0
        guessed_rows = (codes == len(self.levels)).nonzero()[0]
        if len(guessed_rows) > 0:
            terms, chances = self._guesses(columns, guessed_rows)
            indicators[guessed_rows[:, None], terms] = chances
        return indicators

    def _sparse_indicators(self, codes: Ints) -> sparse.csr_array:
        """Return a one for each row in a level that has a term. The other rows are empty."""
        has_term = self._has_term(codes)
        row_starts = np.zeros(len(codes) + 1, np.int32)
        np.cumsum(has_term, dtype=np.int32, out=row_starts[1:])
        terms = codes.compress(has_term)
        terms -= 1
        shape = len(codes), len(self.levels) - 1
        return sparse.csr_array((np.ones(len(terms)), terms, row_starts), shape=shape)

    def _has_term(self, codes: Ints) -> Mask:
        return (codes > 0) & (codes < len(self.levels))

    def _guesses(self, columns: Columns, rows: Ints) -> tuple[Ints, Floats]:
        """Return the terms in which rows of no level have a share, and each row's shares."""
        positions, _ = self.average_level
        has_term = positions > 0
        return positions[has_term] - 1, self._chances(columns, rows)[:, has_term]

    def _chances(self, columns: Columns, rows: Ints) -> Floats:
        """A row in no level gets the training shares: the average level, not the reference.

        A gap gets each level's chance instead, if there is a regression to estimate it.
        """
        positions, average = self.average_level
        chances = np.tile(average, (len(rows), 1))
        is_gap = columns.category(self.column).codes[rows] < 0
        if self.regression and is_gap.any():
            estimated = positions.searchsorted(self.estimated_levels)
            of_gaps = np.tile(self.fixed_chances, (int(is_gap.sum()), 1))
            of_gaps[:, estimated] += self.regression.estimate(columns, rows[is_gap])
            of_gaps[~of_gaps.any(axis=1)] = average  # an absurd cell can rule out every level
            chances[is_gap] = of_gaps / of_gaps.sum(axis=1, keepdims=True)
        return chances

    def known_levels(self) -> list[str]:
        return self.levels

    def level_codes(self, columns: Columns) -> Ints:
        """Return each row's position in `levels`, or the number of levels if it is in none."""
        values, codes = columns.labels(self.column)
        no_level = len(self.levels)
        other = self._position_of.get(OTHER, no_level)
        position_of = self._position_of
        if self.pooled:
            position_of = position_of | dict.fromkeys(self.pooled, other)
        unknown = other if self.pooled is None else no_level
        positions = [position_of.get(value, unknown) for value in values]
        # pandas gives a gap the code -1, which picks MISSING from the end of this list.
        positions.append(position_of.get(MISSING, no_level))
        return np.array(positions, np.int32).take(codes)

    def flags(self, columns: Columns) -> Iterator[Flag]:
        values, codes = columns.labels(self.column)
        if self.levels[0] != MISSING:  # A box that is not ticked is no gap.
            yield Flag(self.gap_flag, self.column, codes < 0)
        pooled = set(self.pooled or [])
        is_unknown = [value not in self._position_of and value not in pooled for value in values]
        rows = np.array([*is_unknown, False])[codes]  # A gap picks the last.
        problem = "rare or unseen level" if self.pooled is None else "unseen level"
        yield Flag(problem, self.column, rows, np.array(values, object)[codes[rows]])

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
