"""The checks find clusters and S-shaped effects, and test with the run's own kind of errors."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import findings, settings_for, table_of

from logitlab.analysis.evaluation.calibration import calibration_curve
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.checks import independence, linearity, relevance
from logitlab.checks.study import Study
from logitlab.features.steps.spline import spline_basis


@pytest.fixture(scope="module")
def robust():
    return settings_for("inference.errors=robust", path="none", target="y")


def sites(seed, count=30, size=20, classes=2):
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(count), size)
    x = (rng.normal(size=len(site)) + rng.normal(size=count)[site]).round(3)
    latent = 0.5 * x + 1.5 * rng.normal(size=count)[site] + rng.logistic(size=len(site))
    return pd.DataFrame({"site": site, "x": x, "y": np.digitize(latent, [0, 1.5][: classes - 1])})


def warnings_of(check, frame, settings, **data):
    return [f for f in check.check(Study(table_of(frame, **data), settings)) if f.severity != "ok"]


def test_numbered_hospitals(case, cli):
    case.fit()
    (finding,) = findings("independence", "warning")
    assert finding["columns"] == ["hospital"]
    assert not findings("linearity", "warning")
    case.fit(cli.paste(finding["remedy"], "data.group"), "inference.errors=robust")
    x = pd.read_csv("results/odds_ratios.csv", index_col="term").loc["x"]
    assert [x.odds_ratio, x.low, x.high] == pytest.approx([0.68, 0.34, 1.34], abs=0.01)


def test_s_shaped_effect(case, cli):
    case.fit()
    (finding,) = findings("linearity", "warning")
    case.fit(cli.paste(finding["remedy"], "features.splines"))
    assert not findings("linearity", "warning")


@pytest.mark.parametrize("classes", [2, 3])
def test_clusters_are_found_under_numbers_and_names(robust, classes):
    numbered = sites(0, size=40, classes=classes).rename(columns={"site": "place"})
    named = numbered.assign(place="p" + numbered.place.astype(str), arm=numbered.place % 2)
    for frame in numbered, named:
        (finding,) = warnings_of(independence, frame, robust)
        assert "data.group=place" in finding.remedy


@pytest.mark.parametrize(
    "effect", [lambda age: ((age - 50) / 18) ** 2 - 3, lambda age: 2.0 * (age >= 65) - 1]
)
def test_a_bent_age_is_no_cluster(robust, effect):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, 20_000)
    frame = pd.DataFrame({"age": age, "y": rng.binomial(1, expit(effect(age)))})
    assert not warnings_of(independence, frame, robust)


def test_overdispersed_trials_with_robust_errors(robust):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=80).round(2)
        y = rng.binomial(30, expit(0.5 * x + 0.8 * rng.normal(size=80)))
        study = Study(table_of(pd.DataFrame({"x": x, "n": 30, "y": y}), trials="n"), robust)
        for check in linearity, relevance:
            (finding,) = check.check(study)
            assert (finding.severity, finding.values["rows"]) == ("ok", 80)
        assert not any(finding.remedy for finding in independence.check(study))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_clustered_score_test_is_the_textbook_one(robust, classes):
    frame = sites(1, classes=classes)
    study = Study(table_of(frame, group="site"), robust)
    ours = next(linearity.check(study)).values["spline_test"]["x"]
    X = np.c_[np.ones(len(frame)), frame.x, spline_basis(frame.x.to_numpy(), ours["knots"])]
    beta = study.design.scaling.to_units(study.fit.theta)
    odds = np.exp(X[:, :2] @ (beta if classes == 2 else beta[1:] - beta[0]).T)
    p = odds / (1 + odds.sum(axis=1, keepdims=True))
    residuals = np.eye(classes)[frame.y][:, 1:] - p
    scores = pd.DataFrame(list(map(np.kron, residuals, X))).groupby(frame.site).sum().to_numpy()
    H = sum(np.kron(np.diag(q) - np.outer(q, q), np.outer(x, x)) for q, x in zip(p, X, strict=True))
    inverse = np.linalg.inv(H)[2::3]
    step = inverse @ scores.sum(axis=0)
    statistics = [
        step @ np.linalg.solve(inverse @ meat @ inverse.T, step) for meat in (scores.T @ scores, H)
    ]
    assert ours["chi2"] == pytest.approx(min(statistics), rel=1e-3)
    assert next(relevance.check(study)).values["lr_test"]["x"]["df"] == classes - 1


def test_calibration_intervals_hold_with_subjects():
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(300), 8)
    holds = []
    for _ in range(40):
        risk = rng.uniform(0.2, 0.8, 300)
        y = rng.binomial(1, rng.beta(risk, 1 - risk)[unit])
        rows = pd.DataFrame({"y": y, "weight": 1.0, "unit": unit, "whole": True, "repeat": 0})
        curve = calibration_curve(Predictions(np.log([1 - risk[unit], risk[unit]]), rows))
        holds += list((curve.low < curve.predicted) & (curve.predicted < curve.high))
    assert 0.92 < np.mean(holds) < 0.985
