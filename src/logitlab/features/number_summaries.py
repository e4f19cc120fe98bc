"""The steps learn a few order statistics of each numeric column, which are found once."""

from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from logitlab.arrays import Floats
from logitlab.data.formats.threads import map_in_threads
from logitlab.data.table import Table
from logitlab.features.quantiles import known_values, median

# Short columns are read together, up to this many cells, since each call to NumPy has a cost.
CELLS_AT_ONCE = 400_000


class NumberSummary(NamedTuple):
    """A wholly blank column counts as one zero, as it does in `known_values`."""

    low: float
    median: float
    high: float
    has_gaps: bool


def summarise_numbers(table: Table, names: list[str]) -> dict[str, NumberSummary]:
    """Return the summary of each of these columns."""
    at_once = max(1, CELLS_AT_ONCE // len(table))
    groups = [names[start : start + at_once] for start in range(0, len(names), at_once)]
    is_weighted = bool((table.weight != 1).any())
    by_group = map_in_threads(partial(_summarise_group, table, is_weighted), groups)
    return dict(zip(names, chain.from_iterable(by_group), strict=True))


def _summarise_group(table: Table, is_weighted: bool, names: list[str]) -> list[NumberSummary]:
    values = np.array([table.numbers[name] for name in names])  # (columns, rows)
    gaps = np.array([np.count_nonzero(of_column) for of_column in np.isnan(values)])
    values[gaps == len(table), 0] = 0.0
    lows = np.fmin.reduce(values, axis=1).tolist()
    highs = np.fmax.reduce(values, axis=1).tolist()
    if is_weighted:
        medians = [median(*known_values(table, name)) for name in names]
    else:
        known = np.maximum(len(table) - gaps, 1).tolist()  # NumPy takes a gap for the highest.
        medians = list(map(_median_of_lowest, values, known))
    return list(map(NumberSummary, lows, medians, highs, (gaps > 0).tolist()))


def _median_of_lowest(values: Floats, count: int) -> float:
    """Return the median of the lowest `count` values. The values are left in another order."""
    middle = count // 2
    values.partition(middle)  # This finds one value's place without sorting the others.
    above = float(values[middle])
    if count % 2 == 1:
        return above
    below = float(values[:middle].max())
    return below + 0.5 * (above - below)
