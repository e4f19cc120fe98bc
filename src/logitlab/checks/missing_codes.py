"""Find numbers, such as -999, that stand for missing. This is part of the `data_quality` check.

A number is suspected only if it looks like a code and also lies far from the column's other values.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Floats
from logitlab.checks.finding import Finding
from logitlab.checks.study import Study
from logitlab.errors import counted, listing

# The codes in common use, apart from -1: for example -9, 77, 88, 97, 99, 998, -999 and 999.9.
CODE_PATTERN = re.compile(r"-?(9+[6-9]|88+|77+)(\.9+)?|-9")

# With fewer values than these, a column's range is too uncertain to call any value far from it.
FEWEST_VALUES = 10
FEWEST_OTHER_VALUES = 5

# A survey has a few negative codes, such as -77, -88 and -99. More suggest a signed quantity.
MOST_NEGATIVE_CODES = 3

# Where nothing else is negative, the sign is evidence already. A code as low as this then needs no
# gap, and a code nearer to zero needs a gap of only this share of the other values' range.
PLAINLY_NEGATIVE_CODE = -77
GAP_FOR_A_NEGATIVE_CODE = 0.2

# A single 88 or 99 may well be a true outlier. From this value on, one row is enough.
SMALLEST_CODE_IN_ONE_ROW = 999


@dataclass(frozen=True)
class SuspectedCodes:
    """These are values at one end of a column's range that look like codes."""

    codes: list[float]  # the lowest first
    rows: int
    lowest_other: float
    highest_other: float
    are_the_only_negatives: bool

    @property
    def stand_apart(self) -> bool:
        """Tell whether the codes are too far from the other values to be measurements."""
        code = self.codes[0]
        other_range = self.highest_other - self.lowest_other
        gap = max(self.lowest_other - code, code - self.highest_other)
        # Beside 0 or 1, a -1 may be one more step of the same scale.
        if code == -1 and (not self.are_the_only_negatives or self.lowest_other <= 1):
            return False
        if self.rows == 1 and 0 < code < SMALLEST_CODE_IN_ONE_ROW:
            return False
        if self.are_the_only_negatives:
            return code <= PLAINLY_NEGATIVE_CODE or gap > GAP_FOR_A_NEGATIVE_CODE * other_range
        return gap > other_range

    @property
    def stop_the_run(self) -> bool:
        """Only a negative code is sure enough. A -1 often has a meaning, such as "never"."""
        return self.are_the_only_negatives and self.codes[0] != -1


def missing_codes(study: Study) -> Iterator[Finding]:
    """Yield at most one finding for each column of numbers."""
    for column in study.table.schema.columns:
        if column.kind != "number":
            continue
        values = study.table.features[column.name].dropna().to_numpy()
        for suspects in _suspects(values):
            if suspects.stand_apart:
                yield _finding(study, column.name, suspects)
                break


def _suspects(values: Floats) -> Iterator[SuspectedCodes]:
    """Yield the lowest values, and then the highest value, where they look like codes."""
    if len(values) < FEWEST_VALUES:
        return
    negative_codes = _negative_codes(values)
    low_end = negative_codes or [values.min()]
    high_end = [values.max()]
    for codes in (low_end, high_end):
        if not all(_looks_like_code(code) for code in codes):
            continue
        others = values[~np.isin(values, codes)]
        if len(others) < FEWEST_OTHER_VALUES or others.min() == others.max():
            continue
        yield SuspectedCodes(
            codes=codes,
            rows=len(values) - len(others),
            lowest_other=others.min(),
            highest_other=others.max(),
            are_the_only_negatives=bool(negative_codes) and codes[0] < 0,
        )


def _negative_codes(values: Floats) -> list[float]:
    """Return the different negative values, if there are few and all of them look like codes."""
    if not _looks_like_code(values.min()):
        return []
    negatives = np.unique(values[values < 0]).tolist()
    if len(negatives) <= MOST_NEGATIVE_CODES and all(map(_looks_like_code, negatives)):
        return negatives
    return []


def _looks_like_code(value: float) -> bool:
    return value == -1 or bool(CODE_PATTERN.fullmatch(f"{value:.15g}"))


def _finding(study: Study, name: str, suspects: SuspectedCodes) -> Finding:
    tokens = [f"{code:.15g}" for code in suspects.codes]
    message = (
        f'Column "{name}" has {listing(tokens)} in {counted(suspects.rows, "row")}, and its '
        f"other values lie between {suspects.lowest_other:g} and {suspects.highest_other:g}."
    )
    remedy = f"If {tokens[0]} means missing, set {study.as_missing(tokens)}."
    values = {"code": suspects.codes[0], "rows": suspects.rows}
    if not suspects.stop_the_run:
        return Finding("warning", message, remedy, [name], values)
    remedy += f" If it is a real value, set {study.accepting('data_quality')}."
    return Finding("error", message, remedy, [name], values)
