"""Infer how a column writes its numbers: its decimal mark and its unit.

Some cells only look like numbers. Codes, lists of options and quantities on different scales are
recognised here too. `numbers.py` reads the cells once their format is known.
"""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.arrays import Floats
from logitlab.data.formats.raw_table import Decimal, MixedCells, RawTable, cell_error
from logitlab.data.labels import missing_among_numbers
from logitlab.data.numbers import (
    WITH_COMMA,
    WITH_POINT,
    NumberFormat,
    normalised,
    without_ornaments,
    without_unit,
)
from logitlab.errors import UserError

# A file's decimal mark shows in its first rows and columns, if it shows at all.
ROWS_FOR_FILE_MARK = 1000
COLUMNS_FOR_FILE_MARK = 100
# This many different spellings of a column, spread over it, show its mark and its unit.
MOST_SPELLINGS = 2000
# Letters joined to this many different numbers or fewer make codes, such as 1A, 2A and 3A.
MOST_CODES = 10
# A mark shown by a twentieth of the telling cells or fewer is a slip, and not the column's way.
SLIP_SHARE = 0.05

# A plain cell has no leading zero and no capital E, either of which may show a code.
_PLAIN_OR_GAP = r"^(-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[+-]?[0-9]+)?|NA|\?|)$"
_UNIT = r"^[^\d]{0,2}?[$€£¥₹] ?|(?: ?[%$€£¥₹]| ?[^\W\d][^\d]{0,10}\d?|\s?°\w?)$"

# One or two odd cells are slips. This many, if they are also this share of a column, are its way.
FEWEST_CELLS = 3
SMALLEST_SHARE_OF_CODES = 0.01
# Up to this share of odd cells, the check of stray text stops the run and names their rows.
LARGEST_SHARE_OF_SLIPS = 0.05
# Months, days, bands and doses have no more different values than this. Measurements do.
MOST_STEPS_OF_A_SCALE = 31
LEAST_SHARE_OF_QUANTITIES = 0.9  # With fewer, a column is not one of measurements.

MAGNITUDES = ("k", "K", "M", "MM", "mn", "B", "bn", "thousand", "million", "billion")
_UNITS = (
    "[kmµμun]?g|[kcm]?m|[dmc]?l|lbs?|oz|st|in|ft|mi|[kmgt]b|°? ?[cf]|%|[$€£¥₹]|usd|eur|gbp"
    "|m?s|secs?|mins?|h|hrs?|d|wks?|mo|y|yrs?|(?:second|minute|hour|day|week|month|year)s?"
    "|[a-zµμ]+/[a-z]+"
)
# Beside a bare number, these may mark the small values of a column that is in a larger unit.
_SMALLER_UNITS = (
    r"(?:m?s|sec|second|min|minute|h|hr|hour|d|day|w|wk|week|mo|mon|mth|month|oz|ounce|in|cent)s?\.?"
    "(?: old)?"
)
# A column that goes down to this may have smaller values, which would be written in another unit.
SMALL_VALUE = 3
_NUMBER = r"[0-9][0-9.,]*"
_QUANTITY = (
    rf"-?[$€£¥₹]? ?{_NUMBER} ?(?:{_UNITS}|{'|'.join(MAGNITUDES).lower()})?"
    r"|[0-9] ?(?:'|ft) ?[0-9]{1,2} ?(?:\"|''|in)?"  # feet and inches
    r"|[0-9]+:[0-9]{2}|[0-9]{1,3} ?- ?[0-9]{1,3}"  # a duration, or a range
)
# Examples are V45, 12A3 and 12E3. The letters I and O are left out, being slips for 1 and 0.
_LETTERED_CODE = r"[A-HJ-NP-Z][0-9]+(\.[0-9]+)?|[0-9]+[A-DF-HJ-NP-Z][0-9]+|[0-9]{2,}E[0-9]+"


@dataclass(frozen=True)
class _Marks:
    """Some cells, sorted by the decimal mark with which they can be read."""

    point_only: pd.Series  # such as 12.5 and 1,234,567
    comma_only: pd.Series  # such as 12,5 and 1.234.567
    either: pd.Series  # such as 1,234, which has two different values
    are_mostly_numbers: bool

    @classmethod
    def of(cls, digits: pd.Series) -> "_Marks":
        by_point = digits.str.fullmatch(WITH_POINT)
        by_comma = digits.str.fullmatch(WITH_COMMA)
        return cls(
            point_only=digits[by_point & ~by_comma],
            comma_only=digits[by_comma & ~by_point],
            either=digits[by_point & by_comma & digits.str.contains("[.,]")],
            are_mostly_numbers=bool((by_point | by_comma).sum() > len(digits) / 2),
        )

    def shown(self) -> set[Decimal]:
        """Return the marks that more than a slip shows."""
        slips = SLIP_SHARE * (len(self.point_only) + len(self.comma_only) + len(self.either))
        marks: set[Decimal] = set()
        if len(self.point_only) > slips:
            marks.add("point")
        if len(self.comma_only) > slips:
            marks.add("comma")
        return marks


def infer_number_format(
    cells: pd.Series, decimal_of_file: Decimal | None, is_declared: bool = False
) -> NumberFormat:
    """Find a column's format. The file's mark settles only what the column leaves open.

    A mark that `is_declared` was set by the user, and no cell can overrule it.
    """
    if cells.dtype == object:
        return _mixed_format(MixedCells.of(cells), decimal_of_file, is_declared)
    spread = cells.iloc[:: max(1, len(cells) // MOST_SPELLINGS)]
    if written := plain_formats(spread, 1, decimal_of_file, is_declared)[0]:
        return written

    text = normalised(spread.drop_duplicates())
    text = text[~missing_among_numbers(text)]
    unit = _only_unit(text)
    digits = without_unit(text, unit)
    marks = _Marks.of(without_ornaments(digits))
    decimal = decimal_of_file if is_declared else _decimal(marks, decimal_of_file, cells.name)
    decimal = decimal or "point"
    numbers = pd.concat(
        [marks.point_only if decimal == "point" else marks.comma_only, marks.either]
    )
    mark, other_mark = (".", ",") if decimal == "point" else (",", ".")
    has_fractions = numbers.str.contains(mark, regex=False).any()
    has_groups = numbers.str.contains(other_mark, regex=False).any()
    bare = text[(digits == text) & text.str.contains("[1-9]")]
    return NumberFormat(
        decimal=decimal,
        groups_thousands=bool(is_declared or has_groups or not has_fractions),
        unit=unit,
        needs_unit=unit == "%" and not (bare.str.fullmatch("[0-9.,]+")).any(),
    )


def file_decimal(cells: RawTable) -> Decimal | None:
    """Find the decimal mark that a file's numbers show or, where safe, its separator implies."""
    if cells.decimal:
        return cells.decimal
    head = cells.frame.iloc[:ROWS_FOR_FILE_MARK, :COLUMNS_FOR_FILE_MARK]
    texts = [text for _, text in head.select_dtypes("str").items()]
    # A workbook may store 35 as a number and 37,6 as text.
    mixed = [MixedCells.of(head[name]).text for name in head.columns[head.dtypes == "object"]]
    enough = max(FEWEST_CELLS, SLIP_SHARE * len(head))
    mixed = [text for text in mixed if (text != "").sum() >= enough]
    has_any_comma = any(text.str.contains(",", regex=False).any() for text in texts + mixed)
    if not has_any_comma and cells.separator != ";":
        return "point"
    of_texts = _marks_of_numbers(texts)
    shown = _shown_by(of_texts) or _shown_by(_marks_of_numbers(mixed))
    has_ambiguous_comma = any(marks.either.str.contains(",").any() for marks in of_texts)
    if len(shown) == 1:
        return shown.pop()
    if cells.separator == "," or (cells.separator != ";" and not has_ambiguous_comma):
        return "point"
    return None


def _marks_of_numbers(columns: list[pd.Series]) -> list[_Marks]:
    """Sort the cells of each column of text that holds numbers."""
    found = []
    for text in columns:
        marks = _Marks.of(without_ornaments(normalised(text[text != ""])))
        if marks.are_mostly_numbers and not are_lists(text[~missing_among_numbers(text)]):
            found.append(marks)
    return found


def _shown_by(columns: list[_Marks]) -> set[Decimal]:
    return {mark for marks in columns for mark in marks.shown()}


def plain_formats(
    cells: pd.Series, columns: int, decimal_of_file: Decimal | None, is_declared: bool
) -> list[NumberFormat | None]:
    """Find the formats of equally long columns that lie end to end, where that can be done quickly.

    A column gets None unless all its cells are plain numbers or gaps.
    """
    if cells.dtype == object or cells.empty:
        return [NumberFormat() if cells.dtype.kind in "iuf" else None] * columns
    if cells.dtype.kind in "iuf":
        values = cells.to_numpy(float, na_value=np.nan).reshape(columns, -1)
        have_fractions = (np.floor(values) < values).any(axis=1)
        return [NumberFormat(groups_thousands=not fractions) for fractions in have_fractions]

    def by_column(marks: pa.Array) -> np.ndarray:
        return marks.to_numpy(zero_copy_only=False).reshape(columns, -1)

    text = pa.array(cells.array).fill_null("")
    are_plain = np.asarray(by_column(pc.match_substring_regex(text, _PLAIN_OR_GAP)).all(axis=1))
    have_fractions = np.asarray(by_column(pc.match_substring(text, ".")).any(axis=1))
    if decimal_of_file != "point":
        are_plain &= ~have_fractions
    decimal = decimal_of_file or "point"
    return [
        NumberFormat(decimal, is_declared or not has_fractions) if is_plain else None
        for is_plain, has_fractions in zip(are_plain, have_fractions, strict=True)
    ]


def _mixed_format(
    cells: MixedCells, decimal_of_file: Decimal | None, is_declared: bool
) -> NumberFormat:
    """Only the text can show a decimal mark, and only the stored cells can be percentages."""
    written = infer_number_format(cells.text, decimal_of_file, is_declared)
    plain = cells.numbers[~cells.is_percent & ~np.isnan(cells.numbers)]
    if cells.is_percent.any() and not written.unit:
        has_bare_text = cells.text.str.fullmatch("[0-9.,]*[1-9][0-9.,]*").any()
        written = replace(written, unit="%", needs_unit=not has_bare_text)
    return replace(
        written,
        groups_thousands=written.groups_thousands and (is_declared or not (plain % 1).any()),
        needs_unit=written.needs_unit and not plain.any(),
    )


def _decimal(marks: _Marks, decimal_of_file: Decimal | None, column: object) -> Decimal | None:
    shown = marks.shown()
    if len(shown) == 1:
        return shown.pop()
    if len(marks.either) and marks.are_mostly_numbers and (shown or decimal_of_file is None):
        example = marks.either.iloc[0]
        advice = "Set data.decimal=point or data.decimal=comma, whichever marks the decimals."
        if shown:
            advice = "The column mixes both decimal marks: use one throughout."
        raise cell_error(
            f'Column "{column}"',
            f'In column "{column}", {example} may be {example.replace(",", ".")} or '
            f"{example.replace(',', '').replace('.', '')}. {advice}",
        )
    return decimal_of_file


def _only_unit(text: pd.Series) -> str:
    """Return the currency or unit that stands beside the numbers, if there is only one."""
    is_number = without_ornaments(text).str.fullmatch(f"{WITH_POINT}|{WITH_COMMA}")
    marked = text[~is_number & text.str.contains(r"\d")]
    units = marked.str.extract(f"({_UNIT})")[0].str.strip(" -+()").dropna().unique()
    if len(units) != 1:
        return ""
    is_joined = units[0].isalpha() and not marked.str.contains(" ").any()
    if is_joined and len(marked) <= MOST_CODES:
        return ""
    return units[0]


def are_codes(sample: pd.Series, where: str) -> bool:
    """Say whether leading zeros or letters show that a column's digits are codes."""
    enough = max(FEWEST_CELLS, SMALLEST_SHARE_OF_CODES * len(sample))
    if sample.str.fullmatch(_LETTERED_CODE).sum() >= enough:
        return True
    padded = sample[sample.str.fullmatch(r"0[0-9]+|0[0-9]{2}\.[0-9]+")]
    if len(padded) < min(enough, len(sample) / 2) or padded.empty:
        return False
    if padded.str.len().max() > 2 or sample.nunique() <= MOST_STEPS_OF_A_SCALE:
        return True
    if sample.str.fullmatch("[1-9]|[0-9]+[.,][0-9]+").any():
        return False  # Codes would all be padded, and none would have decimals.
    raise cell_error(
        where,
        f"{where} has many values, some with a leading zero, as in {padded.iloc[0]}. "
        "Add it to data.numeric if they are measurements, or to data.categorical if they are "
        "codes.",
    )


def are_lists(cells: pd.Series) -> bool:
    """Say whether commas join the numbers of ticked options, as in 1 and "1,3" and "2,4"."""
    spellings = pd.Series(cells.unique(), dtype="str").str.strip()
    if not spellings.str.fullmatch("[0-9]{1,2}(, ?[1-9][0-9]?)*").all():
        return False
    answers = [[int(option) for option in text.split(",")] for text in spellings]
    lists = [answer for answer in answers if len(answer) > 1]
    if any(len(set(answer)) < len(answer) for answer in lists):
        return False  # Nobody ticks a box twice, but 2,2 is an ordinary number.
    later = {option for answer in lists for option in answer[1:]}
    if not later or later <= {5, 25, 75}:  # halves and quarters
        return False
    return len(later & {answer[0] for answer in answers}) > len(later) / 2


def refuse_mixed_forms(sample: pd.Series, unread: pd.Series, where: str) -> None:
    """Stop at measurements that are written in several ways, such as 62k and 56000.

    `unread` holds the cells of the sample that could not be read as numbers.
    """
    # Among numbers, any word after a number is a unit. Elsewhere it may be a street or a grade.
    any_unit = f"|{_NUMBER} [^0-9 ]{{2,12}}" if len(unread) <= len(sample) / 2 else ""
    odd = unread[unread.str.lower().str.fullmatch(f"(?:{_QUANTITY}{any_unit})")]
    if len(odd) < max(FEWEST_CELLS, LARGEST_SHARE_OF_SLIPS * len(sample)):
        return
    quantities = sample[sample.str.lower().str.fullmatch(f"(?:{_QUANTITY}{any_unit})")]
    if len(quantities) < LEAST_SHARE_OF_QUANTITIES * len(sample):
        return
    forms = quantities.str.replace(_NUMBER, "0", regex=True).str.removeprefix("-")
    other_forms = quantities[forms != forms[odd.index[0]]]
    if len(other_forms):
        raise _two_forms(where, odd.iloc[0], other_forms.iloc[0])


def is_remark(text: pd.Series, unit: str) -> bool:
    """Say whether the words beside one or two numbers are a note, such as a name, and no unit."""
    marked = text.str.contains(unit, regex=False).sum()
    if marked >= FEWEST_CELLS or marked > LARGEST_SHARE_OF_SLIPS * len(text):
        return False
    return unit not in MAGNITUDES and not re.fullmatch(f"{_UNITS}|{_SMALLER_UNITS}", unit.lower())


def refuse_two_scales(
    text: pd.Series, values: Floats, unit: str, where: str, by_size_alone: bool
) -> None:
    """Stop if only some cells have the unit, and the others may not be in that unit."""
    counts = np.isfinite(values) & (values != 0)  # Zero is the same in every unit.
    has_unit = text.str.contains(unit, regex=False).to_numpy()
    marked = counts & has_unit
    bare = counts & ~has_unit
    if not marked.any() or not bare.any():
        return
    if unit in MAGNITUDES or not _have_one_scale(np.abs(values[marked]), np.abs(values[bare])):
        raise _two_forms(where, text[marked].iloc[0], text[bare].iloc[0])
    if not by_size_alone and _may_be_smaller_unit(unit, values[marked], values[bare]):
        advice = f'If every number is in "{unit}", add the column to data.numeric.'
        raise _two_forms(where, text[marked].iloc[0], text[bare].iloc[0], advice)


def _may_be_smaller_unit(unit: str, marked: Floats, bare: Floats) -> bool:
    """Say whether the unit may be to the bare numbers as months are to years.

    Their sizes cannot show that, since 6 months and 6 years are the same number.
    """
    if re.fullmatch(_SMALLER_UNITS, unit.lower()):
        return True
    is_known = unit.lower() != "m" and re.fullmatch(_UNITS, unit.lower())  # An m may be a month.
    are_whole = (marked == marked.round()).all()
    return bool(unit[0].isalpha() and not is_known and are_whole and bare.min() <= SMALL_VALUE)


def _have_one_scale(first: Floats, second: Floats) -> bool:
    """Say whether the smaller group's median is an ordinary value in the larger group."""
    smaller, larger = sorted([first, second], key=len)
    if len(smaller) < 2 * FEWEST_CELLS:  # A few cells may be extreme by chance.
        low, high = larger.min() / 2, larger.max() * 2
    else:
        low, high = np.quantile(larger, [0.05, 0.95])
    return bool(low <= np.median(smaller) <= high)


def _two_forms(where: str, first: str, second: str, advice: str = "") -> UserError:
    message = (
        f'{where} has both "{first}" and "{second}", which may not be on one scale. Write all its '
        f"numbers in one form and unit, or add it to data.categorical or data.exclude. {advice}"
    )
    return cell_error(where, message.strip())
