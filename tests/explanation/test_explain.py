"""Odds ratios, risk differences and tests agree with R's, in study.json and in the cases."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from case_files import CASES
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from support import coefficients, load, reference, settings_for

from logitlab.analysis.explanation.explain import explain
from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.data.loading import read_table


def explained(path, target, *overrides):
    settings = settings_for(*overrides, path=str(path), target=target)
    table = read_table(path, settings.data, settings.features.missing)
    return explain(MemoryDataset(table, settings.features), settings)


def study(name, path, *overrides):
    r = load(reference("study.json"))[name]
    if "features" in r:
        overrides += (f"data.features=[{','.join(r['features'])}]",)
    return r, explained(path, r["target"], *overrides)


def assert_agrees(effects, expected, estimate="estimate", se="se", off=1e-4, se_off=1e-4):
    effects = effects.set_index("term")
    assert set(effects.index) == expected.keys() - {"intercept"}
    for term, row in effects.iterrows():
        r = expected[term]
        assert row[estimate] == pytest.approx(r["estimate"], abs=off * r["se"]), term
        assert row[se] == pytest.approx(r["se"], rel=se_off), term


def test_birthwt_has_rs_adjusted_crude_and_risk_differences_whatever_the_penalty():
    steps = ["report.per.age=1", "report.per.lwt=1"]
    r, ours = study("birthwt", reference("birthwt.csv"), *steps, "penalty=ridge")
    assert_agrees(ours.effects, r["adjusted"])
    assert_agrees(ours.effects, r["crude"], "crude_estimate", "crude_se")
    assert_agrees(ours.effects, r["risk_difference"], "risk_difference", "risk_difference_se")
    for column, test in r["column_test"].items():
        assert ours.column_tests[column].p == pytest.approx(test["p"], rel=1e-5)
    assert ours.effects.set_index("term").odds_ratio["ht"] == pytest.approx(6.408, abs=0.001)


def test_the_risk_ratio_of_a_lone_flag_is_that_of_its_table(cli):
    frame = pd.DataFrame({"x": np.repeat([1, 1, 0, 0], [30, 70, 15, 135])})
    cli.fit(frame.assign(y=np.repeat([1, 0, 1, 0], [30, 70, 15, 135])), "y")
    row = pd.read_csv("results/odds_ratios.csv").iloc[0]
    margin = 1.959964 * np.sqrt(1 / 30 - 1 / 100 + 1 / 15 - 1 / 150)  # Katz's interval
    limits = 3 * np.exp([0, -margin, margin])
    assert list(row["risk_ratio":"risk_ratio_high"]) == pytest.approx(limits, rel=1e-5)
    assert row.missing_information == 0


@pytest.mark.parametrize("name", ["titanic", "confounder-with-gaps"])
def test_gaps_are_pooled_as_by_mice(name):
    path = reference("titanic.csv") if name == "titanic" else CASES / name / "train.csv"
    r, ours = study(name, path)
    assert_agrees(ours.effects, r["pooled"], off=0.25, se_off=0.15)


def test_events_out_of_trials():
    r, ours = study("esoph", reference("esoph.csv"), "data.trials=people")
    assert_agrees(ours.effects, r["binomial"])


@pytest.mark.parametrize(("key", "more"), [("by_row", []), ("by_cluster", ["data.group=cluster"])])
def test_sampling_weights(key, more):
    r, ours = study("nhanes", reference("nhanes.csv"), "data.weight=weight", *more)
    assert_agrees(ours.effects, r[key])


def test_confounder_with_gaps(case):
    case.fit()
    assert coefficients().p.isna().all()
    treated = pd.read_csv("results/odds_ratios.csv", index_col="term").loc["treated"]
    assert treated.low < 1 < treated.high
    assert treated.crude_p < 0.001
    (relevance,) = (f for f in load("results/checks.json")["findings"] if f["check"] == "relevance")
    assert relevance["values"]["lr_test"]["treated"]["p"] > 0.05


def test_each_flag_has_an_odds_ratio_within_the_other():
    folder = CASES / "interaction-of-two-flags"
    expected = load(folder / "case.json")["values"]["odds_ratio_of_male"]
    ours = explained(folder / "train.csv", "y", "features.interactions=[male:third]")
    (interaction,) = ours.interactions
    ratios = [row.odds_ratio for row in interaction.odds_ratios if row.column == "male"]
    assert ratios == pytest.approx(list(expected.values()), rel=1e-5)
    assert interaction.test.df == 1


@pytest.mark.parametrize("classes", [2, 3])
def test_one_tiny_site_leaves_every_interval(classes, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": rng.integers(2, size=300), "y": rng.integers(classes, size=300)})
    frame["site"] = np.where(frame.index < 3, "tiny", rng.choice(["a", "b"], 300))
    frame.loc[:2, "y"] = 0
    frame.to_csv(path := Path(tmp_path, "trial.csv"), index=False)
    ours = explained(path, "y")
    assert ours.estimator == "Firth"
    assert np.isfinite(ours.odds_ratios[["low", "high", "p"]]).all(axis=None)


@pytest.mark.parametrize(("outcome", "limit"), [(0, "low"), (1, "high")])
@pytest.mark.parametrize("gaps", [0, 20])
def test_a_separated_level_is_profiled_whatever_the_other_intervals(outcome, limit, gaps, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=400), "site": rng.choice(["a", "b"], 400)})
    frame["y"] = rng.binomial(1, expit(frame.dose))
    frame.loc[:11, ["site", "y"]] = "tiny", outcome
    frame.to_csv(path := Path(tmp_path, "trial.csv"), index=False)
    profile = explained(path, "y").effects.set_index("term")
    frame.loc[400 - gaps :, "dose"] = np.nan
    frame.to_csv(path, index=False)
    wald = explained(path, "y", "inference.intervals=wald").effects.set_index("term")
    for name in (limit, f"crude_{limit}"):
        assert np.log(wald[name]["site=tiny"] / profile[name]["site=tiny"]) == pytest.approx(
            0, abs=0.15 if gaps else 0.02
        )
    other = wald.loc["site=b"]
    assert other.low * other.high == pytest.approx(other.odds_ratio**2, rel=1e-4)


@pytest.mark.parametrize(
    ("errors", "classes"),
    [("inference.errors=robust", 3), ("data.group=home", 2), ("data.weight=weight", 2)],
)
def test_a_separated_level_costs_only_its_own_sandwich(errors, classes, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=1200), "site": rng.choice(["a", "b"], 1200)})
    frame["y"] = rng.binomial(classes - 1, expit(frame.dose))
    frame.loc[:5, ["site", "y"]] = "tiny", 0
    frame["home"] = frame.index // 3
    frame.loc[:5, "home"] = range(400, 406)  # A level needs enough subjects to have its own term.
    frame["weight"] = rng.uniform(0.5, 2, 1200)
    frame.to_csv(path := Path(tmp_path, "trial.csv"), index=False)
    ours = explained(path, "y", errors, "data.features=[dose,site]")
    is_tiny = ours.effects.term == "site=tiny"
    assert ours.effects[is_tiny][["low", "high", "p"]].isna().all(axis=None)
    (note,) = ours.notes
    assert '"site=tiny"' in note

    # In the limit, the separated rows say nothing about the other terms.
    rest = frame[6:]
    weight = rest.weight.to_numpy() if "weight" in errors else np.ones(len(rest))
    A = np.c_[np.ones(len(rest)), rest.dose, rest.site == "b"]
    fit = LogisticRegression(C=np.inf, tol=1e-8).fit(A[:, 1:], rest.y, weight)
    p = fit.predict_proba(A[:, 1:])[:, 1:]
    residuals = weight[:, None] * (p - np.eye(classes)[rest.y, 1:])
    scores = pd.DataFrame((residuals[:, :, None] * A[:, None]).reshape(len(A), -1))
    scores = scores.groupby(rest.home.to_numpy() if "home" in errors else scores.index).sum()
    variances = p[:, :, None] * (np.eye(classes - 1) - p[:, None])
    information = np.einsum("n,nij,nk,nl->ikjl", weight, variances, A, A)
    influences = scores.to_numpy() @ np.linalg.inv(information.reshape(scores.shape[1], -1))
    se = np.sqrt((influences**2).sum(axis=0)).reshape(-1, 3)[:, 1:]
    assert ours.effects.se[~is_tiny].to_numpy() == pytest.approx(se.ravel(), rel=0.005)
