"""Find how a column's dates are written: the order of day and month, and the century."""

import numpy as np
import pandas as pd

from logitlab.data.dates import MONTHS, DateFormat, date_parts
from logitlab.data.formats.cell_error import cell_error


def infer_date_format(
    cells: pd.Series, dayfirst: bool | None, only_order: bool = False
) -> DateFormat:
    """Find a column's format, or stop if its dates can be read in two ways.

    `dayfirst` is the user's setting. With `only_order`, the dates only put the rows in order, so
    their century does not matter.
    """
    text = cells.drop_duplicates().str.strip()
    parts = date_parts(text)
    order = _day_comes_first(text, parts, dayfirst)
    short_years = parts["year"][parts["year"].str.len() == 2]
    if not len(short_years):
        return DateFormat(order)
    if only_order:
        return DateFormat(order, _first_year(parts["year"].dropna()))
    raise cell_error(
        f'Column "{cells.name}"',
        f'Column "{cells.name}" has two-digit years, as in {text[short_years.index[0]]}, which do '
        "not say their century. Write the years with four digits, as in 1980-02-18.",
    )


def _day_comes_first(text: pd.Series, parts: pd.DataFrame, setting: bool | None) -> bool | None:
    """Return None if the order makes no difference to these cells."""
    first = parts["first"].astype(float)
    second = parts["second"].astype(float)
    day_first = text[first > len(MONTHS)]
    month_first = text[second > len(MONTHS)]
    if setting is not None:
        against = month_first if setting else day_first
        if len(against) and not len(day_first if setting else month_first):
            raise cell_error(
                f'Column "{text.name}"',
                f'Column "{text.name}" has {against.iloc[0]}, which cannot be read with '
                f"data.dayfirst={str(setting).lower()}. Change that setting, or the dates.",
            )
        return setting
    if len(day_first) and len(month_first):
        raise cell_error(
            f'Column "{text.name}"',
            f'Column "{text.name}" has both {day_first.iloc[0]} and {month_first.iloc[0]}. '
            "Write its dates one way.",
        )
    if len(day_first) or len(month_first):
        return len(day_first) > 0
    ambiguous = text[first.notna() & (first != second)]
    if not len(ambiguous):
        return None
    if ambiguous.str.match(r"\d+\.").all():  # nobody writes month.day.year
        return True
    raise cell_error(
        f'Column "{text.name}"',
        f'In column "{text.name}", {ambiguous.iloc[0]} may have the day or the month first. '
        "Write dates as 2024-01-31, or train with data.dayfirst=true or false.",
    )


def _first_year(years: pd.Series) -> int:
    """Choose the hundred years in which the dates lie closest together."""
    numbers = years.astype(int)
    if (full := numbers[years.str.len() == 4]).size:
        return int(full.median()) - 50
    used = np.unique(numbers)
    gaps_before = np.diff(used, prepend=used[-1] - 100)
    return 1900 + int(used[gaps_before.argmax()])
