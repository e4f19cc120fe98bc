"""A model in use is set beside its training scores, and its decisions are tabulated."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import confusion_matrix
from support import load

from logitlab.report import plots
from logitlab.scoring.model import Model


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr(plots, "as_uri", lambda _: "")


def month(seed, slope=3.0, shift=0.0, rows=2000):
    rng = np.random.default_rng(seed)
    site = rng.choice(["a", "b"], rows)
    x = (rng.normal(size=rows) + np.where(site == "a", -0.7, 0.7)).round(3)
    y = (rng.random(rows) < expit(slope * x + shift)).astype(int)
    return pd.DataFrame({"x": x, "site": site, "y": y})


@pytest.fixture
def trained(cli):
    return cli.fit(month(0), "y", "validation=cv", "data.features=[x]", "evaluation.by=[site]")


def judge(cli, command, frame, *words):
    frame.to_csv("new.csv", index=False)
    return " ".join(cli(command, "new.csv", "--out", command, *words).split())


def probabilities(folder, frame):
    intercept, slope = load(f"{folder}/model.json")["coefficients"][0]
    return expit(intercept + slope * frame.x)


@pytest.mark.parametrize(
    ("change", "after_evaluation", "after_recalibration"),
    [
        ({}, "Keep the model.", "Keep the old model."),
        ({"shift": -1.0}, "Recalibrate.", "Promote the new model."),
        ({"slope": 1.2}, "Retrain.", "Retrain."),
    ],
)
def test_one_next_step(cli, trained, change, after_evaluation, after_recalibration):
    frame = month(1, **change)
    in_training = f"ROC AUC {load('results/metrics.json')['roc_auc']:.3f}"
    for command, step in {"evaluate": after_evaluation, "recalibrate": after_recalibration}.items():
        words = ["tracking.enabled=false"] if command == "recalibrate" else []
        printed = judge(cli, command, frame, *words)
        assert f"Next step {step}" in printed
        assert in_training in printed
        assert "of the model results (MD5" in printed
        assert f"Next step: {step}" in Path(command, "report.html").read_text(encoding="utf-8")
    old, new = (probabilities(folder, frame) >= 0.5 for folder in ("results", "recalibrate"))
    assert f"changes {(old != new).sum()} of the 2,000 decisions" in printed
    assert load("recalibrate/model.json")["training"] == load("results/model.json")["training"]


def test_a_few_rows_prove_no_fall(cli, trained):
    printed = judge(cli, "evaluate", month(3, slope=2.0, rows=80))
    assert "too few to rule that out" in printed
    assert "Retrain" not in printed


def test_a_lone_model_keeps_its_groups_if_the_file_has_them(cli, trained):
    shutil.copy("results/model.json", "lone.json")
    assert "Retrain" in judge(cli, "evaluate", month(1, slope=1.2), "--model", "lone.json")
    assert pd.read_csv("evaluate/subgroups.csv").level.tolist() == ["a", "b"]
    judge(cli, "evaluate", month(1), "evaluation.by=[]")
    assert pd.read_csv("evaluate/subgroups.csv").empty
    assert 'scored by "site" in training' in judge(cli, "evaluate", month(1).drop(columns="site"))


def test_an_older_model_has_the_scores_of_its_folder_or_none(cli, trained):
    older = Model.load(Path("results/model.json")).model_copy(update={"training": None})
    older.save(Path("results/model.json"))
    older.save(Path("lone.json"))
    assert "Retrain" in judge(cli, "evaluate", month(1, slope=1.2))
    assert len(pd.read_csv("evaluate/subgroups.csv")) == 2
    assert "scores are unknown" in judge(cli, "evaluate", month(1), "--model", "lone.json")


def test_tables_of_decisions_agree_with_the_rows(cli, trained):
    frame = month(1)
    printed = judge(cli, "evaluate", frame)
    p = probabilities("results", frame)
    expected = confusion_matrix(frame.y, p >= 0.5).ravel().tolist()
    assert pd.read_csv("evaluate/confusion.csv")["rows"].tolist() == expected

    thresholds = pd.read_csv("evaluate/thresholds.csv")
    steps = np.array([1, 2, *range(5, 101, 5)]) / 100
    assert thresholds.flagged.tolist() == pytest.approx(steps, abs=0.002)
    for line in thresholds[:-1].itertuples():
        is_flagged = p >= line.threshold
        assert line.flagged == pytest.approx(is_flagged.mean())
        assert line.event_rate_not_flagged == pytest.approx(frame.y[~is_flagged].mean())

    accepted = (p < 0.5).groupby(frame.site).mean()
    ratios = pd.read_csv("evaluate/subgroups.csv").not_flagged_ratio
    assert ratios.tolist() == pytest.approx((accepted / accepted.max()).tolist())
    assert f"for “a”: a ratio of {accepted.b / accepted.a:.2f}." in printed
