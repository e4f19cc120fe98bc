"""Find zeros that stand for "not measured". This is part of the `data_quality` check.

A dose of 0 and a glucose of 0 can lie equally far from the other values. So the values must show
that 0 stands apart, and the column's name then helps to say whether 0 is possible.
"""

import re

import numpy as np

from logitlab.arrays import Floats
from logitlab.checks.finding import Severity
from logitlab.table.name_words import name_words

NEVER_ZERO = re.compile(
    r"glucose|chol|pressure|skin|triceps|albumin|creatinine|ha?emoglobin|triglycer|sodium|potassium"
    r"|\b(bmi|mass|[sd]?bp|trestbps|pres|plas|glu|gluc|systolic|diastolic|pulse|heart ?rate|max hr"
    r"|thalach|height|weight|waist|age|hdl|ldl|hba|platelets?)\b"
)
MAY_BE_ZERO = re.compile(
    r"\b(amount|amt|balance|dose|dosage|mg|units|gain|loss|lost|change|loan|debt|credit|mortgage"
    r"|income|salary|wage|pay|payment|paid|bonus|pension|benefit|rent|price|cost|fee|charge|tax"
    r"|spend|spent|spending|expense|sale|revenue|saving|deposit|limit|premium|claim|discount|value"
    r"|usd|eur|count|number|num|n|total|quantity|qty|visit|hour|minute|day|week|month|year|time"
    r"|duration|tenure|distance|area|score|mark|grade|percent|pct|share|intake|usage|cigarette"
    r"|pack|drink|rain|rainfall)(s|es)?\b"
)

# A column with fewer different values is a scale or a set of doses, and not a measurement.
FEWEST_DIFFERENT_VALUES = 10
# Zero stands apart if the lowest 1% of the other values end above a tenth of their median, and
# if at least three of the usual steps between values would fit below the smallest.
LOW_QUANTILE = 0.01
LOW_SHARE_OF_MEDIAN = 0.1
FEWEST_EMPTY_STEPS = 3

# Amounts are skewed, and spread about as widely as they are large. A measurement of a body has its
# median this many standard deviations above zero.
FAR_IN_DEVIATIONS = 3.5
QUARTILE_RANGE_IN_DEVIATIONS = 1.349  # of a normal distribution
# Failed measurements are usually few. More zeros than this may be a group that has none at all.
FEW_ZEROS = 0.05
MANY_ZEROS = 0.25  # and more than this nearly always are


def zero_stands_apart(values: Floats) -> bool:
    """Tell whether 0 is the lowest value, and the others do not run down to it."""
    if values.min() != 0:
        return False
    others = values[values > 0]
    different = np.unique(others)
    if len(different) < FEWEST_DIFFERENT_VALUES:
        return False
    low, median = np.quantile(others, [LOW_QUANTILE, 0.5])
    has_empty_steps = different[0] >= FEWEST_EMPTY_STEPS * np.median(np.diff(different))
    return bool(has_empty_steps and low > LOW_SHARE_OF_MEDIAN * median)


def judge_zeros(columns: dict[str, Floats]) -> dict[str, Severity]:
    """Give a severity to each suspect among the columns in which zero stands apart."""
    severities = {
        name: _severity(name, values)
        for name, values in columns.items()
        if not MAY_BE_ZERO.search(name_words(name))
    }
    if "error" in severities.values():
        # A file that writes one gap as 0 is likely to write the others so too.
        return {name: severity or "warning" for name, severity in severities.items()}
    return {name: severity for name, severity in severities.items() if severity}


def _severity(name: str, values: Floats) -> Severity | None:
    if NEVER_ZERO.search(name_words(name)):
        return "error"
    lower, median, upper = np.quantile(values[values > 0], [0.25, 0.5, 0.75])
    deviation = (upper - lower) / QUARTILE_RANGE_IN_DEVIATIONS
    zero_share = (values == 0).mean()
    if median < FAR_IN_DEVIATIONS * deviation or zero_share > MANY_ZEROS:
        return None
    return "error" if zero_share <= FEW_ZEROS else "warning"
