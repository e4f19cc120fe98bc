"""An effect gives each position on a column, or on a pair of columns, a term of its own.

A position is a knot of a curve, a bin, a group of levels, a special code or the gaps. So a
coefficient is simply the effect at its position, in log-odds.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise, product
from math import prod
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator
from scipy import sparse

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.data.dates import date_text
from logitlab.data.labels import MISSING, OTHER
from logitlab.data.schema import Column
from logitlab.features.flags import BLANK, Flag, TrainingRange
from logitlab.features.step import NUMERIC_KINDS, Columns, Step, StepInputs, StepsByColumn, Term
from logitlab.features.stored import Stored, are_distinct, is_increasing, require


class Placing(NamedTuple):
    """Each row lies on a few positions, with shares that add up to 1. Both are (few, rows)."""

    positions: Ints
    shares: Floats

    @classmethod
    def on(cls, positions: Ints) -> "Placing":
        return cls(positions[None], np.ones((1, len(positions))))

    def matrix(self, width: int) -> sparse.csr_array:
        return matrix_of(self.positions.T, self.shares.T, width)


def matrix_of(positions: Ints, shares: Floats, width: int) -> sparse.csr_array:
    """Make a CSR array in the memory of these two arrays, which are shaped (rows, few)."""
    row_starts = np.arange(0, positions.size + 1, positions.shape[1])
    row_starts = row_starts.astype(sparse.get_index_dtype(maxval=positions.size))
    X = sparse.csr_array((shares.ravel(), positions.ravel(), row_starts), (len(positions), width))
    X.eliminate_zeros()
    return X


class NumberAxis(Stored):
    """The positions of a number are its knots or bins, then its special codes, then its gaps.

    A curve is straight between two knots, and level beyond the outer ones. With `is_stepped`, the
    knots are instead the edges of bins, and a bin is low <= x < high.
    """

    kind: Literal["number", "date"]
    column: str
    knots: list[float]
    is_stepped: bool
    special: list[float]
    range: TrainingRange

    @model_validator(mode="after")
    def _has_valid_knots(self) -> Self:
        require(self.is_stepped or bool(self.knots), "a curve needs a knot")
        require(is_increasing(self.knots), "the knots do not increase")
        return self

    @property
    def amounts(self) -> int:
        """This many of the positions, the first ones, stand for amounts."""
        return len(self.knots) + self.is_stepped

    @property
    def width(self) -> int:
        return self.amounts + len(self.special) + 1

    @cached_property
    def labels(self) -> list[str]:
        amounts = [self.written(knot) for knot in self.knots]
        if self.is_stepped:
            amounts = [f"[{low}, {high})" for low, high in pairwise(["-inf", *amounts, "inf"])]
        return [*amounts, *map(self.written, self.special), MISSING]

    def written(self, value: float) -> str:
        return date_text(value) if self.kind == "date" else f"{value:.15g}"

    def place(self, columns: Columns) -> Placing:
        values = columns.original_numbers(self.column)
        along: np.ndarray
        if self.is_stepped:
            along = np.searchsorted(self.knots, values, side="right")
        else:
            along = np.interp(values, self.knots, np.arange(len(self.knots)))
        for position, code in enumerate(self.special, self.amounts):
            along[values == code] = position
        along[np.isnan(values)] = self.width - 1
        lower = along.astype(np.int32)
        if self.is_stepped:
            return Placing.on(lower)
        beyond = along - lower
        higher = np.minimum(lower + 1, self.width - 1)
        return Placing(np.array([lower, higher]), np.array([1 - beyond, beyond]))


class LevelAxis(Stored):
    """The positions of a category are groups of levels, among which are MISSING and OTHER.

    A value that is in no group counts as OTHER.
    """

    kind: Literal["category"]
    column: str
    groups: list[list[str]]

    @model_validator(mode="after")
    def _has_valid_groups(self) -> Self:
        levels = [level for group in self.groups for level in group]
        require(are_distinct(levels) and all(self.groups), "each level needs one group")
        require({MISSING, OTHER} <= set(levels), f"{MISSING} and {OTHER} each need a group")
        return self

    @property
    def width(self) -> int:
        return len(self.groups)

    @cached_property
    def labels(self) -> list[str]:
        """Where levels are joined, one that holds a comma or a quote is quoted as in CSV."""
        if all(len(group) == 1 for group in self.groups):
            return [level for (level,) in self.groups]
        return [", ".join(map(_quoted_if_needed, group)) for group in self.groups]

    @cached_property
    def position_of(self) -> dict[str, int]:
        return {level: position for position, group in enumerate(self.groups) for level in group}

    def place(self, columns: Columns) -> Placing:
        values, codes = columns.labels(self.column)
        other = self.position_of[OTHER]
        # pandas gives a gap the code -1, which picks MISSING from the end of this list.
        positions = [self.position_of.get(value, other) for value in [*values, MISSING]]
        return Placing.on(np.array(positions, np.int32).take(codes))


def _quoted_if_needed(level: str) -> str:
    return '"' + level.replace('"', '""') + '"' if "," in level or '"' in level else level


Axis = NumberAxis | LevelAxis


class Effect(Step):
    """A pair has a term for each position of its first axis with each of its second."""

    order = 40
    column_kinds = (*NUMERIC_KINDS, "pixel", "category")

    kind: str = "effect"
    axes: Annotated[
        list[Annotated[Axis, Field(discriminator="kind")]], Field(min_length=1, max_length=2)
    ]

    @classmethod
    def fit(cls, inputs: StepInputs) -> list[Self]:
        """Effects depend on the outcome, so `analysis/fitting/additive.py` learns them."""
        return []

    @property
    def column_names(self) -> Sequence[str]:
        return [axis.column for axis in self.axes]

    @property
    def width(self) -> int:
        return prod(axis.width for axis in self.axes)

    @property
    def terms(self) -> list[Term]:
        columns = tuple(self.column_names)
        by_axis = [[f"{axis.column}={label}" for label in axis.labels] for axis in self.axes]
        return [Term(":".join(names), columns, "effect") for names in product(*by_axis)]

    def size(self) -> tuple[int, int]:
        curves = sum(isinstance(axis, NumberAxis) and not axis.is_stepped for axis in self.axes)
        return self.width, 2**curves

    def placing(self, columns: Columns) -> Placing:
        """Place the rows among the terms."""
        positions, shares = self.axes[0].place(columns)
        for axis in self.axes[1:]:
            other = axis.place(columns)
            positions = np.concatenate(positions[:, None] * axis.width + other.positions)
            shares = np.concatenate(shares[:, None] * other.shares)
        return Placing(positions, shares)

    def transform(self, columns: Columns) -> Matrix:
        placing = self.placing(columns)
        if columns.is_sparse:
            return placing.matrix(self.width)
        X = np.zeros((len(columns), self.width))
        np.add.at(X, (np.arange(len(columns)), placing.positions), placing.shares)
        return X

    def flags(self, columns: Columns) -> Iterator[Flag]:
        axis, *others = self.axes
        if isinstance(axis, NumberAxis) and not others:
            values = columns.original_numbers(axis.column)
            yield Flag(BLANK, axis.column, np.isnan(values))
            yield axis.range.flag(
                axis.column, np.where(np.isin(values, axis.special), np.nan, values)
            )

    def place(self, positions: Mapping[str, int]) -> tuple[int, int]:
        is_pair = len(self.axes) == 2
        return len(positions) if is_pair else positions[self.axes[0].column], self.order

    def check(self, columns: Mapping[str, Column], earlier: StepsByColumn) -> None:
        super().check(columns, earlier)
        for axis in self.axes:
            is_suited = axis.kind == columns[axis.column].kind.replace("pixel", "number")
            require(is_suited, f'the axis of "{axis.column}" does not suit its kind')


STEP = Effect
