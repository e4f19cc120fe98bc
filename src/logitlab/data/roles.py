"""Read the columns that are not predictors: each row's weight, its time and its subject."""

import numpy as np
import pandas as pd

from logitlab.arrays import Floats
from logitlab.config import DataSettings
from logitlab.data.date_formats import infer_date_format
from logitlab.data.dates import look_like_dates, parse_dates
from logitlab.data.formats.cell_error import cell_error
from logitlab.data.formats.raw_table import RawTable
from logitlab.data.labels import as_text, missing_among_numbers
from logitlab.data.number_formats import file_decimal, infer_number_format
from logitlab.data.numbers import Numbers, parse_numbers

ROWS_TO_TELL_DATES = 5000
NO_SUBJECT = ["", "?", "nan", "null"]


def read_weights(cells: RawTable, name: str) -> Floats:
    """Read the weights, all of which must be numbers from 0 up."""
    weights = read_numbers(cells, name, []).values
    if (is_bad := ~(weights >= 0)).any():
        row = cells.frame.index[is_bad][0]
        raise cell_error(
            f'{cells.source}: the weight "{name}" in row {row}',
            f'{cells.source}: the weight "{name}" is "{cells.frame[name][row]}" in row {row}. '
            "Every weight must be a number from 0 up.",
        )
    return weights


def read_times(cells: RawTable, name: str, data: DataSettings) -> Floats:
    """Read a column of dates or numbers, which puts the rows in order. A gap is NaN."""
    text = as_text(cells.frame[name])
    missing = [*data.missing, *data.missing_in.get(name, [])]
    is_missing = missing_among_numbers(text, missing)
    if look_like_dates(text[:ROWS_TO_TELL_DATES]).any():
        text = text.mask(is_missing, "")
        times = parse_dates(text, infer_date_format(text, data.dayfirst, only_order=True))
    else:
        times = read_numbers(cells, name, missing).values
    unreadable = text[np.isnan(times) & ~is_missing]
    if len(unreadable):
        raise cell_error(
            f'{cells.source}: the time "{name}" in row {unreadable.index[0]}',
            f'{cells.source}: the time "{name}" is "{unreadable.iloc[0]}" in row '
            f"{unreadable.index[0]}, which is neither a date nor a number. "
            "Write dates as 2024-01-31.",
        )
    return times


def subject_names(cells: pd.Series) -> pd.Series:
    """Return each row's subject in one spelling, and NaN for a row that names none."""
    text = as_text(cells).str.strip().str.lower().str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return text.mask(text.isin(NO_SUBJECT))


def subject_numbers(cells: pd.Series) -> pd.Series:
    """Number the rows' subjects from 0. A row that names none is a subject of its own."""
    numbers, names = pd.factorize(subject_names(cells))
    is_unnamed = numbers < 0
    numbers[is_unnamed] = len(names) + np.arange(is_unnamed.sum())
    return pd.Series(numbers, cells.index)


def read_numbers(cells: RawTable, name: str, missing: list[str]) -> Numbers:
    """Read a column that has no stored format, in the format that its cells show."""
    column = cells.frame[name]
    written = infer_number_format(column, file_decimal(cells), bool(cells.decimal))
    return parse_numbers(column, written, missing)
