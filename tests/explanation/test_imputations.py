"""Imputations restore what the gaps hid, and agree with R's mice and logistf on the cases."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from support import defaults, findings, load, settings_for, table_of

from logitlab.analysis.explanation.explain import explain
from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.design import Design


def slopes(X, y):
    return LogisticRegression(C=np.inf, solver="newton-cholesky").fit(X, y).coef_[0]


def pooled(design, *overrides):
    settings = settings_for("inference.imputations=8", *overrides)
    return explain(MemoryDataset.from_design(design, settings.features), settings).effects


def odds_ratios():
    return pd.read_csv("results/odds_ratios.csv", index_col="term")


def assert_as_in_r(case, term, within):
    """Allow this share of the width of R's interval, on the scale of the log-odds."""
    theirs = np.log([case[term][key] for key in ("odds_ratio", "low", "high")])
    ours = np.log(odds_ratios().loc[term, "odds_ratio":"high"].astype(float))
    assert list(ours) == pytest.approx(theirs, abs=within * (theirs[2] - theirs[1]))


def test_skewed_number_with_gaps(case):
    case.fit("preset=study", "report.per.x=1")
    assert_as_in_r(case, "x", 0.2)
    assert 0.25 < odds_ratios().missing_information["x"] < 0.6


def test_many_levels_with_gaps(case):
    case.fit("preset=study")
    assert_as_in_r(case, "trt", 0.1)


def test_subject_with_gaps(case):
    case.fit("preset=study", "data.group=pid", "report.per.x=1")
    row = odds_ratios().loc["x"]
    assert np.log(row.high / row.low) / (2 * 1.98) == pytest.approx(case["x"]["se"], rel=0.15)


def test_one_blank_and_separation(case):
    case.fit("preset=study")
    assert_as_in_r(case, "rare", 0.01)
    row = odds_ratios().loc["rare"]
    assert row.p == pytest.approx(case["rare"]["p"], abs=0.0007)
    assert np.isnan(row.risk_difference_low)


def test_gap_remedy_in_a_study(case, cli):
    case.fit("preset=study")
    before = odds_ratios()
    assert before.odds_ratio["trt"] == pytest.approx(case["trt"]["odds_ratio"], abs=0.04)
    remedy = findings("linearity", "warning")[0]["remedy"]
    case.fit("preset=study", cli.paste(remedy, "features.missing_indicators"))
    pd.testing.assert_frame_equal(odds_ratios(), before)
    assert "missing_indicator" in str(load("results/model.json")["recipe"])


def test_the_complete_case_estimate_stands_beside_the_pooled_one():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(500, 2)), columns=["a", "b"])
    frame["y"] = rng.binomial(1, expit(frame.a - frame.b))
    frame.loc[::3, "a"] = np.nan
    effects = pooled(Design.learn(table_of(frame), defaults().features))
    expected = np.exp(slopes(frame.dropna()[["a", "b"]], frame.dropna().y))
    assert list(effects.complete_odds_ratio) == pytest.approx(expected, rel=1e-3)


def test_a_category_keeps_its_crude_association():
    rng = np.random.default_rng(0)
    job = rng.integers(4, size=6000)
    frame = pd.DataFrame({"job": np.take(list("abcd"), job), "age": rng.normal(0.5 * job)})
    frame["y"] = rng.binomial(1, expit(frame.age - 1))
    whole = pooled(Design.learn(table_of(frame), defaults().features))
    frame["job"] = frame.job.mask(rng.random(6000) < 0.4)
    gappy = pooled(Design.learn(table_of(frame), defaults().features))
    assert list(gappy.crude_estimate) == pytest.approx(list(whole.crude_estimate), abs=0.15)


@pytest.mark.parametrize("kind", ["number", "flag", "category"])
def test_a_confounder_with_gaps_still_adjusts(kind):
    rng = np.random.default_rng(0)
    severity = rng.normal(size=4000).round(3)
    if kind != "number":
        severity = 2.0 * (severity > 0.3)
    treated = (rng.random(4000) < expit(1.2 * severity - 0.5)).astype(int)
    y = (rng.random(4000) < expit(severity - 0.7)).astype(int)
    frame = pd.DataFrame({"treated": treated, "severity": severity, "age": rng.normal(size=4000)})
    expected = slopes(frame.assign(severity=severity / (1 + (kind == "category"))), y)
    if kind == "category":
        frame["severity"] = np.where(severity > 0, "severe", "mild")
    frame["severity"] = frame.severity.mask(rng.random(4000) < np.where(y, 0.5, 0.2))
    frame["age"] = frame.age.mask(rng.random(4000) < 0.1)
    design = Design.learn(table_of(frame.assign(y=y)), defaults().features)

    effects = pooled(design)
    assert list(effects.estimate) == pytest.approx(expected, abs=0.12)
    assert effects.missing_information[1] > 0.1


def test_a_curve_survives_when_half_of_its_column_is_missing():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=4000), "age": rng.normal(size=4000)})
    frame["y"] = y = rng.binomial(1, expit(frame.dose**2 + frame.age / 2 - 1.5))
    gappy = frame.assign(dose=frame.dose.mask(rng.random(4000) < np.where(y, 0.6, 0.4)))
    design = Design.learn(table_of(gappy), settings_for("features.splines=[dose]").features)

    points = design.recipe.matrix(pd.DataFrame({"dose": [0.0, -1.5, 1.5], "age": 0.0}))
    changes = points[1:] - points[0]
    without_gaps = changes @ slopes(design.recipe.matrix(frame), y)
    assert without_gaps == pytest.approx([2.25, 2.25], abs=0.25)
    effects = pooled(design)
    assert changes @ effects.estimate == pytest.approx(without_gaps, abs=0.25)
    assert list(effects.crude_odds_ratio.notna()) == [False, False, False, True]


@pytest.mark.parametrize("kind", ["number", "category"])
def test_an_interaction_survives_gaps_in_both_columns(kind):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=4000)
    is_old = rng.random(4000) < 0.5
    age = rng.normal(size=4000) if kind == "number" else 2.0 * is_old - 1
    y = rng.binomial(1, expit(dose * age - 0.5))
    frame = pd.DataFrame({"dose": dose, "age": age if kind == "number" else is_old.astype(str)})
    frame["age"] = frame.age.replace({"True": "old", "False": "young"})
    gappy = frame.mask(rng.random(frame.shape) < 0.3).assign(y=y)
    design = Design.learn(
        table_of(gappy), settings_for("features.interactions=[dose:age]").features
    )

    without_gaps = slopes(design.recipe.matrix(table_of(frame.assign(y=y)).features), y)
    of_product = pooled(design).estimate.iloc[-1]
    assert of_product == pytest.approx(without_gaps[-1], rel=0.1)


def test_a_value_written_at_the_first_visit_holds_for_the_subject():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"pid": np.arange(400) // 4, "x": rng.normal(size=100).repeat(4)})
    frame["y"] = rng.binomial(1, expit(frame.x))
    once = frame.assign(x=frame.x.mask(frame.pid.duplicated()))
    effects = pooled(Design.learn(table_of(once, group="pid"), defaults().features))
    assert list(effects.estimate) == pytest.approx(slopes(frame[["x"]], frame.y), rel=1e-3)


def test_levels_that_were_never_seen_together_get_no_product():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"ward": rng.choice(list("pqr"), 400)})
    frame["drug"] = np.where(frame.ward == "r", "u", rng.choice(["u", "v"], 400))
    frame["age"] = rng.normal(size=400)
    frame = frame.mask(rng.random(frame.shape) < 0.25).assign(y=rng.integers(2, size=400))
    features = settings_for("features.interactions=[ward:drug]").features
    design = Design.learn(table_of(frame), features)
    assert "ward=r:drug=v" in [term.name for term in design.terms]
    effects = pooled(design)
    assert list(effects.term[effects.kind == "interaction"]) == ["ward=q:drug=v"]


def test_all_completions_are_fitted_by_firths_method_if_one_needs_it():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"])
    frame = frame.mask(rng.random(frame.shape) < 0.25).assign(y=(frame.a > 0).astype(int))
    design = Design.learn(table_of(frame), defaults().features)
    by_firth = pooled(design, "penalty=firth")
    assert list(pooled(design).estimate) == pytest.approx(list(by_firth.estimate))


def test_complete_separation_with_gaps_has_an_interval_around_its_estimate():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"])
    frame = frame.mask(rng.random(frame.shape) < 0.25).assign(y=(frame.a > 0).astype(int))
    row = pooled(Design.learn(table_of(frame), defaults().features)).iloc[0]
    assert 1 < row.low < row.odds_ratio < row.high
    assert row.p < 0.001
