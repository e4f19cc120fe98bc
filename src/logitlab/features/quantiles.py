"""Find quantiles of rows that may each stand for several observations."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from logitlab.arrays import Floats
from logitlab.data.formats.threads import map_in_threads
from logitlab.data.table import Table

# Short columns are read together, up to this many cells, since each call to NumPy has a cost.
CELLS_AT_ONCE = 400_000


def known_values(table: Table, column: str) -> tuple[Floats, Floats]:
    """Return a numeric column's values without its gaps and special codes, and their weights.

    In a fold a column may be wholly blank. It then counts as one zero, which makes it constant.
    """
    values = table.amounts(column)
    is_gap = np.isnan(values)
    gaps = np.count_nonzero(is_gap)
    if gaps == len(values):
        return np.zeros(1), np.ones(1)
    if gaps > 0:
        is_known = ~is_gap
        return values[is_known], table.weight[is_known]
    return values, table.weight


def is_flag(table: Table, column: str) -> bool:
    """Tell whether a numeric column holds only 0 and 1, apart from its gaps."""
    values, _ = known_values(table, column)
    return bool(((values == 0) | (values == 1)).all())


def median(values: Floats, weight: Floats) -> float:
    """Return the median of the data, with each value repeated by its weight."""
    return float(quantiles(values, weight, np.array([0.5]))[0])


def quantiles(values: Floats, weight: Floats, levels: Floats) -> Floats:
    """Return R's default quantiles of the data, with each value repeated by its weight.

    `values` is one column, or several as (columns, rows). The last axis becomes the levels.
    """
    if (weight == 1).all():
        ordered = np.sort(values)  # much quicker than the argsort that weights need
        positions = levels * (len(weight) - 1)
        neighbours = _neighbours(positions).astype(int)
    elif values.ndim > 1:
        return np.array([quantiles(column, weight, levels) for column in values])
    else:
        order = np.argsort(values)
        ordered = values[order]
        # Weights below 1 are scaled up, so that every value counts at least once.
        last_repeats = (weight[order] / min(1.0, weight.min())).cumsum()
        positions = levels * (last_repeats[-1] - 1)
        neighbours = last_repeats.searchsorted(_neighbours(positions), side="right")
    below, above = (ordered[..., side] for side in np.minimum(neighbours, len(weight) - 1))
    return below + (positions - np.floor(positions)) * (above - below)


def _neighbours(positions: Floats) -> Floats:
    """Return the whole positions just below and just above each position."""
    return np.array([np.floor(positions), np.ceil(positions)])


def in_batches(table: Table, names: list[str]) -> Iterator[tuple[list[str], Floats]]:
    """Yield the names of some columns and their `amounts`, as (columns, rows), in any order.

    The columns of a batch are known in the same rows, since one that has a gap comes alone.
    """
    for group in _groups(table, names):
        values = _amounts(table, group)
        has_gaps = np.isnan(values).any(axis=1)
        if not has_gaps.any():
            yield group, values
            continue
        for i in np.flatnonzero(has_gaps):
            yield [group[i]], values[i : i + 1]
        if not has_gaps.all():
            yield [group[i] for i in np.flatnonzero(~has_gaps)], values[~has_gaps]


def _groups(table: Table, names: list[str]) -> list[list[str]]:
    at_once = max(1, CELLS_AT_ONCE // len(table))
    return [names[start : start + at_once] for start in range(0, len(names), at_once)]


def _amounts(table: Table, names: list[str]) -> Floats:
    """Copy these columns into one array, (columns, rows)."""
    return np.array([table.amounts(name) for name in names])


class NumberSummary(NamedTuple):
    """A wholly blank column counts as one zero, as it does in `known_values`."""

    low: float
    median: float
    high: float
    has_gaps: bool


def summarise_numbers(table: Table, names: list[str]) -> dict[str, NumberSummary]:
    """Return the summary of each of these columns."""
    is_weighted = bool((table.weight != 1).any())
    by_group = map_in_threads(partial(_summarise_group, table, is_weighted), _groups(table, names))
    return dict(zip(names, chain.from_iterable(by_group), strict=True))


def _summarise_group(table: Table, is_weighted: bool, names: list[str]) -> list[NumberSummary]:
    values = _amounts(table, names)
    gaps = np.isnan(values).sum(axis=1, dtype=np.int32)
    values[gaps == len(table), 0] = 0.0
    lows = np.fmin.reduce(values, axis=1).tolist()
    highs = np.fmax.reduce(values, axis=1).tolist()
    medians = np.empty(len(names))
    if is_weighted:
        medians[:] = [median(*known_values(table, name)) for name in names]
    else:
        known = np.maximum(len(table) - gaps, 1)  # NumPy takes a gap for the highest.
        for count in np.unique(known):
            alike = known == count
            medians[alike] = _medians_of_lowest(values if alike.all() else values[alike], count)
    has_gaps = [
        bool(np.isnan(table.numbers[name]).any() if name in table.special else count)
        for name, count in zip(names, gaps.tolist(), strict=True)
    ]
    return list(map(NumberSummary, lows, medians.tolist(), highs, has_gaps))


def _medians_of_lowest(values: Floats, count: int) -> Floats:
    """Return the median of each column's lowest `count` values, and leave them in another order."""
    middle = count // 2
    values.partition(middle)  # This finds one value's place without sorting the others.
    above = values[:, middle]
    if count % 2 == 1:
        return above
    below = values[:, :middle].max(axis=1)
    return below + 0.5 * (above - below)
