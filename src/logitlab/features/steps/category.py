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
from logitlab.features.step import ColumnStep, StepInputs, StepsByColumn
from logitlab.features.stored import SHARE_TOLERANCE, Share, are_distinct, require, shares_of
from logitlab.features.terms import Term
from logitlab.table.read_log import Notice
from logitlab.table.schema import Column
from logitlab.table.table import Table

OTHER = "(other)"  # the level of the values that are too rare to have their own
MISSING = "(missing)"  # the level of the gaps, if there are enough of them


class Category(ColumnStep):
    """The levels of one column, and each level's share of the training rows."""

    order = 20
    column_kinds = ("category",)

    kind: str = "category"
    levels: list[str]  # the reference first
    shares: list[Share]  # gaps that are too few to be a level make up the rest
    # These are the values that make up OTHER. None stands for every value that is not a level,
    # so that the model holds no rare value, which might name a person.
    pooled: list[str] | None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        require(are_distinct([*self.levels, *(self.pooled or [])]), "a level is listed twice")
        require(len(self.shares) == len(self.levels), "each level needs one share")
        require(0 < sum(self.shares) <= 1 + SHARE_TOLERANCE, "the shares have an impossible sum")
        require(self.pooled == [] or OTHER in self.levels, f"pooled values need a level {OTHER}")
        return self

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        for column in inputs.columns(cls.column_kinds):
            counts, gaps = inputs.table.level_counts(column.name)
            yield cls._from_counts(column, counts, gaps, inputs.settings.min_level_rows)

    @classmethod
    def _from_counts(cls, column: Column, counts: pd.Series, gaps: float, fewest: int) -> Self:
        """Pool every value with fewer than `fewest` rows, unless it is the chosen reference."""
        counts = counts[counts > 0]
        is_rare = (counts < fewest) & (counts.index != column.reference)
        reference_first = sorted(counts.index[~is_rare], key=lambda name: name != column.reference)
        rows_by_level = counts[reference_first].to_dict()
        if is_rare.any():
            rows_by_level[OTHER] = rows_by_level.get(OTHER, 0.0) + counts[is_rare].sum()
        if gaps >= fewest or not rows_by_level:
            rows_by_level[MISSING] = rows_by_level.get(MISSING, 0.0) + gaps
            gaps = 0.0
        shares = shares_of(np.array([*rows_by_level.values(), gaps]))
        return cls(
            column=column.name,
            levels=list(rows_by_level),
            shares=shares[:-1],
            pooled=None if is_rare.any() else [],
        )

    @property
    def terms(self) -> list[Term]:
        names = [f"{self.column}={level}" for level in self.levels[1:]]
        return [Term(name, (self.column,), "indicator") for name in names]

    def transform(self, columns: Columns) -> Floats:
        """A row in no level gets the training shares: the average level, not the reference."""
        codes = self.level_codes(columns)
        indicators = (codes[:, None] == np.arange(1, len(self.levels))).astype(float)
        average = np.array(self.shares) / sum(self.shares)
        indicators[codes == len(self.levels)] = average[1:]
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
        in_schema = set(columns[self.column].levels)
        only_in_step = set(self.levels) - in_schema - {OTHER, MISSING}
        only_in_schema = in_schema - {*self.levels, *(self.pooled or [])}
        if only_in_step and only_in_schema:
            raise ValueError(f'column "{self.column}" has no level {quoted(sorted(only_in_step))}')


STEP = Category
