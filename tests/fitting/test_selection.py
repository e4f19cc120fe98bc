"""`features.select` is tried on data in which the useful columns are known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import defaults, load, patients, table_of

from logitlab.analysis.fitting.selection import BEST_OF_NONE, information_value, select_columns

REAL = ["x0", "x1", "x2", "x3", "x4"]


def with_noise(rows=1000, columns=25, strength=0.7, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, columns)).round(3)).add_prefix("x")
    return frame.assign(y=(rng.random(rows) < expit(strength * frame[REAL].sum(axis=1))) * 1)


def selected(frame, form="linear", select="auto", **data):
    settings = defaults().features.model_copy(update={"form": form, "select": select})
    return select_columns(table_of(frame, **data), settings)


@pytest.mark.parametrize("form", ["linear", "additive"])
def test_noise_goes_and_one_of_two_copies_stays(form):
    frame = with_noise()
    frame["twin"] = (frame.x0 + np.random.default_rng(1).normal(0, 0.02, len(frame))).round(3)
    selection = selected(frame, form)
    (lost,) = {"x0", "twin"} - set(selection.kept)
    assert "much the same as" in selection.dropped[lost]
    assert set(REAL[1:]) <= set(selection.kept) and len(selection.kept) <= 6


def test_a_curve_keeps_a_u_shape_among_three_classes():
    frame = with_noise(columns=8)
    frame["y"] = np.where(frame.x7.abs() + 0.5 * frame.pop("x6") > 1.2, 2, frame.y)
    assert set(selected(frame, "additive").kept) == {*REAL, "x7"}


def test_wide_data_are_screened():
    kept = set(selected(with_noise(400, 600, strength=1.2)).kept)
    assert set(REAL) <= kept and len(kept) <= 7


def test_repeated_rows_of_a_subject_are_no_evidence():
    frame = with_noise(150, strength=0).rename_axis("subject").reset_index()
    selection = selected(pd.concat([frame] * 8), group="subject")
    assert list(selection.kept.values()) == [BEST_OF_NONE]


def test_free_text_is_kept_only_if_it_tells():
    rng = np.random.default_rng(0)
    frame = with_noise(400, 5, strength=0)
    words = [first + second + "ing" for first in "bcdfghklmn" for second in "aeiou"]
    for name in "note", "chatter":
        frame[name] = [" ".join(rng.choice(words, 8)) for _ in frame.y]
    frame["note"] += np.where(rng.random(400) < 0.1 + 0.6 * frame.y, " urgent", " calm")
    assert list(selected(frame, text=["note", "chatter"]).kept) == ["note"]


def test_information_value_is_the_textbook_sum():
    frame = pd.DataFrame({"a": ["p"] * 40 + ["q"] * 60, "y": [1] * 30 + [0] * 50 + [1] * 20})
    table = table_of(frame)
    expected = 0.4 * np.log(0.6 / 0.2) - 0.4 * np.log(0.4 / 0.8)
    assert information_value(table, table.schema.columns[0], 5) == pytest.approx(expected)


@pytest.mark.parametrize("setting", ["features.select=auto", "preset=scorecard"])
def test_a_dropped_column_is_not_needed_again(cli, setting):
    rng = np.random.default_rng(1)
    frame = patients(600).assign(shoe=rng.normal(size=600).round(2), team=rng.choice([*"abc"], 600))
    frame.loc[::9, "dose"] = np.nan
    named = "features.splines=[shoe]" if "select" in setting else "features.monotone={shoe:up}"
    more = "features.keep=[ward]", "validation=cv", "evaluation.by=[team]"
    printed = cli.fit(frame, "ill", setting, named, *more, page=True)
    assert "3 of 5 columns kept" in printed
    assert "Folds that kept it" in Path("results/report.html").read_text()
    lines = pd.read_csv("results/selection.csv", index_col="column")
    assert set(lines.index[lines.kept]) == {"age", "dose", "ward"}
    assert lines.folds_kept["age"] == 5 and lines.folds_kept["shoe"] < 3
    assert lines.reason["ward"] == "it is in features.keep"
    assert "team" in set(pd.read_csv("results/table_one.csv").column)
    assert len(cli.predict(frame[["age", "dose", "ward"]], "--reasons", 2)) == 600
    patients(seed=5).to_csv("later.csv", index=False)
    cli("evaluate", "later.csv")


def test_intervals_are_those_of_all_candidates(cli):
    frame = with_noise(400, 8)
    cli.fit(frame, "y")
    of_all = pd.read_csv("results/odds_ratios.csv")
    assert pd.read_csv("results/selection.csv").empty
    cli.fit(frame, "y", "features.select=2", "report.purpose=explain", page=True)
    pd.testing.assert_frame_equal(pd.read_csv("results/odds_ratios.csv"), of_all)
    coefficients = pd.read_csv("results/coefficients.csv")
    assert len(coefficients) == 3 and coefficients.p.isna().all()
    assert "all candidate columns" in Path("results/report.html").read_text()
    refusal = cli.fit(frame, "y", "features.select=1", "features.keep=[x0,x1]", status=2)
    assert "Raise the number" in refusal


@pytest.mark.parametrize(
    "settings",
    [["validation=cv", "penalty=ridge"], ["validation=bootstrap", "validation.resamples=15"]],
)
def test_noise_scores_as_noise(cli, settings):
    cli.fit(with_noise(300, 80, strength=0), "y", "features.select=5", *settings)
    assert load("results/metrics.json")["roc_auc"] < 0.57
