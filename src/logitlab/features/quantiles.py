"""These functions find quantiles of rows that may each stand for several observations."""

import numpy as np

from logitlab.arrays import Floats
from logitlab.data.table import Table


def known_values(table: Table, column: str) -> tuple[Floats, Floats]:
    """Return a numeric column's values without its gaps, and their weights.

    In a fold a column may be wholly blank. It then counts as one zero, which makes it constant.
    """
    values = table.numbers[column]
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
    """Return R's default quantiles of the data, with each value repeated by its weight."""
    if (weight == 1).all():
        ordered = np.sort(values)  # much quicker than the argsort that weights need
        positions = levels * (len(values) - 1)
        neighbours = _neighbours(positions).astype(int)
    else:
        order = np.argsort(values)
        ordered = values[order]
        # Weights below 1 are scaled up, so that every value counts at least once.
        last_repeats = (weight[order] / min(1.0, weight.min())).cumsum()
        positions = levels * (last_repeats[-1] - 1)
        neighbours = last_repeats.searchsorted(_neighbours(positions), side="right")
    below, above = ordered[np.minimum(neighbours, len(values) - 1)]
    return below + (positions - np.floor(positions)) * (above - below)


def _neighbours(positions: Floats) -> Floats:
    """Return the whole positions just below and just above each position."""
    return np.array([np.floor(positions), np.ceil(positions)])
