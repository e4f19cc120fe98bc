"""A workbook is read as it looks on the screen."""

from datetime import date, timedelta
from zipfile import ZipFile

import pytest
from case_files import Case
from openpyxl import Workbook
from support import coefficients, patients

from logitlab.data.formats.raw_table import Percent, ReadOptions
from logitlab.data.formats.reading import read_cells


def book_of(rows, merged=()):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    return book


def read(book, folder, **options):
    book.save(folder / "a.xlsx")
    return read_cells(folder / "a.xlsx", ReadOptions(("ill",), **options))


def test_text_among_stored_numbers_shows_the_decimal_mark_of_the_workbook(cli):
    rows = patients().assign(income=lambda rows: 40 * rows["age"] + rows.index % 97)
    rows["dose"] = rows["dose"].round(1)
    cli.fit(rows, "ill", "penalty=none")
    expected = coefficients()["estimate"].to_dict()
    rows["dose"] = [f"{dose}".replace(".", ",") if dose % 1 else dose for dose in rows["dose"]]
    rows["income"] = [f"{n / 1000:.3f}" if n >= 1000 else n for n in rows["income"]]
    rows.to_excel("typed.xlsx", index=False)
    cli.fit("typed.xlsx", "ill", "penalty=none")
    assert coefficients()["estimate"].to_dict() == pytest.approx(expected)


def test_excel_merged_cells(case, cli):
    cli.fit(case.folder / "train.xlsx", case.target, "penalty=none")
    assert case.gives()
    assert case.gives("se", "se")


@pytest.mark.parametrize("trained_on", ["train.csv", "train.xlsx"])
def test_percentages_mean_the_same_in_csv_and_excel(trained_on, cli):
    case = Case(cli, "percent-in-csv-and-excel")
    cli.fit(case.folder / trained_on, case.target, "penalty=none")
    for name in ("new.csv", "new.xlsx"):
        risk = cli.predict(case.folder / name).probability_1
        assert list(risk) == pytest.approx(case["new_probability"], abs=1e-5)


@pytest.mark.parametrize("for_scoring", [False, True])
def test_merged_titles_and_names_do_not_become_data(for_scoring, tmp_path):
    rows = [
        [],
        [None, "ill"],
        [None, "ward", "Pressure", None, "ill"],
        [None, None, "high", "low"],
        [None, "east", 120, 80, "yes"],
        [None, None, 130, 85, "no"],
        [None, "west", 140, None, "no"],
    ]
    book = book_of(rows, ["B2:E2", "B3:B4", "C3:D3", "E3:E4", "B5:B6"])
    cells = read(book, tmp_path, for_scoring=for_scoring)
    assert list(cells.frame) == ["ward", "high", "low", "ill"]
    assert list(cells.frame.ward) == ["east", "east", "west"]
    assert list(cells.frame.low.isna()) == [False, False, True]
    assert "1 merged cell " in cells.notes[-1]


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    book = book_of([["age", "ill"], [1, "old"]])
    book.active.sheet_state = "hidden"
    visible = book.create_sheet("Now")
    visible.append(["age", "ill"])
    visible.append([2, "new"])
    book.active = visible
    assert list(read(book, tmp_path).frame.ill) == ["new"]
    assert list(read(book, tmp_path, sheet="Sheet").frame.ill) == ["old"]


def test_each_cell_keeps_what_is_stored(tmp_path):
    rows = [
        [None, "ill", "day", "stay", "dose", "share"],
        [None, True, date(2024, 2, 1), timedelta(hours=30), 1.234, 0.5],
        [None, False, date(2024, 2, 2), timedelta(minutes=1), "1,5", 50],
    ]
    book = book_of([[], *rows])
    book.active["F3"].number_format = "0.0%"
    book.active["F4"].number_format = '0"%"'
    cells = read(book, tmp_path)
    assert cells.decimal is None
    assert cells.frame.to_dict("list") == {
        "ill": ["true", "false"],
        "day": ["2024-02-01", "2024-02-02"],
        "stay": [108_000, 60],
        "dose": [1.234, "1,5"],
        "share": [0.5, 50],
    }
    assert list(map(type, cells.frame.share)) == [Percent, int]


OPEN_DOCUMENT = """<office:document-content
xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0"
xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0">
<office:body><office:spreadsheet><table:table table:name="Data">
<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>
<table:table-row><table:table-cell/>
<table:table-cell office:value-type="string" office:string-value="share"/>
<table:table-cell office:value-type="string" office:string-value="ill"/></table:table-row>
<table:table-row><table:table-cell/>
<table:table-cell office:value-type="percentage" office:value="0.5" table:number-rows-spanned="2"/>
<table:table-cell office:value-type="float" office:value="1"/></table:table-row>
<table:table-row><table:table-cell/><table:covered-table-cell/>
<table:table-cell office:value-type="float" office:value="0"/></table:table-row>
</table:table></office:spreadsheet></office:body></office:document-content>"""


def test_open_document_has_merged_cells_and_percentages_too(tmp_path):
    with ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", OPEN_DOCUMENT.replace(">\n", ">"))
    frame = read_cells(tmp_path / "a.ods", ReadOptions(("ill",))).frame
    assert frame.to_dict("list") == {"share": [0.5, 0.5], "ill": [1, 0]}
    assert set(map(type, frame.share)) == {Percent}
