"""The report is opened from its file in a real browser, as on a phone and as printed."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader
from support import patients

from logitlab.cli import main

CHROMIUM = shutil.which("chromium")
PHONE = {"width": 390, "height": 844}
SHEET = {"width": 688, "height": 1017}  # A4 within its margins
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
LONG_NAME = "annual_household_income_before_tax_and_other_deductions"
# This gives each cell or label that wraps with fewer than six characters on a line, on average.
CRAMPED_TEXTS = """() => [...document.querySelectorAll("td, th, .forest div > :first-child")]
  .filter(cell => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    const lines = new Set([...range.getClientRects()].map(box => Math.round(box.top))).size;
    return lines > 2 && cell.textContent.trim().length / lines < 6;
  })
  .map(cell => cell.textContent)"""

BROKEN_INTERVALS = r"""() => [...document.querySelectorAll("td")].filter(cell => {
    const found = /\(\S+\sto\s\S+\)/.exec(cell.firstChild?.data ?? "");
    if (!found) return false;
    const range = document.createRange();
    range.setStart(cell.firstChild, found.index);
    range.setEnd(cell.firstChild, found.index + found[0].length);
    return [...range.getClientRects()].filter(box => box.width).length > 1;
  }).length"""


def two_classes():
    frame = patients(900).rename(columns={"age": LONG_NAME})
    frame["shop"] = [f"shop_with_a_rather_long_name_{row % 32}" for row in range(900)]
    return frame, ["inference.intervals=wald", "evaluation.by=[ward]"]


def many_classes():
    rng = np.random.default_rng(0)
    y = np.arange(700) % 14
    labels = [f"a_diagnosis_with_a_long_name_{k}" for k in y]
    return pd.DataFrame({LONG_NAME: y + rng.normal(0, 2, 700), "ill": labels}), []


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module", params=["chromium", "firefox", "webkit"])
def browser(request, playwright):
    engine = getattr(playwright, request.param)
    if request.param == "chromium" and CHROMIUM:
        return engine.launch(executable_path=CHROMIUM, args=OFFLINE)
    if not Path(engine.executable_path).exists():
        pytest.skip(f"needs `playwright install {request.param}`")
    return engine.launch()


@pytest.fixture(scope="module", params=[two_classes, many_classes])
def results(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    frame, settings = request.param()
    frame.to_csv(folder / "train.csv", index=False)
    quick = ["tracking.enabled=false", "validation=holdout"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["run", "train.csv", "--target", "ill", *quick, *settings]) == 0
    return folder / "results"


@pytest.fixture(scope="module")
def page(browser, results):
    page = browser.new_page(viewport=PHONE, offline=True)
    page.goto((results / "report.html").as_uri())
    return page


def test_it_fits_a_phone_and_stays_legible(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate(CRAMPED_TEXTS) == []
    first_warning = page.locator(".attention li").first.bounding_box()
    assert first_warning["y"] + first_warning["height"] < PHONE["height"]


def test_the_keyboard_reaches_each_table_and_its_names_stay_in_view(page):
    assert page.evaluate(BROKEN_INTERVALS) == 0
    tables = page.locator(".scroll").all()
    assert {table.get_attribute("tabindex") for table in tables} == {"0"}
    wide = next(each for each in tables if each.evaluate("e => e.scrollWidth > e.clientWidth + 50"))
    wide.focus()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight", delay=50)
    page.wait_for_function("() => document.activeElement.scrollLeft > 20")
    assert wide.locator("td").first.bounding_box()["x"] >= wide.bounding_box()["x"] - 1
    page.evaluate("window.scrollTo(0, 0)")


def test_nothing_is_wider_than_a_sheet(browser, results):
    sheet = browser.new_page(viewport=SHEET, offline=True)
    sheet.emulate_media(media="print")
    sheet.goto((results / "report.html").as_uri())
    assert sheet.evaluate("document.documentElement.scrollWidth") <= SHEET["width"]
    assert sheet.evaluate(BROKEN_INTERVALS) == 0


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_print_has_every_coefficient_and_strands_no_title(browser, page, results, paper):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium can be asked for a PDF")
    sheets = PdfReader(io.BytesIO(page.pdf(format=paper))).pages
    texts = [sheet.extract_text() for sheet in sheets]
    printed = "".join(texts).replace("\N{MINUS SIGN}", "-")
    for estimate in pd.read_csv(results / "coefficients.csv")["estimate"]:
        assert f"{estimate:,.6g}" in printed

    # A sheet that has rows of the forest plot has its axis too.
    ticks = page.locator(".forest thead").first.inner_text().split()
    names = set(page.locator(".forest").first.locator("tbody div > :first-child").all_inner_texts())
    for text in texts:
        if names & set(text.splitlines()):
            assert "".join(ticks) in "".join(text.split())

    titles = page.locator("h2, caption, figcaption").all_inner_texts()
    last_lines = [text.strip().splitlines()[-1] for text in texts]
    assert not set(last_lines) & set(titles)
    assert set(page.locator("h2").all_inner_texts()) <= set("\n".join(texts).splitlines())
