"""Read one sheet of an Excel or OpenDocument workbook, as it looks on the screen."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any
from warnings import catch_warnings
from zipfile import ZipFile, is_zipfile

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from logitlab.data.formats import open_document
from logitlab.data.formats.locator import HEAD_ROWS, locate_table, matches
from logitlab.data.formats.merged_cells import Grid, Merge, spread_merged_cells
from logitlab.data.formats.raw_table import Percent, RawTable, ReadOptions
from logitlab.errors import UserError, counted, quoted, suggestion

SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
LARGEST_EXACT_INTEGER = 2**53  # of a float

STYLES = "xl/styles.xml"
# Excel's built-in formats 9 and 10 are 0% and 0.00%.
PERCENT_STYLE = re.compile(rb"""numFmtId=["'](9|10)["']|formatCode=("[^"]*|'[^']*)%""")
# A percent sign in quotes or after a backslash is only shown, and does not scale the number.
LITERAL_IN_FORMAT = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')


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
    if is_excel:
        merges = _merges(sheet)
    else:
        merges = open_document.apply_layout(rows, path, name, sheet.start or (0, 0))
    if _has_percent_style(path):
        _mark_percentages(rows, path, sheet)
    spread_count = spread_merged_cells(rows, merges, options)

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
