"""A column in `features.splines` gets further terms, which let its effect bend."""

from collections.abc import Iterator
from typing import Self

from pydantic import model_validator

from logitlab.arrays import Floats
from logitlab.features.columns import Columns
from logitlab.features.quantiles import known_values
from logitlab.features.splines import FEWEST_KNOTS, spline_basis, spline_knots
from logitlab.features.step import NUMERIC_KINDS, ColumnStep, StepInputs
from logitlab.features.stored import is_increasing, require
from logitlab.features.terms import Term


class Spline(ColumnStep):
    """The non-linear terms of a restricted cubic spline, named age', age'' and so on."""

    order = 30
    column_kinds = NUMERIC_KINDS
    follows = ("number",)

    kind: str = "spline"
    knots: list[float]

    @model_validator(mode="after")
    def _has_valid_knots(self) -> Self:
        require(len(self.knots) >= FEWEST_KNOTS, f"a spline needs {FEWEST_KNOTS} knots or more")
        require(is_increasing(self.knots), "the knots do not increase")
        return self

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        names = [
            inputs.column_named(name, cls.column_kinds, "features.splines").name
            for name in inputs.settings.splines
            if not inputs.is_excluded(name)
        ]
        for name in dict.fromkeys(names):
            values, weight = known_values(inputs.table, name)
            knots = spline_knots(values, weight, inputs.settings.knots)
            if knots:
                yield cls(column=name, knots=knots)

    @property
    def terms(self) -> list[Term]:
        names = [self.column + "'" * primes for primes in range(1, len(self.knots) - 1)]
        return [Term(name, (self.column,), "spline") for name in names]

    def transform(self, columns: Columns) -> Floats:
        return spline_basis(columns.numbers(self.column), self.knots)

    def known_knots(self) -> list[float]:
        return self.knots


STEP = Spline
