"""Check that no single column gives the answer away, by its value or by being missing."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import entr

from logitlab.arrays import Floats, Ints
from logitlab.checks.finding import Finding
from logitlab.checks.study import Study
from logitlab.data.table import Table
from logitlab.errors import override
from logitlab.features.quantiles import quantiles

# A column leaks if it tells the class of this share of every class. The share is below 1 because
# even a copy of the outcome has a few slips in it.
LEAKING_SHARE = 0.98

# Two percent of a common class can outnumber a rare one. So the rows that a leak gets wrong must
# also be no more than this share of the rarest class.
MOST_MISTAKES = 0.25

# Gaps nearly give the answer away if they alone remove this share of the log-loss. A test that is
# ordered for 70% of the sick and for 20% of the others removes about a fifth.
TELLING_SHARE = 0.35
FEWEST_GAPS = 10  # and as many values, or chance could do that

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
    clues = {name: clue for name in examined if (clue := _what_tells_the_class(name, table))}
    if clues:
        yield _leak(study, clues)
    near_leaks = [name for name in examined if name not in clues and _gaps_nearly_tell(name, table)]
    if near_leaks:
        yield _near_leak(study, near_leaks)
    if not clues and not near_leaks:
        message = (
            f"No single predictor tells the class of {LEAKING_SHARE:.0%} of every class's rows."
        )
        if len(examined) < len(columns):
            message += " This check does not apply to words and pixels."
        yield Finding("ok", message)


def _leak(study: Study, clues: dict[str, str]) -> Finding:
    message = " ".join(
        f'Column "{name}" gives "{study.table.schema.target}" away: {clue} tells the class of at '
        f"least {LEAKING_SHARE:.0%} of the rows of every class."
        for name, clue in clues.items()
    )
    subject = "it is" if len(clues) == 1 else "they are"
    remedy = (
        f"If {subject} not known before the outcome, set {study.excluding(list(clues))}. "
        f"If {subject}, set {study.accepting('leakage')}."
    )
    return Finding("error", message, remedy, list(clues), is_cause=True)


def _near_leak(study: Study, names: list[str]) -> Finding:
    table = study.table
    sentences = []
    for name in names:
        is_filled = table.features[name].notna().to_numpy()
        shares = np.bincount(table.y, table.weight * is_filled) / table.class_weights
        most, least = (table.schema.classes[k] for k in (shares.argmax(), shares.argmin()))
        sentences.append(
            f'Column "{name}" may give "{table.schema.target}" away: it has a value in '
            f'{shares.max():.0%} of the rows of class "{most}", and in {shares.min():.0%} of those '
            f'of class "{least}".'
        )
    remedy = f"Is it known before the outcome? If not, set {study.excluding(names)}."
    indicators = study.settings.features.missing_indicators
    if lacking := [name for name in names if name not in indicators]:
        setting = override("features.missing_indicators", [*indicators, *lacking])
        remedy += f" If it is, its gaps can be a predictor, with {setting}."
    return Finding("warning", " ".join(sentences), remedy, names, is_cause=True)


def _gaps_nearly_tell(name: str, table: Table) -> bool:
    """Tell whether the gaps alone remove much of the doubt about some class."""
    is_gap = np.asarray(pd.isna(_cells(name, table)))
    if not is_gap.any():
        return False
    if min(table.weight[is_gap].sum(), table.weight[~is_gap].sum()) < FEWEST_GAPS:
        return False
    in_gaps = np.bincount(table.y, table.weight * is_gap)
    sides = np.array([in_gaps, table.class_weights - in_gaps])  # (gap or not, classes)
    doubt_left = _entropies(sides[0]) + _entropies(sides[1])
    return bool((doubt_left < (1 - TELLING_SHARE) * _entropies(table.class_weights)).any())


def _cells(name: str, table: Table) -> Floats | pd.Series:
    """Asking pandas for each of thousands of numbers would take longer than to examine them."""
    return table.numbers[name] if name in table.numbers else table.features[name]


def _entropies(counts: Floats) -> Floats:
    """Return, for each class, the summed log-loss of guessing it from its share of these rows."""
    shares = (counts / counts.sum()).clip(0, 1)
    return counts.sum() * (entr(shares) + entr(1 - shares))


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
    values = _cells(name, table)
    is_gap = np.asarray(pd.isna(values))
    if is_gap.any() and _levels_tell_the_class(is_gap.astype(int), table):
        return "whether it is missing"
    level_codes, _ = pd.factorize(values, use_na_sentinel=False)
    if _levels_tell_the_class(level_codes, table):
        return "its value"
    if name in table.numbers and _ranges_tell_the_class(table.numbers[name], table):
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
    tells_every_class = (right >= LEAKING_SHARE * class_totals).all()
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
    surrounds = sides.reshape(-1, 2).min(axis=1) >= (1 - LEAKING_SHARE) * totals + 2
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
        tail_share = min(1 - LEAKING_SHARE, MOST_MISTAKES * table.class_weights.min() / class_total)
        # A tail is a whole number of observations, so a small class is not trimmed at all.
        tail = np.floor(tail_share * class_total) / max(class_total - 1, 1)
        low, high = quantiles(values[rows], table.weight[rows], np.array([tail, 1 - tail]))
        if any(low <= other_high and other_low <= high for other_low, other_high in ranges):
            return False
        ranges.append((low, high))
    return True
