"""A column in `features.splines` gets further terms, which let its effect bend.

A restricted cubic spline is a smooth curve that is straight beyond its outer knots. The knots and
the basis are those of Harrell, Regression Modeling Strategies, section 2.4.
"""

from collections.abc import Iterator
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from pydantic import model_validator

from logitlab.arrays import Floats
from logitlab.features.quantiles import known_values, quantiles
from logitlab.features.step import NUMERIC_KINDS, Columns, ColumnStep, StepInputs, Term
from logitlab.features.stored import is_increasing, require

FEWEST_KNOTS = 3  # with fewer, the curve is a straight line
# This is the quantile at which the first knot lies, for each number of knots.
_FIRST_QUANTILE = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05, 7: 0.025}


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


class Arithmetic(Protocol):
    """A spline needs only these operations of its values."""

    def __add__(self, other: Any, /) -> Any: ...
    def __sub__(self, other: Any, /) -> Any: ...
    def __mul__(self, other: Any, /) -> Any: ...
    def __truediv__(self, other: Any, /) -> Any: ...
    def clip(self, low: float, high: float | None, /) -> Any: ...


Values = TypeVar("Values", bound=Arithmetic)


def spline_knots(values: Floats, weight: Floats, count: int) -> list[float]:
    """Place `count` knots at evenly spaced quantiles. Too few values give fewer knots, or none."""
    first = _FIRST_QUANTILE[count]
    levels = np.linspace(first, 1 - first, count)
    knots = np.unique(quantiles(values, weight, levels))
    if len(knots) < count:
        # Heavy ties have put several knots on one value, so count each value only once.
        knots = np.unique(np.quantile(np.unique(values), levels, method="nearest"))
    if len(knots) < FEWEST_KNOTS:
        return []
    return knots.tolist()


def spline_basis(x: Floats, knots: list[float]) -> Floats:
    """Return the terms that go beside x itself, shaped (rows, knots - 2), in the units of x."""
    return np.array(spline_terms(x, knots)).T


def spline_terms(x: Values, knots: list[float]) -> list[Values]:
    """Return the same terms one by one. `x` may be an array, or a formula for a database."""
    *early_knots, before_last, last = knots
    beyond_last = (x - last).clip(0.0, None)

    def cube(knot: float) -> Values:
        """Return (x - knot)³ from the knot on, continued as a line beyond the last knot.

        Out there the curved parts of the cubes would cancel, at a great cost in precision.
        """
        distance = x.clip(knot, last) - knot
        return distance * distance * (distance + beyond_last * 3)

    tail = cube(before_last) / (last - before_last)
    width = last - knots[0]
    return [(cube(knot) - tail * (last - knot)) / (width * width) for knot in early_knots]


STEP = Spline
