"""Check that no single column gives the answer away, by its value or by being missing."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints
from logitlab.checks.finding import Finding
from logitlab.checks.study import Study
from logitlab.features.quantiles import quantiles
from logitlab.table.table import Table

# A column leaks if it tells the class of this share of every class. The share is below 1 because
# even a copy of the outcome has a few slips in it.
NEARLY_ALL = 0.98

# Two percent of a common class can outnumber a rare one. So the rows that a leak gets wrong must
# also be no more than this share of the rarest class.
MOST_MISTAKES = 0.25

# This many rows of each class measure a share of 98% to about 0.1%, so more only cost time.
ENOUGH_ROWS = 20_000

# A column with more different values is a measurement or an identifier, and has no real levels.
MOST_LEVELS = 1000

# Shares that differ by less than this differ only by rounding, and count as a tie.
TIE_MARGIN = 1e-12


def check(study: Study) -> Iterator[Finding]:
    table = _thinned(study.table)
    columns = table.schema.columns
    examined = [column.name for column in columns if column.kind not in ("text", "pixel")]
    has_leak = False
    for name in examined:
        clue = _what_tells_the_class(name, table)
        if clue:
            has_leak = True
            yield _leak(study, name, clue)
    if not has_leak:
        message = f"No single predictor tells the class of {NEARLY_ALL:.0%} of every class's rows."
        if len(examined) < len(columns):
            message += " This check does not apply to words and pixels."
        yield Finding("ok", message)


def _leak(study: Study, name: str, clue: str) -> Finding:
    message = (
        f'Column "{name}" gives "{study.table.schema.target}" away: {clue} tells the class of at '
        f"least {NEARLY_ALL:.0%} of the rows of every class."
    )
    remedy = (
        f"If it is not known before the outcome, set {study.excluding([name])}. "
        f"If it is, set {study.accepting('leakage')}."
    )
    return Finding("error", message, remedy, [name])


def _thinned(table: Table) -> Table:
    """Keep every n-th row of each large class, and all rows of the other classes."""
    class_strides = np.maximum(np.bincount(table.y) // ENOUGH_ROWS, 1)
    if class_strides.max() == 1 and not table.schema.has_sampling_weights:
        return table
    position_in_class = table.rows.groupby("y").cumcount().to_numpy()
    is_kept = position_in_class % class_strides[table.y] == 0
    # A leak is a matter of rows, so sampling weights have no say in it.
    rows = table.rows.drop(columns="sampling_weight", errors="ignore")
    return replace(table, rows=rows).weighted(table.observations * is_kept)


def _what_tells_the_class(name: str, table: Table) -> str:
    """Return the words for the way in which a column leaks, or "" if it does not leak."""
    is_number = name in table.numbers
    values = table.numbers[name] if is_number else table.features[name]
    is_gap = np.asarray(pd.isna(values))
    if is_gap.any() and _levels_tell_the_class(is_gap.astype(int), table):
        return "whether it is missing"
    level_codes, _ = pd.factorize(values, use_na_sentinel=False)
    if _levels_tell_the_class(level_codes, table):
        return "its value"
    if is_number and _ranges_tell_the_class(table.numbers[name], table):
        return "its value"
    return ""


def _levels_tell_the_class(level_codes: Ints, table: Table) -> bool:
    """Tell whether nearly every row's class can be predicted from the other rows of its level.

    A level predicts the class of which it holds the largest share, so rare classes count as much
    as common ones. A level with a single observation predicts nothing.
    """
    levels = level_codes.max() + 1
    has_too_many_levels = levels > MOST_LEVELS or level_codes.max() >= len(table) / 2
    has_counted_rows = table.weight.max() >= 2  # then even a level of one row can predict
    if has_too_many_levels and not has_counted_rows:
        return False

    class_totals = table.class_weights
    classes = len(class_totals)
    cells = level_codes * classes + table.y
    counts = np.bincount(cells, table.weight, levels * classes).reshape(levels, classes)

    # A row's copies are left out with it, or they would predict it.
    left_out = max(1.0, table.cluster_effect)
    share_without_row = (counts - left_out) / class_totals
    shares = counts / class_totals
    best_rival_share = np.column_stack(
        [np.delete(shares, k, axis=1).max(axis=1) for k in range(classes)]
    )
    is_predicted = share_without_row > best_rival_share + TIE_MARGIN

    right = (counts * is_predicted).sum(axis=0)
    mistakes = class_totals.sum() - right.sum()
    tells_every_class = (right >= NEARLY_ALL * class_totals).all()
    return bool(tells_every_class and mistakes <= MOST_MISTAKES * class_totals.min())


def _two_classes_surround_the_mean(values: Floats, table: Table) -> bool:
    """Show without sorting that two classes' ranges overlap, as they do in nearly every column."""
    is_known = ~np.isnan(values)
    if not is_known.any():
        return False
    is_above = values > values[is_known].mean()
    totals = table.class_weights
    sides = np.bincount(2 * table.y + is_above, table.weight * is_known, 2 * len(totals))
    # A range ends at most one observation inside its tail.
    surrounds = sides.reshape(-1, 2).min(axis=1) >= (1 - NEARLY_ALL) * totals + 2
    return bool(surrounds.sum() >= 2)


def _ranges_tell_the_class(values: Floats, table: Table) -> bool:
    """Tell whether the classes lie in ranges that do not overlap, apart from their thin tails."""
    if _two_classes_surround_the_mean(values, table):
        return False
    ranges: list[tuple[float, float]] = []
    for k, class_total in enumerate(table.class_weights):
        rows = (table.y == k) & ~np.isnan(values)
        is_mostly_missing = table.weight[rows].sum() < class_total / 2
        if is_mostly_missing:
            return False
        tail_share = min(1 - NEARLY_ALL, MOST_MISTAKES * table.class_weights.min() / class_total)
        # A tail is a whole number of observations, so a small class is not trimmed at all.
        tail = np.floor(tail_share * class_total) / max(class_total - 1, 1)
        low, high = quantiles(values[rows], table.weight[rows], np.array([tail, 1 - tail]))
        if any(low <= other_high and other_low <= high for other_low, other_high in ranges):
            return False
        ranges.append((low, high))
    return True
