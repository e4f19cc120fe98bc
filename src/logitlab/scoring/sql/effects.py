"""A query places each row on the axes of an effect, and then looks the effect up.

The terms are never made. On a curve, a row also gets its share of the rise to the next knot.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logitlab.arrays import Floats
from logitlab.features.steps.effect import LevelAxis, NumberAxis
from logitlab.scoring.sql.categories import CodedCategory
from logitlab.scoring.sql.formula import Formula, Operand, case, lookup, total
from logitlab.scoring.sql.query import Query


class Place(NamedTuple):
    """A row lies at a position, or on a curve a share of the way from it to the next."""

    width: int
    position: Formula
    share: Formula | None = None


def place_of_level(query: Query, axis: LevelAxis, category: CodedCategory) -> Place:
    positions = axis.place(category.examples).positions.ravel()
    return Place(axis.width, query.let("position", category.look_up(positions)))


def place_of_number(query: Query, axis: NumberAxis, value: Formula) -> Place:
    """Follow `NumberAxis.place`. The value is NULL in a gap."""
    branches: list[tuple[Formula, Operand]] = [(value.is_null(), axis.width - 1)]
    branches += [(value.equals(code), at) for at, code in enumerate(axis.special, axis.amounts)]
    if axis.is_stepped:
        branches += [(value < edge, at) for at, edge in enumerate(axis.knots)]
        return Place(axis.width, query.let("bin", case(*branches, otherwise=axis.amounts - 1)))
    branches.append((value < axis.knots[0], 0))
    for at, (low, high) in enumerate(pairwise(axis.knots)):
        branches.append((value < high, (value - low) / (high - low) + at))
    along = query.let("along", case(*branches, otherwise=axis.amounts - 1).cast("DOUBLE"))
    position = query.let("position", along.floor())
    return Place(axis.width, position, along - position)


def effect_at(query: Query, places: Sequence[Place], coefficients: Floats) -> Formula:
    """Sum an effect's terms times their coefficients."""
    cell = places[0].position
    for place in places[1:]:
        cell = query.let("cell", cell * place.width + place.position)

    def interpolated(table: Floats, axis: int) -> Formula:
        """Look a table up, and move along this axis and those after it."""
        if axis == len(places):
            return lookup(cell, table.ravel())
        at_position = interpolated(table, axis + 1)
        share = places[axis].share
        if share is None:
            return at_position
        rises = np.diff(table, axis=axis, append=table.take([-1], axis))
        return total([at_position, share * interpolated(rises, axis + 1)])

    return interpolated(coefficients.reshape([place.width for place in places]), 0)
