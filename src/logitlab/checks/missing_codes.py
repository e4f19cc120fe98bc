"""Find numbers that stand for missing. This is part of the `data_quality` check.

There are three kinds: a questionnaire's codes, a far code such as -999, and an impossible zero.
"""

import re
from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Floats
from logitlab.checks.finding import Severity
from logitlab.checks.impossible_zeros import judge_zeros, zero_stands_apart
from logitlab.checks.no_answer_codes import no_answer_codes
from logitlab.table.table import Table

# The codes in common use, apart from -1: for example -9, 77, 88, 97, 99, 998, -999 and 999.9.
CODE_PATTERN = re.compile(r"-?(9+[6-9]|88+|77+)(\.9+)?|-9")

# With fewer values than these, a column's range is too uncertain to call any value far from it.
FEWEST_VALUES = 10
FEWEST_OTHER_VALUES = 5

# A survey has a few codes at one end, such as -77, -88 and -99. More suggest a real quantity.
MOST_CODES = 3

# Where nothing else is negative, the sign is evidence already. A code as low as this then needs no
# gap, and a code nearer to zero needs a gap of only this share of the other values' range.
PLAINLY_NEGATIVE_CODE = -77
GAP_FOR_A_NEGATIVE_CODE = 0.2

# A single 88 or 99 may well be a true outlier. From this value on, one row is enough.
SMALLEST_CODE_IN_ONE_ROW = 999


@dataclass(frozen=True)
class Suspects:
    """These values of one column seem to stand for missing."""

    codes: list[float]  # the lowest first
    severity: Severity

    @property
    def tokens(self) -> list[str]:
        return [f"{code:.15g}" for code in self.codes]


def missing_codes(table: Table) -> dict[str, Suspects]:
    """Return the suspected values of each column of numbers that has any."""
    suspects: dict[str, list[Suspects]] = {}
    with_lone_zero = {}
    # With data.trials, a row of the file may appear twice.
    is_first = ~table.features.index.duplicated() if table.schema.trials else True
    for column in table.schema.columns:
        if column.kind != "number":
            continue
        values = table.numbers[column.name]
        values = values[is_first & ~np.isnan(values)]
        if len(values) < FEWEST_VALUES:
            continue
        suspects[column.name] = []
        for find in (_beside_a_scale, _far_below, _far_above):
            if suspected := find(values):
                suspects[column.name].append(suspected)
                values = values[~np.isin(values, suspected.codes)]
        if zero_stands_apart(values):
            with_lone_zero[column.name] = values
    for name, severity in judge_zeros(with_lone_zero).items():
        suspects[name].append(Suspects([0.0], severity))
    return {name: _joined(parts) for name, parts in suspects.items() if parts}


def _joined(parts: list[Suspects]) -> Suspects:
    codes = sorted(code for part in parts for code in part.codes)
    stops = any(part.severity == "error" for part in parts)
    return Suspects(codes, "error" if stops else "warning")


def _beside_a_scale(values: Floats) -> Suspects | None:
    codes = no_answer_codes(values)
    return Suspects(codes, "error") if codes else None


def _far_below(values: Floats) -> Suspects | None:
    """Suspect the lowest values. Only a code in a column with no real negatives stops the run."""
    lowest = values.min()
    if not _looks_like_code(lowest):
        return None
    negatives = np.unique(values[values < 0]).tolist()
    if not 0 < len(negatives) <= MOST_CODES or not all(map(_looks_like_code, negatives)):
        is_far = lowest != -1 and _lie_far_out([lowest], values)
        return Suspects([lowest], "warning") if is_far else None

    others = values[values >= 0]
    if not _have_a_range(others):
        return None
    has_gap = others.min() - lowest > GAP_FOR_A_NEGATIVE_CODE * np.ptp(others)
    if lowest == -1:
        # A -1 often has a meaning, such as "never". Beside 0 or 1 it may be one more step.
        return Suspects(negatives, "warning") if has_gap and others.min() > 1 else None
    return Suspects(negatives, "error") if has_gap or lowest <= PLAINLY_NEGATIVE_CODE else None


def _far_above(values: Floats) -> Suspects | None:
    """Suspect the highest values. They only warn, since 99999 may be a cap on a real amount."""
    codes: list[float] = []
    remaining = values
    while len(codes) < MOST_CODES and len(remaining) and _looks_like_code(remaining.max()):
        codes.insert(0, remaining.max())
        remaining = remaining[remaining < codes[0]]
    for first in range(len(codes)):
        if codes[first] > 0 and _lie_far_out(codes[first:], values):
            return Suspects(codes[first:], "warning")
    return None


def _lie_far_out(codes: list[float], values: Floats) -> bool:
    """Tell whether the codes are further from the other values than those are wide."""
    others = values[~np.isin(values, codes)]
    is_one_row = len(values) - len(others) == 1
    if not _have_a_range(others) or (is_one_row and 0 < codes[0] < SMALLEST_CODE_IN_ONE_ROW):
        return False
    gap = max(others.min() - codes[-1], codes[0] - others.max())
    return bool(gap > np.ptp(others))


def _have_a_range(values: Floats) -> bool:
    return len(values) >= FEWEST_OTHER_VALUES and values.min() < values.max()


def _looks_like_code(value: float) -> bool:
    return value == -1 or bool(CODE_PATTERN.fullmatch(f"{value:.15g}"))
