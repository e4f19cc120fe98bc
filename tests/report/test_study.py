"""A study's page and summary are compared with answers worked out by hand."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from support import defaults, patients, table_of

from logitlab.analysis.explanation.table_one import table_one
from logitlab.features.recipe import learn_recipe
from logitlab.report import formats
from logitlab.report.spline_plots import spline_formulas
from logitlab.report.table_one import table_one_text
from logitlab.report.tables import MOST_CLASSES, MOST_LEVELS


def page(folder="results"):
    return html.unescape(Path(folder, "report.html").read_text(encoding="utf-8"))


def trial():
    """The odds ratio is (30 / 170) / (53 / 147) = 0.49."""
    arms = np.repeat(["control", "drug"], 200)
    return pd.DataFrame({"arm": arms, "died": np.repeat([1, 0, 1, 0], [53, 147, 30, 170])})


def test_a_trial_leads_with_its_odds_ratio_in_a_plain_table(cli):
    printed = cli.fit(trial(), "died", "preset=study", page=True)
    assert printed.index("arm=drug: 0.49 (") < printed.index("Scores")
    text = page()
    assert "<h1>arm is associated with died = “1”: odds ratio 0.49 (0." in text
    assert "guessing" not in text
    assert re.findall("<h2>(.*)</h2>", text)[1] == "Odds ratios"
    odds_ratios, described = re.findall('<table class="study">(.*?)</table>', text, re.S)
    assert "<td>arm=control</td><td>1 (reference)</td>" in odds_ratios
    assert "<td>\N{MINUS SIGN}11.5 (" in odds_ratios  # 30 / 200 - 53 / 200
    assert "<td>200 (50.0%)</td><td>170 (53.6%)</td><td>30 (36.1%)</td>" in described
    tags = set(re.findall(r"<(\w+)", odds_ratios + described))
    assert tags == {"caption", "thead", "tbody", "tr", "th", "td"}


def test_the_luckiest_of_many_columns_is_no_headline(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 30))).add_prefix("x")
    frame["y"] = rng.integers(0, 2, 400)
    cli.fit(frame, "y", "preset=study", "inference.intervals=wald", page=True)
    assert pd.read_csv("results/odds_ratios.csv").p.min() < 0.05
    assert "<h1>None of the 30 columns is clearly associated" in page()


def test_a_splines_formulas_give_its_terms():
    table = table_of(patients().assign(dose=lambda frame: frame.dose - 5), "ill")
    recipe = learn_recipe(table, defaults().features.model_copy(update={"splines": ["dose"]}))
    names = [term.name for term in recipe.terms]
    X = pd.DataFrame(recipe.matrix(table.features), columns=names)
    formulas = spline_formulas(recipe, "dose")
    assert len(formulas) == 2
    signs = str.maketrans({"\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*", "³": "**3"})
    for formula in formulas:
        name, expression = formula.translate(signs).split(" = ")
        values = eval(expression, {"max": np.maximum, "dose": X["dose"].to_numpy()})
        assert values == pytest.approx(X[name].to_numpy(), abs=1e-7)


def test_many_levels_and_classes_are_cut_and_later_columns_stay():
    rows = np.arange(3000)
    frame = pd.DataFrame({"shop": [f"s{row % 150}" for row in rows], "age": rows % 47})
    table = table_of(frame.assign(y=[f"c{row % 20}" for row in rows]), categorical=["shop"])
    text = table_one_text(table_one(table, learn_recipe(table, defaults().features)))
    assert np.shape(text.rows) == (MOST_LEVELS + 2, MOST_CLASSES + 3)
    assert text.rows[-2][0] == "age, mean (SD)"
    assert "table_one.csv" in text.notes[-1]


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((1.591, 1.018, 2.479), "1.59 (1.02 to 2.48)"),
        ((1.002, 1.001, 1.003), "1.002 (1.001 to 1.003)"),
        ((18.7, 0.0042, 2577.8), "18.70 (0.0042 to 2,578)"),
        ((2.0, None, None), "2.00"),
    ],
)
def test_an_odds_ratio_is_one_cell(numbers, text):
    assert formats.odds_ratio(*numbers) == text


@pytest.mark.parametrize(("deaths", "penalty"), [(2, "none"), (0, "firth")])
def test_a_study_does_not_shrink_few_events_or_stop_on_separation(cli, deaths, penalty):
    died = np.repeat([1, 0, 1, 0], [6, 34, deaths, 40 - deaths])
    frame = pd.DataFrame({"arm": np.repeat(["control", "drug"], 40), "died": died})
    assert f"Penalty   {penalty} (" in cli.fit(frame, "died", "preset=study")


def test_the_headline_shows_the_p_value_that_was_judged(cli):
    """With one death in an arm, Wald's test and the likelihood ratio are far apart."""
    counts = [[12, 28], [1, 39]]
    died = np.repeat([1, 0, 1, 0], np.ravel(counts))
    frame = pd.DataFrame({"arm": np.repeat(["control", "drug"], 40), "died": died})
    cli.fit(frame, "died", "preset=study", page=True)
    expected = chi2_contingency(counts, correction=False, lambda_="log-likelihood")
    (test,) = pd.read_csv("results/tests.csv").to_dict("records")
    assert (test["test"], test["column"], test["df"]) == ("joint", "arm", 1)
    assert [test["chi2"], test["p"]] == pytest.approx(expected[:2], rel=1e-5)
    assert f"against control, {formats.p_statement(expected.pvalue)}.</h1>" in page()
    assert pd.read_csv("results/odds_ratios_within.csv").empty
    assert "without imputation" not in page()


def test_the_odds_ratios_within_each_level_are_in_a_file(cli):
    turned = trial().assign(died=lambda frame: 1 - frame.died)
    frame = pd.concat([trial().assign(site="hill"), turned.assign(site="port")])
    cli.fit(frame, "died", "preset=study", "features.interactions=[arm:site]")
    within = pd.read_csv("results/odds_ratios_within.csv", index_col=["term", "given"]).odds_ratio
    expected = (30 / 170) / (53 / 147)
    assert within["arm=drug", "site=hill"] == pytest.approx(expected, rel=1e-5)
    assert within["arm=drug", "site=port"] == pytest.approx(1 / expected, rel=1e-5)
    tests = pd.read_csv("results/tests.csv", index_col=["test", "column"])
    assert tests.df["interaction", "arm:site"] == 1


def test_a_separated_study_of_three_classes_does_not_deny_firths_method(cli):
    y = np.repeat(["a", "b", "c", "a", "b"], 20)
    frame = pd.DataFrame({"arm": np.repeat(["control", "drug"], [60, 40]), "y": y})
    assert "Penalty   ridge" in cli.fit(frame, "y", "preset=study", page=True)
    assert "the estimates are by Firth's method" in page()
    assert "method does not apply" not in page()
