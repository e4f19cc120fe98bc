"""Dates, as days since 1970."""

import numpy as np
import pandas as pd

from logitlab.arrays import Floats
from logitlab.errors import UserError

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_AND_MONTH = r"\d{1,2}[/.-]\d{1,2}[/.-](\d{4}|\d{2})"
_DATE = (
    rf"(\d{{4}}[/.-]\d\d?[/.-]\d\d?|(19|20)\d\d-(0\d|1[0-2])|{_DAY_AND_MONTH}"
    rf"|\d\d?(st|nd|rd|th)?[ -]{_MONTH},?[ -]\d{{2,4}}|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}})"
    r"(,?[ t]\d\d?:\d\d.*)?"
)


def look_like_dates(text: pd.Series) -> pd.Series:
    return text.str.strip().str.lower().str.fullmatch(_DATE)


def day_comes_first(cells: pd.Series, otherwise: bool | None) -> bool | None:
    """None if it makes no difference to these cells."""
    text = cells.str.strip()
    text = text[text.str.match(_DAY_AND_MONTH)].drop_duplicates()
    first, second = text.str.extract(r"(\d+)\D(\d+)").astype(int).to_numpy().T
    if (first > 12).any() and (second > 12).any():
        examples = f"{text[first > 12].iloc[0]} and {text[second > 12].iloc[0]}"
        raise UserError(f'Column "{cells.name}" has both {examples}. Write its dates one way.')
    if (first > 12).any() or (second > 12).any():
        return bool((first > 12).any())
    if otherwise is not None or (first == second).all():
        return otherwise
    if text.str.match(r"\d+\.").all():  # nobody writes month.day.year
        return True
    raise UserError(
        f'In column "{cells.name}", {text[first != second].iloc[0]} may have the day or the month '
        "first. Write dates as 2024-01-31, or train with data.dayfirst=true or false."
    )


def read_dates(cells: pd.Series, dayfirst: bool | None) -> Floats:
    """NaN where there is no date."""
    codes, distinct = pd.factorize(cells.str.strip())
    text = pd.Series(distinct, name=cells.name)
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    rest = text[dates.isna() & look_like_dates(text)]
    for year_first, part in rest.groupby(rest.str.match(r"\d{4}")):
        order = not year_first and bool(day_comes_first(part, dayfirst))
        parsed = pd.to_datetime(part, format="mixed", dayfirst=order, errors="coerce", utc=True)
        dates[part.index] = parsed.dt.as_unit("us")
    days = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return days.to_numpy(float, na_value=np.nan)[codes]
