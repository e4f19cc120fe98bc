"""Read one sheet of an Excel or OpenDocument workbook, as it looks on the screen.

A merged cell has its value in all the cells that it spans, and a percentage is marked as one.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from warnings import catch_warnings
from xml.etree.ElementTree import Element, ParseError, iterparse
from zipfile import ZipFile, is_zipfile

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from logitlab.data.formats.locator import HEAD_ROWS, locate_table, matches
from logitlab.data.formats.raw_table import Percent, RawTable, ReadOptions
from logitlab.errors import UserError, counted, quoted, suggestion

SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
LARGEST_EXACT_INTEGER = 2**53  # of a float

STYLES = "xl/styles.xml"
# Excel's built-in formats 9 and 10 are 0% and 0.00%.
PERCENT_STYLE = re.compile(rb"""numFmtId=["'](9|10)["']|formatCode=("[^"]*|'[^']*)%""")
# A percent sign in quotes or after a backslash is only shown, and does not scale the number.
LITERAL_IN_FORMAT = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')

Grid = list[list[Any]]

TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


class Merge(NamedTuple):
    """These are the first and last rows and columns of a merged cell, counted from 0."""

    top: int
    left: int
    bottom: int
    right: int


def read_workbook(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """Yield the sheet's table. It is one piece, since a sheet can only be loaded whole."""
    is_excel = path.suffix.lower() != ".ods"  # Calamine gives merged cells for Excel only.
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            name = _sheet_name(book, path, options)
            sheet = book.get_sheet_by_name(name, load_merged_cells=is_excel)
            rows = _rows(sheet)
    except CalamineError as error:
        raise UserError(f"{path.name} cannot be read as a workbook: {error}") from None
    merges = _merges(sheet) if is_excel else _open_document_layout(rows, path, sheet)
    if _has_percent_style(path):
        _mark_percentages(rows, path, sheet)
    spread_count = _spread_merged_cells(rows, merges, options)

    cells = locate_table(rows, path.name, options)
    notes = list(cells.notes)
    if spread_count:
        merged = counted(spread_count, "merged cell")
        notes.append(f"Gave the value of {merged} to every row and column that each spans.")
    columns = {name: _in_one_type(column) for name, column in cells.frame.items()}
    yield replace(cells, frame=pd.DataFrame(columns), notes=notes)


def _sheet_name(book: CalamineWorkbook, path: Path, options: ReadOptions) -> str:
    """Return the sheet that was named, or else the only visible one with the wanted columns."""
    if options.sheet is not None:
        if options.sheet not in book.sheet_names:
            hint = suggestion(options.sheet, book.sheet_names)
            raise UserError(f'{path.name} has no sheet "{options.sheet}". {hint}')
        return options.sheet
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if not names:
        raise UserError(f"{path.name} has no visible sheet of cells. Set data.sheet=NAME.")
    if len(names) == 1:
        return names[0]
    match_counts = {}
    for name in names:
        head = _rows(book.get_sheet_by_name(name, load_merged_cells=False), HEAD_ROWS)
        match_counts[name] = max(matches(head, options.wanted), default=0)
    most_matches = max(match_counts.values())
    best = [name for name in names if match_counts[name] == most_matches]
    if len(best) > 1 and most_matches:
        raise UserError(
            f"{path.name} has these columns on the sheets {quoted(best)}. Set data.sheet=NAME."
        )
    return best[0]


def _rows(sheet: CalamineSheet, most_rows: int | None = None) -> Grid:
    """Return the cells from the first row and the first column that hold anything."""
    return [list(map(_text_or_number, row)) for row in sheet.to_python(nrows=most_rows)]


def _text_or_number(cell: Any) -> str | int | float:
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) <= LARGEST_EXACT_INTEGER
        return int(cell) if is_whole else cell
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return cell if isinstance(cell, int) else str(cell)


def _merges(sheet: CalamineSheet) -> list[Merge]:
    """Return the merged cells, by their places in the grid that `_rows` gives."""
    first_row, first_column = sheet.start or (0, 0)
    return [
        Merge(top - first_row, left - first_column, bottom - first_row, right - first_column)
        for (top, left), (bottom, right) in sheet.merged_cell_ranges
    ]


def _has_percent_style(path: Path) -> bool:
    """Say whether any cell may be a percentage. Looking at each cell's format is slow."""
    if not is_zipfile(path):
        return False
    with ZipFile(path) as archive:
        return STYLES in archive.namelist() and bool(PERCENT_STYLE.search(archive.read(STYLES)))


def _mark_percentages(rows: Grid, path: Path, sheet: CalamineSheet) -> None:
    """Replace each number that is shown as a percentage. Calamine does not give formats."""
    from openpyxl import load_workbook  # It is slow to import.

    if not rows:
        return
    first_row, first_column = sheet.start or (0, 0)
    # openpyxl warns of the features that it would lose on saving, and nothing is saved here.
    with path.open("rb") as file, catch_warnings(action="ignore"):
        book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        styled_rows = book[sheet.name].iter_rows(
            min_row=first_row + 1,
            max_row=first_row + len(rows),
            min_col=first_column + 1,
            max_col=first_column + len(rows[0]),
        )
        for row, styled_row in zip(rows, styled_rows, strict=False):
            for place, styled in enumerate(styled_row):
                if not isinstance(row[place], str) and _is_percent(styled.number_format or ""):
                    row[place] = Percent(row[place])


def _is_percent(number_format: str) -> bool:
    return "%" in number_format and "%" in LITERAL_IN_FORMAT.sub("", number_format)


def _in_one_type(cells: pd.Series) -> pd.Series:
    """Return a column as text or as numbers, unless it mixes them or holds percentages."""
    is_gap = cells == ""
    types = set(map(type, cells[~is_gap]))
    if types <= {str}:
        return cells.astype("str")
    if types <= {int, float}:
        return pd.to_numeric(cells.mask(is_gap))
    return cells


def _spread_merged_cells(rows: Grid, merges: list[Merge], options: ReadOptions) -> int:
    """Fill in the merged cells below the header, and return how many there were.

    Titles and footnotes are left in one cell, so that they are not taken for a header or for data.
    """
    merges = [merge for merge in merges if _holds_a_value(rows, merge)]
    if not merges:
        return 0
    header = _join_header_rows(rows, merges, options.wanted) if options.header else -1
    spread_count = 0
    for merge in merges:
        if merge.top <= header:
            continue
        value = rows[merge.top][merge.left]
        spanned_rows = rows[merge.top : merge.bottom + 1]
        data_rows = [row for row in spanned_rows if _has_other_cells(row, merge)]
        for row in data_rows:
            for column in range(merge.left, min(merge.right + 1, len(row))):
                row[column] = value
        if data_rows:
            spread_count += 1
    return spread_count


def _holds_a_value(rows: Grid, merge: Merge) -> bool:
    is_inside = 0 <= merge.top < len(rows) and 0 <= merge.left < len(rows[0])
    return is_inside and rows[merge.top][merge.left] != ""


def _has_other_cells(row: list[Any], merge: Merge) -> bool:
    return any(cell != "" for cell in row[: merge.left] + row[merge.right + 1 :])


def _join_header_rows(rows: Grid, merges: list[Merge], wanted: tuple[str, ...]) -> int:
    """Return the header's last row, after moving there the names that are merged down to it.

    A header of two rows has "Pressure" above "systolic" and "diastolic", and "age" across both.
    """
    head = [list(row) for row in rows[:HEAD_ROWS]]
    for merge in merges:
        for row in head[merge.top + 1 : merge.bottom + 1]:
            row[merge.left] = head[merge.top][merge.left]
    match_counts = matches(head, wanted)
    if not any(match_counts):
        return -1
    first = match_counts.index(max(match_counts))
    tall_names = [merge for merge in merges if merge.top <= first <= merge.bottom]
    last = min(max((merge.bottom for merge in tall_names), default=first), len(rows) - 1)
    first = min((merge.top for merge in tall_names), default=first)
    for upper_row in reversed(rows[first:last]):
        for column, name in enumerate(upper_row):
            if rows[last][column] == "":
                rows[last][column] = name
            upper_row[column] = ""
    return last


# Calamine gives neither the merged cells nor the percentages of an OpenDocument sheet.


def _open_document_layout(rows: Grid, path: Path, sheet: CalamineSheet) -> list[Merge]:
    """Mark the percentages in `rows`, and return the merged cells."""
    start = sheet.start or (0, 0)
    merges = []
    top = -start[0]
    for row in _row_elements(path, sheet.name):
        row_places = range(top, top + _count(row, "number-rows-repeated"))
        left = -start[1]
        for cell in row:
            column_places = range(left, left + _count(cell, "number-columns-repeated"))
            bottom = top + _count(cell, "number-rows-spanned") - 1
            right = left + _count(cell, "number-columns-spanned") - 1
            if bottom > top or right > left:
                merges.append(Merge(top, left, bottom, right))
            if cell.get(VALUE_TYPE) == "percentage":
                for row_place, column_place in product(row_places, column_places):
                    rows[row_place][column_place] = Percent(rows[row_place][column_place])
            left = column_places.stop
        top = row_places.stop
    return merges


def _row_elements(path: Path, sheet: str) -> Iterator[Element]:
    is_in_sheet = False
    with ZipFile(path) as archive, archive.open("content.xml") as content:
        try:
            for event, element in iterparse(content, ("start", "end")):
                if element.tag == f"{TABLE}table":
                    is_in_sheet = event == "start" and element.get(f"{TABLE}name") == sheet
                elif element.tag == f"{TABLE}table-row" and event == "end":
                    if is_in_sheet:
                        yield element
                    element.clear()
        except ParseError as error:
            raise UserError(f"{path.name} cannot be read as a workbook: {error}") from None


def _count(element: Element, attribute: str) -> int:
    return int(element.get(f"{TABLE}{attribute}", 1))
