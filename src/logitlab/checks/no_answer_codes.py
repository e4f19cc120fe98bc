"""Find a questionnaire's codes for "no answer". This is part of the `data_quality` check."""

import numpy as np
import pandas as pd

from logitlab.arrays import Floats

SHORT_CODES = [7, 8, 9]
LONG_CODES = [77, 88, 96, 97, 98, 99, 777, 888, 996, 997, 998, 999, 7777, 8888, 9997, 9998, 9999]
NEGATIVE_CODES = list(range(-9, 0))

LONGEST_SCALE = 31  # questions ask for up to the days of a month
LONGEST_RATING = 10
SHORTEST_RATING_FROM_ZERO = 4  # a shorter one beside -1 may be a signed scale, such as -1, 0, 1

# A value in most rows has a meaning, such as "never". A value in one row may be an outlier.
LARGEST_SHARE_OF_CODES = 0.5
FEWEST_ROWS = 2

# A count thins out towards its top, and may skip a value there. The top of a scale is well used.
LEAST_SHARE_AT_TOP = 0.03
FEWEST_ROWS_AT_TOP = 5
# No thin tail skips this many values, and then has several rows at one value.
WIDE_GAP = 4


def no_answer_codes(values: Floats) -> list[float]:
    """Return the codes that lie beside a short scale of whole numbers, the lowest first."""
    if values.min() < NEGATIVE_CODES[0] or (values != values.round()).any():
        return []
    if not np.isin(values[values > LONGEST_SCALE], LONG_CODES).all():
        return []
    rows = pd.Series(values).value_counts().sort_index()
    answers = rows.loc[0:LONGEST_SCALE]
    if len(answers) < 2 or answers.index[0] > 1:
        return []

    short_codes = _short_codes(answers)
    negative_codes = _negative_codes(rows[rows.index < 0].index.tolist(), answers.drop(short_codes))
    codes = negative_codes + short_codes + rows[rows.index > LONGEST_SCALE].index.tolist()
    if FEWEST_ROWS <= rows.loc[codes].sum() <= LARGEST_SHARE_OF_CODES * len(values):
        return codes
    return []


def _short_codes(answers: pd.Series) -> list[float]:
    """Return any 7, 8 and 9 that an unused value parts from an unbroken scale."""
    is_unbroken = answers.index == answers.index[0] + np.arange(len(answers))
    scale = answers[is_unbroken]
    beyond = answers[~is_unbroken]
    if len(scale) < 2 or beyond.empty or not beyond.index.isin(SHORT_CODES).all():
        return []
    # Counts start at 0, and a 7 or an 8 among them is often real, as in days of the week.
    if scale.index[0] == 0 and SHORT_CODES[-1] not in beyond.index:
        return []
    is_far = beyond.index[0] - scale.index[-1] >= WIDE_GAP and beyond.max() >= FEWEST_ROWS_AT_TOP
    return beyond.index.tolist() if is_far or _has_well_used_top(scale) else []


def _negative_codes(negatives: list[float], scale: pd.Series) -> list[float]:
    """Return the negative values, unless they are the lower part of a signed scale."""
    if not negatives:
        return []
    top = scale.index[-1]
    if negatives == (-scale.index[scale.index > 0][::-1]).tolist():
        return []
    runs_through_zero = negatives[-1] == -1 and scale.index[0] == 0
    if negatives == [-1] and runs_through_zero:
        is_rating = SHORTEST_RATING_FROM_ZERO <= top <= LONGEST_RATING
        return negatives if is_rating and _has_well_used_top(scale) else []
    if runs_through_zero:
        has_wide_gap = np.diff(negatives).max() >= WIDE_GAP
        return negatives if has_wide_gap and _has_well_used_top(scale) else []
    if negatives == [-1] and top > LONGEST_RATING:
        return []  # Beside a number of days, -1 often means "never".
    is_unbroken = top - scale.index[0] == len(scale) - 1
    return negatives if is_unbroken else []


def _has_well_used_top(scale: pd.Series) -> bool:
    return scale.iloc[-1] >= max(FEWEST_ROWS_AT_TOP, LEAST_SHARE_AT_TOP * scale.sum())
