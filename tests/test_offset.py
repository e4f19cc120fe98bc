"""`data.offset` is added to the log-odds with a coefficient of 1, in training and in scoring."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from databases import SQLite, check
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from support import coefficients, load, reference

import logitlab
from logitlab.data.formats.raw_table import RawTable
from logitlab.pipeline.promotion.decision import _predictions
from logitlab.scoring.model import Model
from logitlab.scoring.server import _answer
from logitlab.scoring.serving import Scorer

OFFSET = "data.offset=old"
TERMS = ["treated", "dose"]


def cohort(rows=300, seed=0):
    """The offset lies far from zero, and is correlated with the dose."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"treated": rng.integers(0, 2, rows), "dose": rng.normal(size=rows)})
    frame.insert(0, "old", 20 + rng.normal(frame["dose"] / 2))
    z = frame["old"] - 20.5 + frame["treated"] + 0.7 * frame["dose"]
    return frame.round(4).assign(y=rng.binomial(1, expit(z)))


def glm(frame, terms=TERMS):
    X = frame[terms].assign(intercept=1.0)[["intercept", *terms]]
    return sm.GLM(frame["y"], X, sm.families.Binomial(), offset=frame["old"])


def test_estimates_are_those_of_r(cli):
    expected = pd.DataFrame(load(reference("designs.json"))["birthwt_offset"]["coefficients"]).T
    cli.fit(reference("birthwt_offset.csv"), "low", "data.offset=old_logit")
    for column in "estimate", "se":
        assert ((coefficients()[column] - expected[column]).abs() / expected["se"]).max() < 1e-4


def test_a_study_agrees_with_statsmodels(cli):
    frame = cohort()
    cli.fit(frame, "y", OFFSET, "report.per.dose=1", page=True)
    fit, null = glm(frame).fit(tol=1e-12), glm(frame, []).fit(tol=1e-12)
    assert_allclose(coefficients()["estimate"], [*fit.params, 1.0], rtol=1e-6)
    assert_allclose(coefficients()["se"], [*fit.bse, np.nan], rtol=1e-5)
    assert f"χ² = {2 * (fit.llf - null.llf):.1f} " in Path("results/report.html").read_text("utf-8")
    metrics = load("results/metrics.json")
    assert metrics["baseline_log_loss"] == pytest.approx(-null.llf / len(frame), rel=1e-5)

    ratios = pd.read_csv("results/odds_ratios.csv", index_col="term")
    assert_allclose(ratios["odds_ratio"], np.exp(fit.params[TERMS]), rtol=1e-5)
    crude = [glm(frame, [term]).fit().params[term] for term in TERMS]
    assert_allclose(ratios["crude_odds_ratio"], np.exp(crude), rtol=1e-5)
    z = logit(fit.fittedvalues) - fit.params["treated"] * frame["treated"]
    difference = np.mean(expit(z + fit.params["treated"]) - expit(z))
    assert ratios["risk_difference"]["treated"] == pytest.approx(difference, rel=1e-5)
    for limit in ratios.loc["dose", ["low", "high"]]:
        held = glm(frame.assign(old=frame["old"] + np.log(limit) * frame["dose"]), ["treated"])
        assert 2 * (fit.llf - held.fit().llf) == pytest.approx(3.8415, abs=2e-3)


@pytest.mark.parametrize("optimizer", ["gd", "adam", "lbfgs", "newton"])
def test_every_optimiser_finds_the_estimates(cli, optimizer):
    frame = cohort()
    cli.fit(frame, "y", OFFSET, f"optimizer={optimizer}")
    assert_allclose(coefficients()["estimate"][:-1], glm(frame).fit().params, atol=5e-3)


@pytest.mark.parametrize(("penalty", "l1_share"), [("ridge", 0.0), ("lasso", 1.0)])
def test_a_penalty_leaves_the_offset_alone(cli, penalty, l1_share):
    frame = cohort().drop(columns="treated")
    cli.fit(frame, "y", OFFSET, f"penalty={penalty}", "penalty.strength=0.05")
    beta = coefficients()["estimate"].to_numpy()[:-1]
    spread = frame["dose"].std(ddof=0)
    pull = 0.05 * (l1_share * spread + (1 - l1_share) * spread**2 * beta[1])
    assert_allclose(glm(frame, ["dose"]).score(beta) / len(frame), [0, pull], atol=1e-4)


def test_firths_estimates_solve_his_equations(cli):
    frame = cohort(60)
    cli.fit(frame, "y", OFFSET, "penalty=firth")
    X = glm(frame).exog
    p = expit(X @ coefficients()["estimate"].to_numpy()[:-1] + frame["old"].to_numpy())
    weighted = X * np.sqrt(p * (1 - p))[:, None]
    leverage = np.diag(weighted @ np.linalg.pinv(weighted))
    assert_allclose(X.T @ (frame["y"] - p + leverage * (0.5 - p)), 0, atol=1e-4)


def test_an_offset_alone_updates_the_intercept(cli):
    frame = cohort()[["old", "y"]]
    cli.fit(frame, "y", OFFSET, "validation=cv", page=True)
    fit = glm(frame, []).fit(tol=1e-12)
    assert_allclose(coefficients()["se"], [*fit.bse, np.nan], rtol=1e-5)
    assert_allclose(cli.predict(frame)["probability_1"], fit.fittedvalues, atol=1e-6)


def test_rows_without_a_finite_offset_are_dropped_in_training(cli):
    frame = cohort()
    frame.loc[:2, "old"] = [np.nan, np.inf, -np.inf]
    assert 'no finite offset "old"' in " ".join(cli.fit(frame, "y", OFFSET).split())
    assert_allclose(coefficients()["estimate"][:-1], glm(frame[3:]).fit().params, rtol=1e-5)


def test_every_route_scores_with_the_offset(cli, tmp_path):
    frame = cohort()
    cli.fit(frame, "y", OFFSET)
    expected = glm(frame).fit(tol=1e-12).fittedvalues
    new = frame.assign(old=frame["old"].mask(frame.index == 0))
    scores = cli.predict(new, "--reasons", 1)
    assert_allclose(scores["probability_1"][1:], expected[1:], atol=1e-6)
    assert scores["flags"][0] == "no offset: old"
    assert scores.loc[0, "prediction":].drop("flags").isna().all()
    assert scores["reason_1"][frame["old"].idxmax()] == "old"
    loaded = logitlab.load("results").predict(new)
    assert_allclose(loaded["probability_1"], scores["probability_1"], atol=1e-6)
    check(SQLite(), Model.load(Path("results/model.json")), new, tmp_path)
    new.drop(columns="old").to_csv("without.csv", index=False)
    assert 'no column "old"' in cli("predict", "without.csv", status=2)


def test_a_row_without_its_offset_gets_no_score_and_is_not_judged(cli):
    cli.fit(cohort(), "y", OFFSET)
    model = Model.load(Path("results/model.json"))
    new = cohort(seed=1)
    new.loc[:99, "old"] = np.nan
    assert cli.predict(new[:1], "--drift", "drift.json")["probability_1"].isna().all()
    cli.predict(new, "--drift", "drift.json")
    assert not load("drift.json")["score"]["drifted"]

    answer = _answer(model, "", "text/csv", new[99:101].to_csv(index=False).encode(), {})
    blank, scored = json.loads(answer.body)["predictions"]
    assert blank == dict.fromkeys(scored) | {"flags": "no offset: old"}
    assert 0 < scored["probability_1"] < 1
    assert Scorer(model).predict(new[99:101]).to_dict("records") == [blank, scored]

    new[100:].to_csv("complete.csv", index=False)
    for name in "new", "complete":
        assert "has no value" not in cli("evaluate", f"{name}.csv", "--out", name)
    assert load("new/metrics.json") == load("complete/metrics.json")

    cli.fit(cohort().drop(columns="old"), "y")
    models = [model, Model.load(Path("results/model.json"))]
    cells = RawTable(new.astype(str).fillna(""), "new.csv")
    assert [len(scored.y) for scored in _predictions(models, [cells, cells])] == [200, 200]


@pytest.mark.parametrize("setting", ["preset=additive", "features.select=auto", "compute=dask"])
def test_other_settings_are_refused_by_name(cli, setting):
    assert f"data.offset cannot be used with {setting}" in cli.fit(
        cohort(), "y", OFFSET, setting, status=2
    )


@pytest.mark.parametrize("setting", ["strategy=ordinal", "data.matched=treated"])
def test_other_likelihoods_are_refused_by_name(cli, setting):
    printed = cli.fit(cohort(), "y", OFFSET, setting, status=2)
    assert OFFSET in printed
    assert setting.partition("=")[0] in printed


def test_more_than_two_classes_are_refused(cli):
    frame = cohort().assign(y=["a", "b", "c"] * 100)
    assert "data.offset is for two classes" in cli.fit(frame, "y", OFFSET, status=2)


def test_a_recalibration_gives_the_offset_its_slope(cli):
    cli.fit(cohort(), "y", OFFSET)
    new = cohort(seed=1)
    z = logit(cli.predict(new)["probability_1"])
    line = sm.Logit(new["y"], sm.add_constant(z)).fit(disp=False)
    cli("recalibrate", "new.csv", "--out", "updated")
    slope = coefficients("updated")["estimate"]["offset(old)"]
    assert slope == pytest.approx(line.params.iloc[1], rel=1e-4)


def test_the_offset_helps_to_impute_a_gap(cli):
    """The dose has no effect of its own, but goes with the offset."""
    frame = cohort(2000)
    frame["dose"] = (frame["old"] - 20 + frame["dose"] / 2).round(4)
    frame["y"] = np.random.default_rng(1).binomial(1, expit(frame["old"] - 20))
    gappy = frame.assign(dose=frame["dose"].mask(frame.index % 2 == 0))
    cli.fit(gappy, "y", OFFSET, "report.per.dose=1", "inference.imputations=5")
    ratio = pd.read_csv("results/odds_ratios.csv", index_col="term")["odds_ratio"]["dose"]
    assert np.log(ratio) == pytest.approx(glm(frame).fit().params["dose"], abs=0.05)
