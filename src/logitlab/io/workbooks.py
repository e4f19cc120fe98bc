"""Excel and OpenDocument workbooks, as rows of text."""

from collections.abc import Iterator
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from logitlab.errors import UserError, quoted, suggestion
from logitlab.io.locator import HEAD_ROWS, matches
from logitlab.io.raw_table import ReadOptions

SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def workbook_rows(path: Path, reading: ReadOptions) -> Iterator[list[str]]:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            rows = _rows(book, _sheet(book, path, reading))
    except CalamineError as error:
        raise UserError(f"{path.name} cannot be read as a workbook: {error}") from None
    return rows


def _sheet(book: CalamineWorkbook, path: Path, reading: ReadOptions) -> str:
    """The one that was named, or else the only one with the wanted columns."""
    names = book.sheet_names
    if reading.sheet is not None and reading.sheet not in names:
        hint = suggestion(reading.sheet, names)
        raise UserError(f'{path.name} has no sheet "{reading.sheet}". {hint}')
    if reading.sheet is not None or len(names) == 1:
        return reading.sheet or names[0]
    scores = {}
    for name in names:
        head = list(_rows(book, name, HEAD_ROWS))
        scores[name] = max(matches(head, reading.wanted), default=0)
    best = [name for name in names if scores[name] == max(scores.values())]
    if len(best) > 1 and scores[best[0]]:
        raise UserError(
            f"{path.name} has these columns on the sheets {quoted(best)}. Set data.sheet=NAME."
        )
    return best[0]


def _rows(book: CalamineWorkbook, sheet: str, most: int | None = None) -> Iterator[list[str]]:
    cells = book.get_sheet_by_name(sheet, load_merged_cells=False)
    return map(_as_text, cells.to_python(nrows=most))


def _as_text(row: list) -> list[str]:
    return [repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
