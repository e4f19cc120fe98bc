"""Refuse cells that pandas may have changed before the model saw them.

MLflow's server reads a CSV request with pandas' defaults. The level "NA" arrives as NaN, the code
"038.9" as 38.9, and "1.250" (with a decimal comma, over a thousand) as 1.25. The model cannot tell
these from a true gap or number, so it answers only where every original has the same score.
"""

import numpy as np
import pandas as pd

from logitlab.data.labels import as_labels
from logitlab.data.schema import Column
from logitlab.errors import UserError, quoted
from logitlab.scoring.model import Model
from logitlab.scoring.sources import summarised_sources

# `pandas.read_csv` documents these as its default `na_values`.
READ_AS_NAN = [
    *["#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"],
    *["<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"],
]
# A value this many times the largest in training is too unlikely to cast doubt on a number.
IMPLAUSIBLE_FACTOR = 10


def may_be_damaged(column: Column) -> bool:
    """Say whether pandas can misread the column. Numbers are safe unless points group thousands."""
    if column.kind in ("category", "text") or _zeros_read_as_nan(column):
        return True
    return _groups_by_points(column)


def _zeros_read_as_nan(column: Column) -> list[str]:
    return [token for token in READ_AS_NAN if token.lower() in column.zeros]


def _groups_by_points(column: Column) -> bool:
    return column.decimal == "comma" and column.groups_thousands


def require_undamaged(
    model: Model, column: Column, given: pd.Series, cells: pd.Series, advice: str
) -> None:
    """Check one column, which arrived as `given` and was converted to the raw `cells`."""
    if column.kind == "category":
        doubt = _doubt_about_gaps(column, given) or _doubt_about_codes(column, cells)
    elif column.kind == "text":
        doubt = None if _regains_its_zeros(model, column) else _doubt_about_text(cells)
    else:
        doubt = _doubt_about_thousands(model, column, cells)
        if column.zeros:
            doubt = doubt or _doubt_about_gaps(column, given)
    if doubt:
        raise UserError(f'Column "{column.name}" {doubt}. {advice}')


def _doubt_about_gaps(column: Column, given: pd.Series) -> str | None:
    gaps = np.asarray(given.array[pd.isna(given.array)], object)
    # pandas marks what it read as missing with NaN, so None is a gap that the caller meant.
    if all(gap is None for gap in gaps):
        return None
    # Had pandas read this column, none of these spellings would be left in it.
    if given.dropna().isin(READ_AS_NAN).any():
        return None
    labels = set(_labels(column, pd.Series(READ_AS_NAN, dtype="str")))
    lost_levels = [level for level in column.levels if level in labels] or _zeros_read_as_nan(
        column
    )
    if not lost_levels:
        return None
    return f"has a missing value, which may have been {quoted(lost_levels)} before pandas read it"


def _doubt_about_codes(column: Column, cells: pd.Series) -> str | None:
    """A number is certain if it is read as the only level that has its value, or none has it."""
    if cells.dtype == "str":
        return None
    numbers = _stored_numbers(cells).drop_duplicates()
    if numbers.empty:
        return None
    levels = pd.Series(column.levels, dtype=object)
    values = pd.to_numeric(levels, errors="coerce")
    for number, label in zip(numbers, _labels(column, numbers), strict=True):
        other_levels = levels[(values == number) & (levels != label)]
        if len(other_levels):
            return (
                f"has the number {number}, which may have been the code {quoted(other_levels)} "
                "before pandas read it"
            )
    return None


def _regains_its_zeros(model: Model, column: Column) -> bool:
    """A source's codes are padded again, if they all had one length in training."""
    return any(
        source.name == column.name and len(summary.code_lengths) == 1
        for source, summary in summarised_sources(model.data)
    )


def _doubt_about_text(cells: pd.Series) -> str | None:
    numbers = _stored_numbers(cells)
    if numbers.empty:
        return None
    return f"holds text, but has the number {numbers.iloc[0]}, whose spelling is lost"


def _doubt_about_thousands(model: Model, column: Column, cells: pd.Series) -> str | None:
    """Where points group thousands, a float with up to three decimals has two readings."""
    if not _groups_by_points(column) or cells.dtype.kind != "f":
        return None
    profile = model.profiles.get(column.name)
    largest = np.inf
    if profile and profile.spread:
        largest = max(abs(profile.spread.low), abs(profile.spread.high))
    sizes = cells.abs()
    fits_one_group = (sizes >= 1) & (sizes < 1000) & (sizes == sizes.round(3))
    doubtful = cells[fits_one_group & (1000 * sizes < IMPLAUSIBLE_FACTOR * largest)]
    if doubtful.empty:
        return None
    number = doubtful.iloc[0]
    return (
        f'has the number {number}, which may have been "{number:.3f}" before pandas read it. '
        "In training the column had a decimal comma, and a point grouped thousands"
    )


def _stored_numbers(cells: pd.Series) -> pd.Series:
    if cells.dtype == "str":
        return cells.iloc[:0]
    if cells.dtype == object:
        return cells[[not isinstance(cell, str) for cell in cells]]
    return cells.dropna()


def _labels(column: Column, cells: pd.Series) -> list[str]:
    return as_labels(cells, column.levels, [], column.exact).tolist()
