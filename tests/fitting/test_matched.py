"""Matched sets get the exact conditional likelihood, and no absolute risk."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from statsmodels.discrete.conditional_models import ConditionalLogit
from support import coefficients, findings, load, reference

from logitlab.model.likelihoods.conditional import ConditionalLoss, sets_by_shape
from logitlab.model.matched import fit_conditional
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.report.matched import HEADERS

PAIRS = Path(__file__).parents[1] / "cases" / "matched-pairs"
MATCHED = "data.matched=set"


def study(rows=480, seed=0):
    """The sets differ in size and in their number of cases, and some have no contrast."""
    rng = np.random.default_rng(seed)
    sets = rng.integers(0, rows // 5, rows)
    frame = pd.DataFrame({"set": sets, "x": rng.normal(size=rows).round(2), "age": 40 + sets % 30})
    frame["smokes"] = rng.integers(0, 2, rows)
    logit = frame["x"] + 0.5 * frame["smokes"] + np.sin(sets) - 0.5
    return frame.assign(y=(rng.logistic(size=rows) < logit).astype(int))


def objective(frame, penalty=None):
    X, is_case = frame[["x", "smokes"]].to_numpy(), frame["y"].to_numpy() == 1
    return ConditionalLoss(sets_by_shape(X, is_case, frame["set"].to_numpy()), penalty)


def oracle(frame, X):
    has_contrast = frame.groupby("set")["y"].transform("nunique") == 2
    frame, X = frame[has_contrast], X[has_contrast]
    return ConditionalLogit(frame["y"], X, groups=frame["set"]).fit(method="newton", disp=False)


def ratios(name="odds_ratios"):
    return pd.read_csv(f"results/{name}.csv", index_col="term")


def test_infert_has_the_values_of_clogit(cli):
    expected = load(reference("designs.json"))["infert"]
    printed = cli.fit(reference("infert.csv"), "case", "data.matched=stratum")
    assert 'constant within every set: "age"' in printed
    fitted = coefficients()
    assert list(fitted.index) == list(expected["coefficients"])
    for term, values in expected["coefficients"].items():
        for name in "estimate", "se":
            assert fitted[name][term] == pytest.approx(values[name], abs=1e-4 * values["se"])
    log_likelihood = load("results/metrics.json")["log_likelihood"]
    assert log_likelihood == pytest.approx(expected["log_likelihood"])


def test_the_stop_on_pairs_leads_to_their_conditional_fit(cli):
    stop = cli.fit(PAIRS / "train.csv", "case", status=2)
    setting = cli.paste(stop, "data.matched")
    printed = cli.fit(PAIRS / "train.csv", "case", setting, "validation=cv", page=True)
    expected = load(PAIRS / "case.json")["values"]["conditional"]
    assert coefficients()["estimate"].to_dict() == pytest.approx(expected["coef"], rel=1e-6)
    assert coefficients()["se"].to_dict() == pytest.approx(expected["se"], rel=1e-5)
    assert "agrees" in printed
    metrics = load("results/metrics.json")
    assert metrics["train_log_loss"] < metrics["log_loss"] < metrics["baseline_log_loss"]
    assert metrics["baseline_log_loss"] == pytest.approx(np.log(2))
    pairs = pd.read_csv(PAIRS / "train.csv").pivot(index="pair_id", columns="case")["exposure"]
    gaps = (pairs[1] - pairs[0]).to_numpy()
    assert metrics["concordance"] == pytest.approx((1 + np.sign(gaps).mean()) / 2)
    limits = coefficients().loc["exposure", ["estimate", "ci_low", "ci_high"]].to_numpy(float)
    deviances = 2 * np.logaddexp(0, -np.outer(limits, gaps)).sum(axis=1)
    assert deviances[1:] - deviances[0] == pytest.approx([3.841459] * 2, abs=1e-3)
    assert ratios().filter(like="risk_").isna().all(axis=None)
    assert all(pd.read_csv(f"results/{name}").empty for name in HEADERS)
    assert "probabilit" not in Path("results/report.html").read_text().partition("<body>")[2]


def test_several_cases_and_gaps_agree_with_statsmodels_on_complete_rows(cli):
    frame = study()
    frame.loc[::25, "x"] = np.nan
    printed = cli.fit(frame, "y", MATCHED)
    assert "20 rows with a gap" in printed
    assert "lack of a case or a control" in printed
    complete = frame.dropna()
    expected = oracle(complete, complete[["x", "smokes"]])
    assert coefficients()["estimate"].to_dict() == pytest.approx(dict(expected.params), rel=1e-6)
    assert coefficients()["se"].to_dict() == pytest.approx(dict(expected.bse), rel=1e-4)
    crude = np.exp(oracle(complete, complete[["smokes"]]).params["smokes"])
    assert ratios()["crude_odds_ratio"]["smokes"] == pytest.approx(crude, rel=1e-5)


def test_a_matching_variable_modifies_an_effect_and_has_none_of_its_own(cli):
    frame = study().assign(sex=lambda rows: np.where(rows["set"] % 2, "m", "f"))
    cli.fit(frame, "y", MATCHED, "features.interactions=[smokes:sex]")
    by_sex = {sex: frame["smokes"] * (frame["sex"] == sex) for sex in "fm"}
    expected = oracle(frame, frame[["x"]].assign(**by_sex))
    within = ratios("odds_ratios_within")
    assert list(within["given"]) == ["sex=f", "sex=m"]
    assert list(within["odds_ratio"]) == pytest.approx(list(np.exp(expected.params[1:])), rel=1e-5)


def test_rows_without_a_set_are_dropped_for_that_reason(cli):
    frame = study()
    printed = cli.fit(frame.assign(set=frame["set"].mask(frame.index < 9)), "y", MATCHED)
    assert 'Dropped 9 rows with no "set"' in printed
    expected = oracle(frame[9:], frame[["x", "smokes"]][9:])
    assert coefficients()["estimate"].to_dict() == pytest.approx(dict(expected.params), rel=1e-6)


def test_a_sweep_ranks_penalties_within_sets(cli):
    study(240).to_csv("train.csv", index=False)
    strengths = "penalty.strength=0.01,100"
    cli("sweep", "train.csv", "--target", "y", MATCHED, strengths, "tracking.enabled=false")
    assert list(pd.read_csv("outputs/sweep/leaderboard.csv")["penalty.strength"]) == [0.01, 100]


def test_counts_equal_repeated_rows(cli):
    frame = study().assign(n=np.arange(480) % 3 + 1)
    cli.fit(frame, "y", MATCHED, "data.weight=n", "data.weight_kind=counts")
    counted = coefficients()
    cli.fit(frame.loc[frame.index.repeat(frame["n"])].drop(columns="n"), "y", MATCHED)
    pd.testing.assert_frame_equal(counted, coefficients(), rtol=1e-6)


def test_a_separating_term_has_no_odds_ratio_and_the_others_keep_theirs(cli):
    frame = study().assign(rare=lambda rows: rows["y"] * (rows["set"] < 8))
    assert "ridge" in cli.fit(frame, "y", MATCHED)
    assert findings("separation", "warning")[0]["columns"] == ["rare"]
    assert list(ratios()["low"].isna()) == [False, False, True]
    assert "penalty=ridge" in cli.fit(frame, "y", MATCHED, "penalty=none", status=2)


@pytest.mark.parametrize("optimizer", ["auto", "lbfgs", "gd"])
@pytest.mark.parametrize("penalty", [Penalty(), Penalty("ridge", 0.1)])
def test_optimisers_find_the_same_minimum(optimizer, penalty):
    loss = objective(study(100), penalty)
    fit = fit_conditional(loss, Training(optimizer=optimizer))
    assert fit.status == "converged"
    minimum = minimize(lambda theta: loss.at(theta).value, loss.zero(), tol=1e-9).fun
    assert loss.at(fit.theta).value == pytest.approx(minimum, rel=2 * Training.tolerance)


def test_a_lasso_meets_its_conditions_for_a_minimum():
    loss = objective(study(), Penalty("lasso", 0.2))
    fit = fit_conditional(loss)
    gradient = loss.at(fit.theta).gradient
    assert (fit.status, fit.theta[1]) == ("converged", 0)
    assert gradient[0] == pytest.approx(-0.2, abs=1e-4)
    assert abs(gradient[1]) < 0.2


def test_huge_logits_do_not_overflow():
    loss, theta = objective(study()), np.array([900.0, -900.0])
    assert np.isfinite([loss.at(theta).value, *loss.hessian(theta).ravel()]).all()


def test_commands_that_need_a_risk_refuse(cli, mlflow_client):
    cli.fit(study(), "y", MATCHED, "tracking.enabled=true")
    commands = [
        [name, "train.csv", "--out", "new.csv"] for name in ("predict", "evaluate", "recalibrate")
    ]
    for words in [*commands, ["serve"], ["export", "--sql", "sqlite"], ["promote"]]:
        assert "no absolute risk" in cli(*words, status=2)


@pytest.mark.parametrize(
    "setting", ["preset=additive", "penalty=firth", "compute=dask", "features.select=auto"]
)
def test_what_is_not_offered_is_refused_by_name(cli, setting):
    printed = cli.fit(study(), "y", MATCHED, setting, status=2)
    assert f"data.matched cannot be used with {setting}" in printed
