"""A query reads a number as the database stores it, or as it was written in training."""

import sys
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
from sqlglot import exp

from logitlab.data.labels import FLAG_DIGITS, label_key
from logitlab.data.numbers import IMPLAUSIBLE_FACTOR, NumberFormat, likely_values, parse_numbers
from logitlab.data.schema import Column
from logitlab.scoring.model import Model
from logitlab.scoring.refusals import NEAR_FACTOR, PlausibleSizes, columns_by_mark
from logitlab.scoring.sql.dialects import Dialect
from logitlab.scoring.sql.formula import NULL, Formula, case, coalesce, joined, switch, total
from logitlab.scoring.sql.query import Query, trimmed_text, unreadable_flag

# PostgreSQL stops at an overflow or an underflow, and no product of values within these sizes has
# one. A larger value has already made a probability 0 or 1, and a smaller one has no effect.
LARGEST_VALUE = 1e120
SMALLEST_VALUE = 1e-60
SIGNS_BELOW = ("<=", "<", "\N{LESS-THAN OR EQUAL TO}")
SIGNS_ABOVE = (">=", ">", "\N{GREATER-THAN OR EQUAL TO}")

# These patterns are sought in a cell that has a space at each end.
THREE_DIGITS = "[0-9][0-9][0-9][^0-9.,eE]"
HAS_TWO_READINGS = [f"[^0-9.,][1-9]{'[0-9]' * more}[.,]{THREE_DIGITS}" for more in range(3)]
HAS_NO_THIRD_DECIMAL = "*[.,][0-9][0-9]0*"
SHOWS_MARK = [
    "[0-9]{}[0-9][^0-9.,]",
    "[0-9]{}[0-9][0-9][^0-9.,]",
    "[0-9]{}[0-9][0-9][0-9][0-9]",
    "[^0-9]0{}[0-9]",
]


class Doubts:
    """`predict` refuses a cell such as 3.750 that may well mean 3750. See `OtherDecimalMark`."""

    def __init__(self, query: Query, model: Model) -> None:
        self.query = query
        self.model = model
        self.columns_by_mark = columns_by_mark(model.data)
        self._rows_showing: dict[str, Formula] = {}

    def without_doubtful(self, column: Column, value: Formula) -> Formula:
        """Give NULL in place of the value of a text that is in doubt."""
        mark = column.decimal or "point"
        if column.name not in self.columns_by_mark.get(mark, {}):
            return value
        other = PlausibleSizes.of(self.model, column, NEAR_FACTOR)
        own = PlausibleSizes.of(self.model, column, IMPLAUSIBLE_FACTOR)
        dialect = self.query.dialect
        cell = self.query.cell(column.name)
        text = trimmed_text(cell)
        size = value.apply(exp.Abs)
        is_round = dialect.matches(text, HAS_NO_THIRD_DECIMAL)

        # A cell that was read as a fraction, such as 3.75, is in doubt if 3750 fits better.
        as_fraction = size.is_between(max(1, other.least / 1000), min(999.999, other.most / 1000))
        if not own.are_whole:
            is_strange = ~size.is_between(own.least, own.most)
            as_fraction &= is_strange | ~is_round if own.lack_third_decimal else is_strange
        # A cell that was read as thousands, such as 3750, is in doubt if 3.75 fits better.
        as_thousands = size.is_between(max(1000, other.least * 1000), min(1e6, other.most * 1000))
        as_thousands &= ~size.is_between(own.least, own.most)
        if other.lack_third_decimal:
            as_thousands &= is_round
        has_two_readings = dialect.matches_any(joined([" ", text, " "]), HAS_TWO_READINGS)
        is_in_doubt = (as_fraction | as_thousands) & has_two_readings & ~self._row_shows(mark)
        sure = case((dialect.is_stored_number(cell), value), (is_in_doubt, NULL), otherwise=value)
        return self.query.let("sure", sure)

    def _row_shows(self, mark: str) -> Formula:
        """Tell whether a text of the row shows this mark. One with the other is never read."""
        if mark not in self._rows_showing:
            dialect = self.query.dialect
            patterns = [shown.format("[.]" if mark == "point" else ",") for shown in SHOWS_MARK]
            predictors = {column.name for column in self.model.data.plain_columns}
            cells = [
                self.query.cell(name) for name in self.columns_by_mark[mark] if name in predictors
            ]
            shows = [
                case(
                    (dialect.is_stored_number(cell), 0),
                    (dialect.matches_any(joined([" ", cell.cast("TEXT"), " "]), patterns), 1),
                    otherwise=0,
                )
                for cell in cells
            ]
            self._rows_showing[mark] = self.query.let("marks", total(shows)) > 0
        return self._rows_showing[mark]


def read_number(query: Query, column: Column, doubts: Doubts) -> tuple[Formula, Formula]:
    """Return a column's value, which is NULL in a gap, and the flag of its unreadable cells."""
    dialect = query.dialect
    cell = query.cell(column.name)
    stored = dialect.stored_number(cell)
    if column.needs_unit:
        stored = case((stored.equals(0), stored))
    written = _spelt_value(query, column, trimmed_text(cell))
    parsed = query.let("parsed", case((dialect.is_stored_number(cell), stored), otherwise=written))
    parsed = doubts.without_doubtful(column, parsed)

    size = parsed.apply(exp.Abs)
    is_finite = size <= sys.float_info.max  # NaN is not, in any of the databases.
    codes = _missing_codes(column)
    value = case(
        *([(parsed.is_in(codes), NULL)] if codes else []),
        (size < SMALLEST_VALUE, 0.0),
        (is_finite, parsed.clip(-LARGEST_VALUE, LARGEST_VALUE)),
    )
    value = query.let("number", value.cast("DOUBLE"))
    return value, unreadable_flag(dialect, column, cell, is_finite)


def _spelt_value(query: Query, column: Column, text: Formula) -> Formula:
    """Read a number, or one of the flags and bounds that the column's format allows."""
    readings = [_value_with_unit(query, column, text)]
    if column.zeros:
        readings.insert(0, case((text.lower().is_in(list(column.zeros)), 0.0)))
    if column.is_flag:
        digits = [(word, float(digit)) for word, digit in FLAG_DIGITS.items()]
        readings.append(switch(text.lower(), digits))
    if column.below is not None:
        limit = _limit(query, column, _without_prefix(text, SIGNS_BELOW))
        readings.append(case((limit <= column.below, limit)))
    if column.above is not None:
        without_sign = coalesce(_without_prefix(text, SIGNS_ABOVE), _without_suffix(text, "+"))
        limit = _limit(query, column, without_sign)
        readings.append(case((limit >= column.above, limit)))
    return coalesce(*readings)


def _limit(query: Query, column: Column, text: Formula) -> Formula:
    return query.let("limit", _value_with_unit(query, column, query.let("bound", text)))


def _value_with_unit(query: Query, column: Column, text: Formula) -> Formula:
    unit = column.unit
    if not unit:
        return _value_of_digits(query, column, text)
    without_unit = coalesce(
        _without_prefix(text, [unit]),
        joined(["-", _without_prefix(text, [f"-{unit}"])]),
        _without_suffix(text, unit),
        text,
    )
    digits = query.let("digits", without_unit)
    value = _value_of_digits(query, column, digits)
    if not column.needs_unit:
        return value
    value = query.let("value", value)
    return case((~digits.equals(text) | value.equals(0), value))


def _without_prefix(text: Formula, prefixes: Sequence[str]) -> Formula:
    """Remove the first of these prefixes that the text has. Any other text gives NULL."""
    branches = [
        (text.first(len(start)).equals(start), text.after(len(start))) for start in prefixes
    ]
    return case(*branches).trim(" ")


def _without_suffix(text: Formula, suffix: str) -> Formula:
    start = text.without_last(len(suffix))
    return case((joined([start, suffix]).equals(text), start)).trim(" ")


def _value_of_digits(query: Query, column: Column, digits: Formula) -> Formula:
    if column.training_quantiles:
        return _value_by_either_mark(query, column.training_quantiles, digits)
    if column.decimal == "comma":
        digits = query.let("digits", _with_marks_swapped(digits))
    return _value_by_point(query.dialect, digits, column.groups_thousands)


def _with_marks_swapped(digits: Formula) -> Formula:
    """Write 1.234,5 as 1,234.5. A semicolon holds the place, so one in the cell is spoilt first."""
    return digits.replace(";", "x").replace(",", ";").replace(".", ",").replace(";", ".")


def _value_by_point(dialect: Dialect, digits: Formula, may_be_grouped: bool) -> Formula:
    plain = dialect.plain_number(digits)
    if not may_be_grouped:
        return plain
    ungrouped = dialect.plain_number(digits.replace(",", ""))
    return coalesce(plain, case((dialect.is_grouped(digits), ungrouped)))


def _value_by_either_mark(query: Query, quantiles: tuple[float, ...], digits: Formula) -> Formula:
    """A model of version 1 stored no decimal mark, so its training values decide about 1,048."""
    dialect = query.dialect
    by_point = query.let("by_point", _value_by_point(dialect, digits, may_be_grouped=True))
    swapped = case((~dialect.matches(digits, "*[eE]*"), _with_marks_swapped(digits)))
    swapped = query.let("digits", swapped)
    by_comma = query.let("by_comma", _value_by_point(dialect, swapped, may_be_grouped=True))
    point_size = by_point.apply(exp.Abs)
    comma_size = by_comma.apply(exp.Abs)
    branches = []
    for has_point in (True, False):
        thousands = comma_size if has_point else point_size
        has_mark = point_size < comma_size if has_point else point_size > comma_size
        for first, last, takes_point in _likely_marks(quantiles, has_point):
            is_in_run = has_mark & thousands.is_between(first, last)
            branches.append((is_in_run, by_point if takes_point else by_comma))
    has_two_readings = ~by_point.equals(by_comma)
    return case((has_two_readings, case(*branches)), otherwise=coalesce(by_point, by_comma))


@cache  # The pixels of an image share their quantiles.
def _likely_marks(quantiles: tuple[float, ...], has_point: bool) -> list[tuple[int, int, bool]]:
    """Ask how `predict` reads each cell from 1.000 to 999.999, or from 1,000 to 999,999.

    Each run of cells that are read alike gives its first and last digits, and whether a point is
    taken as the decimal mark. The cells that `predict` leaves open are in no run.
    """
    thousands = np.arange(1000.0, 1_000_000.0)
    fractions = thousands / 1000
    by_point, by_comma = (fractions, thousands) if has_point else (thousands, fractions)
    values = likely_values(by_point, by_comma, np.array(quantiles))
    runs = []
    for takes_point, reading in ((True, by_point), (False, by_comma)):
        edges = np.flatnonzero(np.diff(values == reading, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            runs.append((int(thousands[start]), int(thousands[stop - 1]), takes_point))
    return runs


def _missing_codes(column: Column) -> list[float]:
    """Return the numbers that `predict` takes for gaps. A code may have either decimal mark."""
    if not column.missing:
        return []
    written = NumberFormat(column.decimal or "point")
    keys = pd.Series([label_key(code) for code in column.missing], dtype="str")
    readings = np.append(parse_numbers(keys, written).values, pd.to_numeric(keys, errors="coerce"))
    candidates = np.unique(readings[np.isfinite(readings)])
    values = parse_numbers(pd.Series(candidates), written, column.missing).values
    return candidates[np.isnan(values)].tolist()
