"""A column in `features.missing_indicators` gets a term that is 1 in its gaps, and 0 elsewhere."""

from collections.abc import Iterator
from typing import Self

from logitlab.arrays import Floats
from logitlab.data.labels import MISSING
from logitlab.features.step import NUMERIC_KINDS, Columns, ColumnStep, StepInputs, Term


class MissingIndicator(ColumnStep):
    """The term gives the rows with a gap a risk of their own, whatever value fills the gap.

    If the training rows have no gap, the term is constant, and the design leaves it out.
    """

    order = 35
    column_kinds = NUMERIC_KINDS
    follows = ("number",)

    kind: str = "missing_indicator"

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        # A category may be named too. It needs no step, since its gaps then become a level.
        with_gap_term = inputs.columns_with_gap_term()
        for column in inputs.columns(cls.column_kinds):
            if column.name in with_gap_term:
                yield cls(column=column.name)

    @property
    def terms(self) -> list[Term]:
        return [Term(f"{self.column}={MISSING}", (self.column,), "indicator")]

    def transform(self, columns: Columns) -> Floats:
        return columns.original[self.column].isna().to_numpy(float)[:, None]


STEP = MissingIndicator
