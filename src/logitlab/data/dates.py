"""Find how a column's dates are written, and read them as days since 1970.

Only training finds a format: the order of day and month, and the century. After that, a cell's
value depends on that cell and the format alone.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.arrays import Floats
from logitlab.data.formats.raw_table import cell_error

SECONDS_A_DAY = 86_400
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = rf"(?P<name>{'|'.join(MONTHS)})[a-z]*\.?"
_DAY = r"(?P<day>[0-9][0-9]?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>[0-9]{4}|[0-9]{2})"
_TIME = r"(?:,?[ t](?P<time>[0-9][0-9]?:[0-9][0-9].*))?"
# In the last form, `first` and `second` are the day and the month, in either order.
_FORMS = (
    r"(?P<year>[0-9]{4})[/.-](?P<month>[0-9][0-9]?)[/.-](?P<day>[0-9][0-9]?)",
    r"(?P<year>(?:19|20)[0-9][0-9])-(?P<month>0[0-9]|1[0-2])",
    rf"{_DAY}[ -]{_MONTH_NAME},?[ -]{_YEAR}",
    rf"{_MONTH_NAME} {_DAY},? (?P<year>[0-9]{{4}})",
    rf"(?P<first>[0-9][0-9]?)[/.-](?P<second>[0-9][0-9]?)[/.-]{_YEAR}",
)
# 20240131 is read in a column of dates, but it does not show that a column holds dates.
_COMPACT_FORM = r"(?P<year>(?:19|20)[0-9][0-9])(?P<month>[0-9][0-9])(?P<day>[0-9][0-9])"
_PARTS = ["year", "month", "day", "name", "first", "second", "time"]


@dataclass(frozen=True)
class DateFormat:
    """How the dates of one column are written. None means that it is not known."""

    dayfirst: bool | None = None
    first_year: int | None = None  # of the hundred years that two digits can stand for


def parse_dates(cells: pd.Series, written: DateFormat) -> Floats:
    """Read each cell as days since 1970. One that is no date, or may be two, is NaN."""
    codes, spellings = pd.factorize(cells.fillna(""))
    parts = _date_parts(pd.Series(spellings, dtype="str"))
    numbers = parts[["year", "month", "day", "first", "second"]].astype(float)
    day, month = _day_and_month(numbers["first"], numbers["second"], written.dayfirst)
    named_month = parts["name"].map({name: number for number, name in enumerate(MONTHS, 1)})
    iso_dates = (
        _digits(_full_year(parts["year"], written.first_year), 4)
        + _digits(numbers["month"].fillna(named_month).fillna(month), 2)
        + _digits(numbers["day"].fillna(day).fillna(1), 2)
    )
    midnights = pd.to_datetime(iso_dates, format="%Y%m%d", errors="coerce", utc=True)
    return (_days(midnights) + _time_of_day(parts["time"]))[codes]


def date_text(days: float) -> str:
    """Write a typed date as ISO does, with its time only if it has one."""
    stamp = np.datetime64(round(days * SECONDS_A_DAY), "s")
    return str(stamp).removesuffix("T00:00:00")


def infer_date_format(
    cells: pd.Series, dayfirst: bool | None, only_order: bool = False
) -> DateFormat:
    """Find a column's format, or stop if its dates can be read in two ways.

    `dayfirst` is the user's setting. With `only_order`, the dates only put the rows in order, so
    their century does not matter.
    """
    text = cells.drop_duplicates().str.strip()
    parts = _date_parts(text)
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


def look_like_dates(text: pd.Series) -> pd.Series:
    """Tell which cells have the form of a date, whether or not that date exists."""
    any_form = "|".join(_FORMS)
    for part in _PARTS:
        any_form = any_form.replace(f"?P<{part}>", "?:")
    return text.str.strip().str.lower().str.fullmatch(f"(?:{any_form}){_TIME}")


def _date_parts(text: pd.Series) -> pd.DataFrame:
    """Split each date into its written parts. A part that its form lacks is missing."""
    rest = text.str.strip().str.lower()
    parts = []
    for form in (*_FORMS, _COMPACT_FORM):
        matches = rest.str.fullmatch(form + _TIME)
        if matches.any():
            parts.append(rest[matches].str.extract(f"^{form}{_TIME}$"))
            rest = rest[~matches]
    found = pd.concat(parts) if parts else pd.DataFrame()
    return found.reindex(index=text.index, columns=_PARTS).astype("str")


def _day_and_month(
    first: pd.Series, second: pd.Series, dayfirst: bool | None
) -> tuple[pd.Series, pd.Series]:
    if dayfirst is not None:
        return (first, second) if dayfirst else (second, first)
    # With no known order, only a date that can be read in one way is read.
    day = np.maximum(first, second)
    return day, np.minimum(first, second).where((day > len(MONTHS)) | (first == second))


def _full_year(year: pd.Series, first_year: int | None) -> pd.Series:
    number = year.astype(float)
    in_century = np.nan if first_year is None else first_year + (number - first_year) % 100
    return number.mask(year.str.len() == 2, in_century)


def _digits(numbers: pd.Series, width: int) -> pd.Series:
    return numbers.astype("Int64").astype("str").str.zfill(width)


def _time_of_day(times: pd.Series) -> Floats:
    """Return each time as a share of a day, in UTC. It is 0 if none is written, and NaN if bad."""
    shares = np.zeros(len(times))
    has_time = times.notna().to_numpy()
    stamps = "1970-01-01 " + times[has_time].str.upper()
    days = _days(pd.to_datetime(stamps, format="ISO8601", errors="coerce", utc=True))
    unusual = np.isnan(days)  # such as 5:30 PM
    days[unusual] = [_unusual_time(stamp) for stamp in stamps[unusual]]
    shares[has_time] = days
    return shares


def _unusual_time(stamp: str) -> float:
    for form in ("%I:%M %p", "%I:%M:%S %p", "%I:%M%p", "%I:%M:%S%p", "%H:%M:%S %Z", "%H:%M %Z"):
        time = pd.to_datetime(stamp, format=f"%Y-%m-%d {form}", errors="coerce", utc=True)
        if time is not pd.NaT:
            return time.timestamp() / pd.Timedelta(days=1).total_seconds()
    return np.nan


def _days(stamps: pd.Series) -> Floats:
    days = (stamps.dt.as_unit("us") - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    return days.to_numpy(float, na_value=np.nan, copy=True)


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
