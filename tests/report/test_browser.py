"""The report is opened from its file in a real browser, as on a phone and as printed."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader
from support import patients

from logitlab.cli import main

CHROMIUM = shutil.which("chromium")
PHONE = {"width": 390, "height": 844}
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

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")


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
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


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


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_print_has_every_coefficient_and_strands_no_title(page, results, paper):
    sheets = PdfReader(io.BytesIO(page.pdf(format=paper))).pages
    texts = [sheet.extract_text() for sheet in sheets]
    printed = "".join(texts).replace("\N{MINUS SIGN}", "-")
    for estimate in pd.read_csv(results / "coefficients.csv")["estimate"]:
        assert f"{estimate:,.6g}" in printed

    titles = page.locator("h2, caption, figcaption").all_inner_texts()
    last_lines = [text.strip().splitlines()[-1] for text in texts]
    assert not set(last_lines) & set(titles)
    assert set(page.locator("h2").all_inner_texts()) <= set("\n".join(texts).splitlines())
