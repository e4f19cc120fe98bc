"""The first screen and the printed summary name what a reader would be misled not to know."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import defaults, load, table_of

from logitlab.checks import sample_size
from logitlab.checks.study import Study
from logitlab.report import formats, plots
from logitlab.report.figures import short

PRAISE = r"No check raised a warning|no clear sign"


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr(plots, "as_uri", lambda _: "")


def page(folder="results"):
    text = html.unescape(Path(folder, "report.html").read_text(encoding="utf-8"))
    return " ".join(text.split())


def first_screen(folder="results"):
    return re.search("<header.*</header>", page(folder))[0]


def assert_cautions(printed, *phrases, folder="results"):
    screen = first_screen(folder)
    for phrase in phrases:
        assert phrase in screen
        assert phrase in " ".join(printed.split())
    assert not re.search(PRAISE, screen)


def simulated(rows, logit, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x.round(3), "y": (rng.random(rows) < expit(logit(x))).astype(int)})


def test_a_good_model_is_graded_and_has_no_caution(cli):
    printed = cli.fit(simulated(1000, lambda x: 4 * x), "y", "validation=cv", page=True)
    assert "from the rest very well.</h1>" in first_screen()
    assert "No check raised a warning." in first_screen()
    assert "Caution" not in printed


def test_a_model_that_finds_no_event_is_not_praised(cli):
    frame = simulated(4000, lambda x: x - 4.7)
    printed = cli.fit(frame, "y", "validation=cv", "penalty=ridge", page=True)
    assert load("results/metrics.json")["roc_auc"] > 0.7
    missed = f"finds none of the {frame.y.sum()} rows where y is “1”"
    assert_cautions(printed, missed, f"no better than the {1 - frame.y.mean():.3f} of always")
    in_order = f'well.</h1> <ul class="attention main">.*?{missed}.*?set decision.threshold.*?</li>'
    assert re.search(in_order, first_screen())
    assert re.search(r"\(PPV\)</span> <b>\N{EN DASH}</b>", first_screen())

    assert "tuned by cross-validation (only its kind was set)" in printed
    assert "Standard error" not in page()  # a shrunken fit has none


@pytest.mark.parametrize("aim", ["decision.costs=[1,30]", "decision.recall=0.9"])
def test_accuracy_is_no_caution_when_the_user_has_another_aim(cli, aim):
    assert "Its accuracy" not in cli.fit(simulated(1000, lambda x: x - 3), "y", aim)


def test_sampling_weights_are_not_called_rows(cli):
    frame = simulated(1000, lambda x: x - 1.5)
    frame["w"] = np.random.default_rng(1).uniform(0.001, 0.002, 1000)
    printed = cli.fit(frame, "y", "data.weight=w", "data.weight_kind=sampling", page=True)
    recall = load("results/metrics.json")["train_recall"]
    assert_cautions(printed, f"finds only {recall:.0%} of the rows")
    assert "sums of sampling weights" in page()


def test_missed_classes_are_named_and_stay_in_the_plots(cli, monkeypatch):
    rng = np.random.default_rng(0)
    y = np.arange(1400) % 14
    angles = np.minimum(y, 10) * 2 * np.pi / 11  # the last four classes cannot be told apart
    X = 6 * np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(size=(1400, 2))
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=[f"c{k:02}" for k in y])
    drawings = []
    monkeypatch.setattr(plots, "as_uri", lambda draw: drawings.append(draw) or "")
    printed = cli.fit(frame, "y", "validation=holdout", "penalty.strength=0.001", page=True)

    metrics = load("results/metrics.json")
    poor = [label for label in frame.y.unique() if metrics[f"recall_of_{label}"] < 0.5]
    assert len(poor) >= 3
    assert_cautions(printed, *(f"“{label}” (" for label in poor))
    (rankings,) = next(draw.args for draw in drawings if draw.func is plots.roc)
    assert set(poor) <= set(rankings)
    assert "Only 10 of the 14 classes are shown" in page()


def test_a_group_that_is_served_worse_is_named_and_stays_in_its_table(cli):
    frame = simulated(6600, lambda x: 3 * x)
    frame["site"] = [f"site{row % 22:02}" for row in range(6600)]
    is_noise = frame.site == "site21"
    frame.loc[is_noise, "y"] = np.random.default_rng(1).permutation(frame.y[is_noise])
    settings = ["validation=cv", "data.features=[x]", "evaluation.by=[site]"]
    printed = cli.fit(frame, "y", *settings, page=True)
    assert_cautions(printed, "Where site is “site21”")
    events = frame.y[is_noise].sum()
    assert f"<td>site21 (served worse)</td><td>300</td><td>{events}</td>" in page()
    assert "These are 20 of 22 groups" in page()


def test_scores_in_sample_and_on_few_rows(cli):
    printed = cli.fit(simulated(40, lambda x: 3 * x), "y", page=True)
    assert_cautions(printed, "The scores are in sample", "The 95% intervals are wide")


@pytest.mark.parametrize(
    ("logit", "phrase"),
    [
        (lambda x: x, "too extreme"),
        (lambda x: 2 * x + 1, "too low on the whole"),
        (lambda x: -2 * x, "of a model with no predictors"),
        (lambda x: 2.1 * x + 1.3 * np.sin(6 * x), "off in places"),
    ],
)
def test_probabilities_that_fail_on_new_rows(cli, logit, phrase):
    cli.fit(simulated(8000, lambda x: 1.9 * x), "y")
    simulated(8000, logit, seed=1).to_csv("new.csv", index=False)
    printed = cli("evaluate", "new.csv", "--out", "later")
    assert_cautions(printed, phrase, folder="later")


@pytest.mark.parametrize(("slope", "severity"), [(0.3, "warning"), (2.0, "ok")])
def test_a_sample_is_ok_only_if_it_meets_rileys_criteria(slope, severity):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(500, 11))).add_prefix("noise")
    frame = simulated(500, lambda x: slope * x).join(noise)
    (finding,) = sample_size.check(Study(table_of(frame), defaults()))
    assert finding.values["events_per_parameter"] > 10
    assert finding.severity == severity
    assert (finding.values["rows_needed"] > 500) == (severity == "warning")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (formats.upper_bound(1.4e-5), "2e-05"),
        (formats.upper_bound(1e-7), "1e-07"),
        (formats.upper_bound(0.091), "0.1"),
        (formats.number(2577.8, ".3g"), "2,580"),
        (formats.number(-1234567, ".3g"), "\N{MINUS SIGN}1,230,000"),
        (formats.percent(0.996), ">99%"),
        (formats.percent(0.004), "<1%"),
        (formats.percent(1.0), "100%"),
        (formats.threshold(0.9996), "0.9996"),
        (short("product_category_number_12", 16), "product…umber_12"),
    ],
)
def test_a_shortened_form_stays_true(text, expected):
    assert text == expected
