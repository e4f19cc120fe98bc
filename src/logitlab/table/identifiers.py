"""Columns that name a row or a subject, and rows that are copies of one another."""

import re

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints, Mask
from logitlab.io.names import name_key
from logitlab.table.labels import MISSING_AMONG_NUMBERS, as_text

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


def copy_numbers(frame: pd.DataFrame, has_text: Mask) -> Ints:
    """A number for each row, shared by copies: equal rows that chance cannot explain."""
    hashes = pd.util.hash_pandas_object(frame, index=False)
    pattern, own = pd.factorize(hashes)[0], np.arange(len(frame))
    sizes = np.bincount(pattern)
    if sizes.max() == 1 or has_text.any():  # the same words are never chance
        return pd.factorize(np.where(has_text, pattern, len(sizes) + own))[0]
    repeated = sizes[pattern] > 1
    by_row, by_pair, variety = np.zeros(repeated.sum()), 0.0, []
    for _, cells in frame.items():
        codes = pd.factorize(cells, use_na_sentinel=False)[0]
        counts = np.bincount(codes)
        # The chance that two rows agree here: for each repeated row, and for any two.
        by_row += np.log((counts[codes[repeated]] - 1) / len(frame))
        by_pair += np.log((counts * (counts - 1.0)).sum() / len(frame) ** 2)
        variety.append(len(counts))
    # Discrete columns may be correlated, and then agree far more often than this supposes.
    if max(variety) < min(100, max(15, len(sizes) / 10)) and len(variety) < 40:
        return own
    pairs, seen = len(frame) ** 2 / 2, (sizes * (sizes - 1.0)).sum() / 2
    expected = pairs * np.exp(by_pair)
    wholesale = seen > 20 * expected + 5 and repeated.mean() > 0.5
    copied = repeated.copy()
    copied[repeated] = wholesale | (pairs * np.exp(by_row) < 0.01)
    return pd.factorize(np.where(copied, pattern, len(sizes) + own))[0]
