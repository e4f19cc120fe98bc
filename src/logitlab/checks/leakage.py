"""No single column gives the answer away, by its value or by being missing."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints
from logitlab.checks.finding import Finding
from logitlab.checks.study import Study
from logitlab.features.splines import quantiles
from logitlab.table.table import Table

NEARLY_ALL = 0.98  # of every class
MOST_ROWS = 20_000  # of each class


def check(study: Study) -> Iterator[Finding]:
    table, found = _thinned(study.table), False
    examined = [c.name for c in table.schema.columns if c.kind not in ("text", "pixel")]
    for name in examined:
        if how := _how_it_leaks(table.features[name], table):
            found = True
            yield Finding(
                "error",
                f'Column "{name}" gives "{table.schema.target}" away: {how} tells the class of at '
                f"least {NEARLY_ALL:.0%} of the rows of every class.",
                f"If it is not known before the outcome, set {study.excluding([name])}. "
                f"If it is, set {study.accepting('leakage')}.",
                [name],
            )
    if not found:
        skipped = len(examined) < len(table.schema.columns)
        aside = " This check does not apply to words and pixels." if skipped else ""
        yield Finding("ok", f"No single column gives the answer away.{aside}")


def _thinned(table: Table) -> Table:
    stride = np.maximum(np.bincount(table.y) // MOST_ROWS, 1)[table.y]
    return table.weighted(
        table.weight * (table.rows.groupby("y").cumcount().to_numpy() % stride == 0)
    )


def _how_it_leaks(values: pd.Series, table: Table) -> str:
    if _levels_tell(values.isna().to_numpy(int), table):
        return "whether it is missing"
    if _levels_tell(pd.factorize(values, use_na_sentinel=False)[0], table):
        return "its value"
    is_number = values.dtype.kind == "f"
    return "its value" if is_number and _ranges_tell(values.to_numpy(), table) else ""


def _levels_tell(level: Ints, table: Table) -> bool:
    """Each row is predicted from the other rows of its level, so a level of one tells nothing."""
    classes, totals = len(table.class_weights), table.class_weights
    if level.max() >= min(len(level) / 2, 1000) and table.weight.max() < 2:
        return False
    counts = np.bincount(level * classes + table.y, table.weight, (level.max() + 1) * classes)
    counts = counts.reshape(-1, classes)
    # With copies left in, a level could vouch for itself.
    others = counts - max(1.0, table.design_effect)
    rivals = np.array([np.delete(counts / totals, k, axis=1).max(axis=1) for k in range(classes)])
    right = (counts * (others / totals > rivals.T + 1e-12)).sum(axis=0)
    wrong = totals.sum() - right.sum()
    return bool((right >= NEARLY_ALL * totals).all() and wrong <= 0.25 * totals.min())


def _ranges_tell(values: Floats, table: Table) -> bool:
    ranges = []
    for k, total in enumerate(table.class_weights):
        own = (table.y == k) & ~np.isnan(values)
        if table.weight[own].sum() < total / 2:
            return False
        # Two percent of a common class could swamp a rare one.
        tail = min(1 - NEARLY_ALL, 0.25 * table.class_weights.min() / total)
        tail = np.floor(tail * total) / max(total - 1, 1)
        ranges.append(tuple(quantiles(values[own], table.weight[own], np.array([tail, 1 - tail]))))
    return all(lower[1] < upper[0] for lower, upper in pairwise(sorted(ranges)))
