"""Find how a column's numbers are written: its decimal mark and its unit."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.data.formats.cell_error import cell_error
from logitlab.data.formats.raw_table import Decimal, RawTable
from logitlab.data.labels import missing_among_numbers
from logitlab.data.lookalikes import are_lists
from logitlab.data.numbers import (
    WITH_COMMA,
    WITH_POINT,
    NumberFormat,
    normalised,
    without_ornaments,
    without_unit,
)
from logitlab.data.stored import MixedCells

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


def file_decimal(cells: RawTable) -> Decimal | None:
    """Find the decimal mark that a file's numbers show or, where safe, its separator implies."""
    if cells.decimal:
        return cells.decimal
    head = cells.frame.iloc[:ROWS_FOR_FILE_MARK, :COLUMNS_FOR_FILE_MARK].select_dtypes("str")
    shown: set[Decimal] = set()
    has_ambiguous_comma = False
    has_any_comma = any(text.str.contains(",", regex=False).any() for _, text in head.items())
    if not has_any_comma and cells.separator != ";":
        return "point"
    for _, text in head.items():
        marks = _Marks.of(without_ornaments(normalised(text[text != ""])))
        if marks.are_mostly_numbers and not are_lists(text[~missing_among_numbers(text)]):
            shown |= marks.shown()
            has_ambiguous_comma |= bool(marks.either.str.contains(",").any())
    if len(shown) == 1:
        return shown.pop()
    if cells.separator == "," or (cells.separator != ";" and not has_ambiguous_comma):
        return "point"
    return None


def plain_format(
    cells: pd.Series, decimal_of_file: Decimal | None, is_declared: bool
) -> NumberFormat | None:
    """Find the format quickly if all cells are plain numbers or gaps. Otherwise return None."""
    return plain_formats(cells, 1, decimal_of_file, is_declared)[0]


def plain_formats(
    cells: pd.Series, columns: int, decimal_of_file: Decimal | None, is_declared: bool
) -> list[NumberFormat | None]:
    """Find the `plain_format` of each of several equally long columns, which lie end to end."""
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


def infer_number_format(
    cells: pd.Series, decimal_of_file: Decimal | None, is_declared: bool = False
) -> NumberFormat:
    """Find a column's format. The file's mark settles only what the column leaves open.

    A mark that `is_declared` was set by the user, and no cell can overrule it.
    """
    if cells.dtype == object:
        return _mixed_format(MixedCells.of(cells), decimal_of_file, is_declared)
    spread = cells.iloc[:: max(1, len(cells) // MOST_SPELLINGS)]
    if written := plain_format(spread, decimal_of_file, is_declared):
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
