"""Find an OpenDocument sheet's merged cells and percentages, which Calamine does not give."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, iterparse
from zipfile import ZipFile

from logitlab.data.formats.merged_cells import Grid, Merge
from logitlab.data.formats.raw_table import Percent
from logitlab.errors import UserError

TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def apply_layout(rows: Grid, path: Path, sheet: str, start: tuple[int, int]) -> list[Merge]:
    """Mark the percentages in `rows`, and return the merged cells. The rows begin at `start`."""
    merges = []
    top = -start[0]
    for row in _row_elements(path, sheet):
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
