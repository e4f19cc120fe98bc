"""Columns that name a row or a subject."""

import re

import numpy as np
import pandas as pd

from logitlab.arrays import Floats
from logitlab.io.blanks import MISSING_AMONG_NUMBERS
from logitlab.io.names import name_key
from logitlab.table.labels import as_text

IDENTIFIER, ROW_NUMBER = "an identifier", "a row number"
_SUBJECT = re.compile(
    "(subject|u?subj|patient|participant|person|respondent|customer|client|user)"
    "_?(id|no|nr|num|number|code)?|(account|member|case|pat|pt|p)_?(id|no|nr|number)|mrn"
)
_ID = re.compile(rf"(.*_)?(id|uuid|guid)|id_.*|{_SUBJECT.pattern}")
_CODE = re.compile(r"(.*_)?(code|zip|zipcode|postcode)")
_COUNTER = re.compile(r"unnamed:?_\d+|_?index(_level_\d_)?|row_?(id|no|num|number|names?)?")
_PERSONAL = re.compile(r"(.*_)?(name|address|email)")


def _words(name: str) -> str:
    """PassengerId becomes passenger_id."""
    return name_key(re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name)).rstrip("_")


def is_personal(name: str) -> bool:
    return bool(_PERSONAL.fullmatch(_words(name)))


def is_code(name: str, values: Floats) -> bool:
    """Whole numbers that, by their column's name, stand for something rather than measure it."""
    named = _CODE.fullmatch(_words(name)) or _ID.fullmatch(_words(name))
    return bool(named) and len(pd.unique(values)) > 2


def counts_rows(name: str, values: Floats) -> bool:
    """Whole numbers, that hardly repeat and are named as a count of rows or leave few gaps."""
    dense = len(values) >= 20 and np.ptp(values) < 1.5 * len(values)
    named = _COUNTER.fullmatch(name_key(name)) or _COUNTER.fullmatch(_words(name))
    return bool(named or dense) and len(pd.unique(values)) >= 0.9 * len(values)


def present(cells: pd.Series) -> pd.Series:
    text = as_text(cells).str.strip().str.lower()
    return text[~text.isin(MISSING_AMONG_NUMBERS)]


def is_identifier(name: str, frame: pd.DataFrame, target: str) -> bool:
    """Nearly every row has its own value; or there are many, each of which acts as a subject."""
    values = present(frame[name])
    distinct, named = values.nunique(), _ID.fullmatch(_words(name)) or is_personal(name)
    if distinct > len(values) / 2 and (distinct >= 15 or (named and distinct == len(frame))):
        return True
    if distinct >= 8 and _SUBJECT.fullmatch(_words(name)):
        return True
    if distinct < 20 or distinct < len(values) / 50:
        return distinct > 1000 and bool(named)
    if _ID.fullmatch(_words(name)):
        return True
    # Whatever it is called, something that varies much between its values is fixed within each.
    some = frame.loc[values.index[values.isin(values.unique()[:200])]].iloc[:, :100]
    subjects = some.groupby(values[some.index])
    fixed = subjects.nunique().max() == 1
    measured = some.apply(lambda cells: as_text(cells).str.fullmatch(r"-?\d+[.,]\d+").mean() > 0.5)
    varied = (some.nunique() > subjects.ngroups / 2) & measured
    repeats = len(some) - subjects.ngroups
    balanced = some[target].value_counts(normalize=True).max() ** repeats < 1e-9
    return bool((fixed & varied).sum() > 2 or (fixed[target] and balanced))
