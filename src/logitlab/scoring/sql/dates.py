"""A query reads a date as days since 1970, from its text.

The databases' own functions disagree about forms and about dates that do not exist, and some stop
the query at a bad cell. So the text is split into its parts, and the rest is arithmetic.
"""

from logitlab.data.dates import MONTHS
from logitlab.data.labels import label_key
from logitlab.data.schema import Column
from logitlab.scoring.sql.formula import Formula, case, coalesce, joined, switch
from logitlab.scoring.sql.query import Query, trimmed_text, unreadable_flag

DAYS_BEFORE_1970 = 719_468  # from 1 March of the year 0
SECONDS_A_DAY = 86_400.0
NAMES_OF_UTC = ("", "z", "utc")


def read_date(query: Query, column: Column) -> tuple[Formula, Formula]:
    """Return a column's days, which are NULL in a gap, and the flag of its unreadable cells."""
    cell = query.cell(column.name)
    text = trimmed_text(cell).lower()
    # Beside a gap, pandas turns the date 20240131 into a float.
    as_number = (query.dialect.is_stored_number(cell), query.dialect.stored_digits(cell))
    text = query.let("text", case(as_number, otherwise=text))
    codes = sorted({*map(str.lower, column.missing), *map(label_key, column.missing)})
    is_code = text.is_in(codes)

    colon = text.position_of(":")
    has_time = colon > len("hh:")
    date = case((has_time, text.first(colon - 3).trim(" ,t", "TRAILING")), otherwise=text)
    time = case((has_time, text.after(colon - 3).trim(" t", "LEADING")), otherwise="0:00")
    midnight = _days(query, column, query.let("date", date))
    seconds = _seconds(query, query.let("time", time))
    days = query.let("days", case((~is_code, midnight + seconds / SECONDS_A_DAY)))
    return days, unreadable_flag(query.dialect, column, cell, ~days.is_null() | is_code)


def _days(query: Query, column: Column, date: Formula) -> Formula:
    """Count the days from 1970 to a date. One that does not exist gives NULL."""
    year, month, day = _year_month_and_day(query, column, date)
    start = query.let("month_start", _month_start(year, month))
    length = query.let("month_end", _month_start(year, month + 1)) - start
    exists = (year >= 1) & month.is_between(1, len(MONTHS)) & day.is_between(1, length)
    return case((exists, start + day - 1))


def _month_start(year: Formula, month: Formula) -> Formula:
    """Count the days from 1970 to the first of a month. Month 13 is January of the next year.

    Years are counted from March, so that a leap day is the last of its year. The formula is
    Howard Hinnant's `days_from_civil`.
    """
    is_early = month < 3
    years = case((is_early, year - 1), otherwise=year)
    months = case((is_early, month + 9), otherwise=month - 3)
    leap_days = (years / 4.0).floor() - (years / 100.0).floor() + (years / 400.0).floor()
    return years * 365 + leap_days + ((months * 153 + 2) / 5.0).floor() - DAYS_BEFORE_1970


def _year_month_and_day(query: Query, column: Column, date: Formula) -> list[Formula]:
    first, second, third = _three_parts(query, _with_dashes(query, date), "-")
    first_number = _whole(query, first, 1, 2)
    second_number = _whole(query, second, 1, 2)
    leading_year = _whole(query, first, 4, 4)
    trailing_year = _trailing_year(query, third, column.first_year)
    first_month = query.let("month", _named_month(first))
    second_month = query.let("month", _named_month(second))
    day, month = _day_and_month(first_number, second_number, column.dayfirst)
    is_month_alone = date.length().equals(len("2024-01")) & third.equals("")
    last_day = case((is_month_alone, 1.0), otherwise=_whole(query, third, 1, 2))

    forms = [
        (~leading_year.is_null(), [leading_year, second_number, last_day]),
        (~first_month.is_null(), [trailing_year, first_month, second_number]),
        (~second_month.is_null(), [trailing_year, second_month, first_number]),
        (~first_number.is_null(), [trailing_year, month, day]),
    ]
    parts = []
    for position, role in enumerate(("year", "month", "day")):
        branches = [(is_form, values[position]) for is_form, values in forms]
        parts.append(query.let(role, case(*branches).cast("DOUBLE")))
    return parts


def _with_dashes(query: Query, date: Formula) -> Formula:
    """Write 31/01/2024, 20240131 and "jan 31, 2024" with dashes between their parts."""
    is_compact = query.dialect.matches(date, "[12][09]" + "[0-9]" * 6)
    spread = joined([date.first(4), "-", date.after(4).first(2), "-", date.after(6)])
    has_name = query.dialect.matches(date, "*[a-z]*")
    named = date.replace(", ", " ").replace(". ", " ").replace(" ", "-")
    numeric = date.replace("/", "-").replace(".", "-")
    return query.let("date", case((is_compact, spread), (has_name, named), otherwise=numeric))


def _day_and_month(
    first: Formula, second: Formula, dayfirst: bool | None
) -> tuple[Formula, Formula]:
    if dayfirst is not None:
        return (first, second) if dayfirst else (second, first)
    # With no known order, only a date that can be read in one way is read.
    has_day_first = (first > len(MONTHS)) | first.equals(second)
    has_month_first = second > len(MONTHS)
    day = case((has_day_first, first), (has_month_first, second))
    return day, case((has_day_first, second), (has_month_first, first))


def _trailing_year(query: Query, text: Formula, first_year: int | None) -> Formula:
    full_year = _whole(query, text, 4, 4)
    if first_year is None:
        return full_year
    year = _whole(query, text, 2, 2) + first_year // 100 * 100
    return coalesce(full_year, case((year < first_year, year + 100), otherwise=year))


def _named_month(text: Formula) -> Formula:
    return switch(text.first(3), [(name, number) for number, name in enumerate(MONTHS, 1)])


def _seconds(query: Query, time: Formula) -> Formula:
    """Count the seconds from midnight in UTC, in a time such as 9:30 pm or 21:30:05.5+01:00."""
    ending = query.let("ending", time.trim("0123456789:.", "LEADING"))
    clock = query.let("clock", time.first(time.length() - ending.length()))
    hour_text, minute_text, second_text = _three_parts(query, clock, ":")
    hour = _whole(query, hour_text, 1, 2)
    minute = _whole(query, minute_text, 2, 2)
    written_second = query.dialect.plain_number(second_text).cast("DOUBLE")
    second = query.let("second", case((second_text.equals(""), 0.0), otherwise=written_second))

    zone = query.let("zone", ending.trim(" ").replace(":", ""))
    hour_of_half_day = case((hour.equals(12), 0.0), (hour.is_between(1, 11), hour))
    hours = case(
        (zone.is_in(NAMES_OF_UTC), hour),
        (zone.equals("am"), hour_of_half_day),
        (zone.equals("pm"), hour_of_half_day + 12),
        otherwise=hour - _hours_ahead(query, zone),
    )
    exists = (hour < 24) & (minute < 60) & (second < 60)
    return query.let("seconds", case((exists, hours * 3600 + minute * 60 + second)))


def _hours_ahead(query: Query, zone: Formula) -> Formula:
    """Read an offset from UTC, such as +01 or -0330."""
    sign = switch(zone.first(1), [("+", 1), ("-", -1)])
    hours = _whole(query, zone.after(1).first(2), 2, 2)
    has_no_minutes = zone.length().equals(len("+01"))
    minutes = case((has_no_minutes, 0.0), otherwise=_whole(query, zone.after(3), 2, 2))
    return sign * (hours + minutes / 60.0)


def _three_parts(query: Query, text: Formula, separator: str) -> list[Formula]:
    """Split a text at its first two separators. A part that it lacks is empty."""
    parts = []
    for _ in range(2):
        end = joined([text, separator]).position_of(separator)
        parts.append(query.let("part", text.first(end - 1)))
        text = query.let("rest", text.after(end))
    return [*parts, text]


def _whole(query: Query, text: Formula, fewest_digits: int, most_digits: int) -> Formula:
    """Read a whole number with this many digits. Any other text gives NULL."""
    has_only_digits = ~query.dialect.matches(text, "*[^0-9]*")
    is_whole = text.length().is_between(fewest_digits, most_digits) & has_only_digits
    return query.let("whole", case((is_whole, text.cast("DOUBLE"))))
