"""`evaluation.by` scores each group, and points out those that are served worse."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics
from support import load, patients

from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.subgroups import find_disparities, score_subgroups
from logitlab.data.grouping import Grouping, as_bands
from logitlab.report.page import Page

CLASSES = ["no", "yes"]


def disparities(group, predicted_log_odds, true_log_odds, rng):
    p = expit(predicted_log_odds)
    y = (rng.random(len(p)) < expit(true_log_odds)).astype(int)
    rows = pd.DataFrame(
        {"y": y, "weight": 1.0, "unit": np.arange(len(y)), "whole": True, "repeat": 0}
    )
    grouping = Grouping(pd.DataFrame({"site": pd.Categorical(group.astype(str))}))
    predictions = Predictions(np.log([1 - p, p]), rows)
    groups = score_subgroups(predictions, [(predictions, 0.5)], grouping, CLASSES)
    return {(each.level, each.metric) for each in find_disparities(groups, CLASSES)}


def test_groups_that_differ_only_in_prevalence_are_seldom_pointed_out():
    rng = np.random.default_rng(0)
    group = np.arange(900) % 3
    alarms = 0
    for _ in range(40):
        z = rng.normal(-group, 1.5)
        alarms += bool(disparities(group, z, z, rng))
    assert alarms <= 2


@pytest.mark.parametrize(
    ("truth", "metric"),
    [
        (lambda z: z / 5, "roc_auc"),
        (lambda z: z / 2, "calibration_slope"),
        (lambda z: z + 1, "calibration_intercept"),
        (lambda z: np.where(z < -1, -1, z), "recall"),
    ],
)
def test_a_real_fault_is_found_in_its_group_alone(truth, metric):
    rng = np.random.default_rng(0)
    group = np.arange(3000) % 3
    z = rng.normal(-1, 1.5, 3000)
    pointed_out = disparities(group, z, np.where(group == 2, truth(z), z), rng)
    assert ("2", metric) in pointed_out
    assert {level for level, _ in pointed_out} == {"2"}


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (np.arange(1, 101), ["up to 25", "over 25 up to 50", "over 50 up to 75", "over 75"]),
        (np.r_[np.zeros(90), 1:20], ["up to 0", "over 0"]),
        (np.r_[1:20, np.full(90, 20)], ["up to 19", "over 19"]),
        (np.array([2, 0.5, 10, np.nan]), ["0.5", "2", "10"]),
    ],
)
def test_a_number_with_many_values_is_cut_into_bands(values, labels):
    bands = as_bands(values.astype(float), np.ones(len(values)), are_dates=False)
    assert bands.remove_unused_categories().categories.tolist() == labels


@pytest.fixture
def frame():
    frame = patients(rows=240)
    site = np.where(frame.index % 2, "Leeds", "York").astype(object)
    site[:10] = ""
    site[10] = "Dr Rare"
    site[frame.index[frame.ill == "no"][-6:]] = "Well"
    return frame.assign(Site=site, id=[f"P{number}" for number in frame.index])


def subgroups(folder="results"):
    return pd.read_csv(Path(folder, "subgroups.csv"), index_col=["column", "level"])


def test_a_run_scores_groups_without_changing_the_model(cli, frame):
    settings = ["validation=cv", "data.exclude=[site]", "decision.recall=0.8"]
    cli.fit(frame.assign(all="rows"), "ill", *settings, "evaluation.by=[site,age,all]")
    model = load("results/model.json")
    scores = load("results/metrics.json")
    table = subgroups()
    of_all_rows = table.loc["all"].iloc[0].dropna().drop(["rows", "events"]).to_dict()
    assert of_all_rows.pop("flagged_ratio") == of_all_rows.pop("not_flagged_ratio") == 1
    assert of_all_rows == pytest.approx({name: scores[name] for name in of_all_rows})
    assert table.groupby("column")["rows"].sum().tolist() == [240] * 3
    sites = table.loc["Site"]
    assert sites.index.tolist() == ["Leeds", "Well", "York", "(other)", "(missing)"]
    assert sites.loc["Well", ["roc_auc", "recall", "log_loss_low"]].isna().all()
    assert sites.loc["Well", ["specificity", "specificity_low", "log_loss"]].notna().all()
    assert not any("Dr Rare" in file.read_text() for file in Path("results").iterdir())

    cli.fit(frame.assign(all="rows"), "ill", *settings)
    model["training"]["by"] = []
    assert load("results/model.json") | {"checksum": ""} == model | {"checksum": ""}
    assert subgroups().empty


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (["evaluation.by=[id]"], 'cannot use "id", which is an identifier'),
        (["evaluation.by=[ill]"], "which is the target"),
        (["evaluation.by=[wards]"], 'Did you mean "ward"?'),
        (["evaluation.by=[ward]", "compute=dask"], "needs the rows in memory"),
    ],
)
def test_an_unsuitable_column_is_refused(cli, frame, settings, complaint):
    assert complaint in cli.fit(frame, "ill", *settings, status=2)


def test_evaluate_takes_groups_and_a_decision(cli, frame, monkeypatch):
    monkeypatch.setattr(Page, "html", lambda page: page.command)
    frame["n"] = 1 + frame.index % 3
    cli.fit(frame, "ill", "data.exclude=[site]", "data.weight=n", "data.weight_kind=counts")
    frame = frame.assign(dose=frame.dose.to_numpy()[::-1], age=np.roll(frame.age, 7))
    frame["ill"] = np.roll(frame.ill, 7)
    p = cli.predict(frame)["probability_yes"]
    frame.loc[p[frame.ill == "yes"].idxmin(), "n"] = 1  # A larger count would be in several folds.
    Path("new rows").mkdir()
    frame.to_csv("new rows/later.csv", index=False)

    cli("evaluate", "new rows/later.csv", "evaluation.by=[site]", "decision.costs=[1,3]")
    assert load("outputs/evaluate/metrics.json")["threshold"] == 0.25
    assert load("outputs/evaluate/drift.json")["drifted"] is False
    york = frame[frame.Site == "York"]
    y = york.ill == "yes"
    risk = p[york.index]
    expected = {
        "rows": york.n.sum(),
        "events": york.n[y].sum(),
        "roc_auc": metrics.roc_auc_score(y, risk, sample_weight=york.n),
        "recall": metrics.recall_score(y, risk >= 0.25, sample_weight=york.n),
        "flagged": np.average(risk >= 0.25, weights=york.n),
    }
    table = subgroups("outputs/evaluate")
    assert table.loc["Site"].loc["York", list(expected)].to_dict() == pytest.approx(expected)
    command = shlex.split(Path("outputs/evaluate/report.html").read_text())
    cli(*command[command.index("evaluate") :], "--out", "again")
    assert subgroups("again").equals(table)

    # The rows that choose a threshold always reach its goal, and other rows need not.
    cli("evaluate", "new rows/later.csv", "decision.recall=1")
    scores = load("outputs/evaluate/metrics.json")
    assert (p[frame.ill == "yes"] >= scores["threshold"]).all()
    assert scores["recall"] < 1
    assert subgroups("outputs/evaluate").empty

    frame[frame.ill == "no"].to_csv("well.csv", index=False)
    assert "have no event" in cli("evaluate", "well.csv", "decision.recall=0.9", status=2)
