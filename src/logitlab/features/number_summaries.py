"""The steps learn a few order statistics of each numeric column, which one sort gives."""

from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from logitlab.features.quantiles import known_values, median
from logitlab.io.threads import map_in_threads
from logitlab.table.table import Table

# Short columns are sorted together, up to this many cells, since each call to NumPy has a cost.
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
    by_group = map_in_threads(partial(_summarise_group, table), groups)
    return dict(zip(names, chain.from_iterable(by_group), strict=True))


def _summarise_group(table: Table, names: list[str]) -> list[NumberSummary]:
    ordered = np.array([table.numbers[name] for name in names])  # (columns, rows)
    ordered.sort(axis=1)  # The gaps go to the end.
    gaps = np.isnan(ordered).sum(axis=1)
    ordered[gaps == len(table), 0] = 0.0
    known = np.maximum(len(table) - gaps, 1)
    columns = np.arange(len(names))
    if (table.weight == 1).all():
        below = ordered[columns, (known - 1) // 2]
        above = ordered[columns, known // 2]
        medians = (below + 0.5 * (above - below)).tolist()
    else:
        medians = [median(*known_values(table, name)) for name in names]
    lows = ordered[:, 0].tolist()
    highs = ordered[columns, known - 1].tolist()
    return list(map(NumberSummary, lows, medians, highs, (gaps > 0).tolist()))
