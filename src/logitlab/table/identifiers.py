"""Recognise columns that name a row, a subject or a thing, and so measure nothing.

A column's name is only a hint. Its values must bear the hint out.
"""

import re

import numpy as np
import pandas as pd

from logitlab.arrays import Floats
from logitlab.table.labels import as_text, present
from logitlab.table.name_words import name_words
from logitlab.table.training_file import TrainingFile

IDENTIFIER = "an identifier"
ROW_NUMBER = "a row number"

NEARLY_ALL = 0.9
# Fewer numbers than this may rise, or leave no gaps, by chance.
FEWEST_ROW_NUMBERS = 20
# Row numbers may span this many times the rows, since some rows may have been deleted.
WIDEST_SPAN_OF_ROW_NUMBERS = 1.5
ROWS_A_CODE = 5  # Codes recur, on average at least this often.
# With fewer different values than these, a column is more likely to be a category.
FEWEST_IDENTIFIERS = 15
FEWEST_NAMED_SUBJECTS = 8
FEWEST_UNNAMED_SUBJECTS = 20
MOST_ROWS_A_SUBJECT = 50
# More names or identifiers than this are a category only if each has too many rows for a subject.
MOST_NAMED_GROUPS = 1000
# This much of a file shows whether its other columns are fixed within each subject.
SUBJECTS_EXAMINED = 200
COLUMNS_EXAMINED = 100
FEWEST_FIXED_MEASUREMENTS = 3
NEGLIGIBLE_CHANCE = 1e-9

_SUBJECT = re.compile(
    "(subject|u?subj|patient|participant|person|respondent|customer|client|user)"
    " ?(id|no|nr|num|number|code)?|(account|member|case|pat|pt|p) ?(id|no|nr|number)|mrn"
)
_ID = re.compile(rf"(.* )?(id|uuid|guid)|id .*|{_SUBJECT.pattern}")
_CODE = re.compile(r"(.* )?(?<! of )(code|zip|zipcode|postcode)")
_COUNTER = re.compile(r"unnamed \d+|index( level \d)?|row ?(id|no|num|number|names?)?")
_PERSONAL = re.compile(r"(.* )?(name|address|email)")


def _is_called(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.fullmatch(name_words(name, with_digits=True)))


def is_personal(name: str) -> bool:
    """Say whether a column is called a name or an address."""
    return _is_called(_PERSONAL, name)


def is_code(name: str, whole_numbers: Floats) -> bool:
    """Say whether numbers are called codes, and either recur or have one length as codes do."""
    is_called_id = _is_called(_ID, name)
    if not is_called_id and not _is_called(_CODE, name):
        return False
    distinct = len(pd.unique(whole_numbers))
    if distinct <= 2:
        return False  # As a number or as a category, it gives the same model.
    if is_called_id or distinct * ROWS_A_CODE <= len(whole_numbers):
        return True
    digits = np.log10(np.maximum(np.abs(whole_numbers), 1)).astype(int)
    return bool(np.bincount(digits).max() >= NEARLY_ALL * len(digits))


def counts_rows(name: str, whole_numbers: Floats) -> bool:
    """Say whether numbers count the rows: in order, or shuffled with no repeat and no gap."""
    rows = len(whole_numbers)
    span = np.ptp(whole_numbers) + 1
    if span < NEARLY_ALL * rows:
        return False
    if _is_called(_COUNTER, name):
        return len(pd.unique(whole_numbers)) >= NEARLY_ALL * rows
    if rows < FEWEST_ROW_NUMBERS or span > WIDEST_SPAN_OF_ROW_NUMBERS * rows:
        return False
    steps = np.diff(whole_numbers)
    is_in_order = max((steps > 0).mean(), (steps < 0).mean()) >= NEARLY_ALL
    # Measurements that lie this close together would often be equal.
    return bool(is_in_order) or len(pd.unique(whole_numbers)) == rows == span


def is_identifier(file: TrainingFile, name: str) -> bool:
    """Say whether most rows have a value of their own, or each value acts as a subject."""
    frame = file.cells.frame
    filled = file.rows_by_value(name).sum()
    distinct = len(file.rows_by_value(name))
    recur_often = filled > MOST_ROWS_A_SUBJECT * distinct
    is_called_id = _is_called(_ID, name)
    is_named = is_called_id or is_personal(name)
    if distinct > filled / 2 and distinct >= FEWEST_IDENTIFIERS:
        return True
    if is_named and distinct == len(frame):
        return True
    if is_named and distinct > MOST_NAMED_GROUPS and not recur_often:
        return True
    if distinct >= FEWEST_NAMED_SUBJECTS and _is_called(_SUBJECT, name):
        return True
    if distinct < FEWEST_UNNAMED_SUBJECTS or recur_often:
        return False
    return is_called_id or _acts_as_subject(present(frame[name]), frame, file.data.target)


def _acts_as_subject(values: pd.Series, frame: pd.DataFrame, target: str) -> bool:
    """Say whether the outcome, or several measurements, never vary among one value's rows."""
    subjects = values[values.isin(values.unique()[:SUBJECTS_EXAMINED])]
    rows = frame.loc[subjects.index]
    subject_count = subjects.nunique()

    def is_fixed(text: pd.Series) -> bool:
        return bool(text.groupby(subjects).nunique().max() == 1)

    outcomes = as_text(rows[target])
    chance_of_agreeing = outcomes.value_counts(normalize=True).max() ** (len(rows) - subject_count)
    if chance_of_agreeing < NEGLIGIBLE_CHANCE and is_fixed(outcomes):
        return True
    fixed_measurements = 0
    for _, cells in rows.iloc[:, :COLUMNS_EXAMINED].items():
        text = as_text(cells)
        is_measured = text.str.fullmatch(r"-?\d+[.,]\d+").mean() > 0.5
        if is_measured and text.nunique() > subject_count / 2 and is_fixed(text):
            fixed_measurements += 1
    return fixed_measurements >= FEWEST_FIXED_MEASUREMENTS
