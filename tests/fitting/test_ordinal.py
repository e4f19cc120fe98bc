"""Proportional odds are held to R's clm, to statsmodels and to their own definition."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import load, reference, settings_for, table_of

from logitlab import LogisticRegression
from logitlab.analysis.evaluation.metrics import score
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.explanation.explain import explain
from logitlab.analysis.fitting.coefficients import coefficients
from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.fit import fit_model
from logitlab.checks import run_checks
from logitlab.errors import UserError
from logitlab.pipeline.workspace.preflight import preflight
from logitlab.scoring.sql.dialects import dialect_named
from logitlab.scoring.sql.scores import scoring_query


def ordinal(*overrides):
    return settings_for("strategy=ordinal", "penalty=none", *overrides, path="none", target="y")


def graded(rows=400, columns=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(2, 1.5, size=(rows, columns))
    latent = (X[:, :2] - 2) @ [0.8, -0.5] + rng.logistic(size=rows)
    return X, np.digitize(latent, [-1, 0.2, 1.5])


def frame_of(X, y):
    return pd.DataFrame(X.round(4)).add_prefix("x").assign(y=y)


def fitted(table, settings):
    dataset = MemoryDataset(table, settings.features)
    fit = fit_model(dataset, settings)
    model = fit.model()
    return model, coefficients(model, fit, dataset, settings.inference)


def finding_of(check, table, settings):
    return [finding for finding in run_checks(table, settings) if finding.check == check][-1]


def row_losses(X, y, cuts, slopes):
    at_most = expit(np.r_[-np.inf, cuts, np.inf][:, None] - X @ slopes)
    return -np.log(np.diff(at_most, axis=0)[y, np.arange(len(y))])


@pytest.mark.parametrize("name", ["housing", "bitterness"])
def test_the_fit_and_its_check_match_r(name):
    r = load(reference("designs.json"))[name]
    frame = pd.read_csv(reference(f"{name}.csv"))
    table = table_of(frame, r["target"], order=r["order"], weight=r["weight"])
    model, result = fitted(table, ordinal())
    ours = result.table.set_index("term")
    expected = r["cuts"] | r["coefficients"]
    assert set(ours.index) == set(expected)
    for term, values in expected.items():
        for key in ("estimate", "se"):
            assert ours.loc[term, key] == pytest.approx(values[key], abs=1e-4 * values["se"])
    assert result.statistics["log_likelihood"] == pytest.approx(r["log_likelihood"], abs=1e-5)
    first_row = np.exp(model.log_probabilities(table.features.iloc[:1]))[:, 0]
    assert first_row == pytest.approx(r["first_row"], abs=1e-6)

    tests = finding_of("proportional_odds", table, ordinal()).values["tests"]
    for column, test in r["proportional_odds_lr"].items():
        assert tests[column]["df"] == test["df"]
        assert tests[column]["chi2"] == pytest.approx(test["chi2"], abs=1e-4)
    ratios = explain(MemoryDataset(table, ordinal().features), ordinal()).odds_ratios
    assert dict(zip(ratios["term"], np.log(ratios["odds_ratio"]), strict=True)) == pytest.approx(
        {term: values["estimate"] for term, values in r["coefficients"].items()}, abs=1e-5
    )


def test_estimates_and_robust_errors_match_statsmodels():
    X, y = graded()
    theirs = OrderedModel(y, X.round(4), distr="logit")
    theirs = theirs.fit(method="newton", disp=False, cov_type="HC0")
    _, result = fitted(table_of(frame_of(X, y)), ordinal("inference.errors=robust"))
    assert result.table["estimate"][3:].to_numpy() == pytest.approx(theirs.params[:3], abs=1e-5)
    assert result.table["se"][3:].to_numpy() == pytest.approx(theirs.bse[:3], rel=1e-3)


@pytest.mark.parametrize("clusters", [20, 300])
def test_design_based_errors_match_a_sandwich_of_numerical_derivatives(clusters):
    X, y = graded(600)
    X, site, weight = X.round(4), np.arange(600) % clusters, 1.5 + np.arange(600) % 7
    frame = frame_of(X, y).assign(site=site, w=weight)
    table = table_of(frame, group="site", weight="w", weight_kind="sampling")
    _, result = fitted(table, ordinal())
    estimate, steps = result.table["estimate"].to_numpy(), 1e-4 * np.eye(6)

    def scores(at):
        losses = [[row_losses(X, y, *np.split(at + s * h, 2)) for h in steps] for s in (1, -1)]
        return weight * np.subtract(*losses) / 2e-4

    H = np.array([(scores(estimate + h) - scores(estimate - h)).sum(axis=1) / 2e-4 for h in steps])
    influences = np.linalg.solve(H, [np.bincount(site, each) for each in scores(estimate)])
    se = np.sqrt((influences**2).sum(axis=1) * clusters / (clusters - 1))
    assert result.table["se"].to_numpy() == pytest.approx(se, rel=1e-4)


@pytest.mark.parametrize("optimizer", ["newton", "lbfgs", "gd", "sgd", "adam"])
@pytest.mark.filterwarnings("ignore")
def test_every_optimiser_finds_the_same_ridge(optimizer):
    X, y = graded()
    options = {"strategy": "ordinal", "penalty": "ridge", "strength": 0.01}
    best = LogisticRegression(**options).fit(X, y)
    other = LogisticRegression(optimizer=optimizer, **options).fit(X, y)
    assert other.predict_proba(X) == pytest.approx(best.predict_proba(X), abs=0.01)


@pytest.mark.parametrize(("penalty", "columns"), [("lasso", 6), ("lasso", 900), ("ridge", 250)])
def test_a_penalised_fit_is_a_minimum(penalty, columns):
    X, y = graded(200, columns)
    options = {"strategy": "ordinal", "penalty": penalty, "standardize": False}
    model = LogisticRegression(strength=0.03, **options).fit(X, y)
    cuts, slopes = -model.intercept_, model.coef_[0]
    by_shift = (
        row_losses(X, y, cuts - 1e-5, slopes) - row_losses(X, y, cuts + 1e-5, slopes)
    ) / 2e-5
    gradient = by_shift @ X / len(y)
    pull = 0.03 * (slopes if penalty == "ridge" else np.sign(slopes))
    assert model.status_ == "converged"
    assert gradient[slopes != 0] == pytest.approx(-pull[slopes != 0], abs=1e-4)
    assert (np.abs(gradient[slopes == 0]) < 0.0301).all()


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elasticnet"])
def test_a_tuned_penalty_keeps_the_real_slopes(penalty):
    model, _ = fitted(table_of(frame_of(*graded())), ordinal(f"penalty={penalty}"))
    assert model.coefficients[0][1:] == pytest.approx([0.8, -0.5, 0], abs=0.2)


def test_only_a_level_at_one_end_of_the_scale_separates():
    X, y = graded()
    for label, status in [(3, "separated"), (0, "separated"), (1, "converged")]:
        flag = (y == label) & (np.arange(len(y)) < 80)
        model, _ = fitted(table_of(frame_of(X, y).assign(flag=flag * 1)), ordinal())
        assert model.status == status


def test_gaps_are_imputed_and_pooled():
    X, y = graded(1500)
    X[(np.arange(1500) % 2 == 0) & (y > 1), 0] = np.nan
    table = table_of(frame_of(X, y))
    effects = explain(MemoryDataset(table, ordinal().features), ordinal()).effects
    assert (np.abs(effects["estimate"] - [0.8, -0.5, 0]) < 3 * effects["se"]).all()
    assert effects["missing_information"][0] > 0.1


@pytest.mark.parametrize("errors", ["model", "robust"])
def test_the_check_finds_the_column_whose_odds_are_not_proportional(errors):
    X, y = graded(1500)
    X[:, 2] += 1.5 * (y == 1)
    settings = ordinal(f"inference.errors={errors}")
    finding = finding_of("proportional_odds", table_of(frame_of(X, y)), settings)
    assert finding.columns == ["x2"]
    assert "strategy=softmax" in finding.remedy


def test_words_need_an_order_and_one_is_proposed():
    X, y = graded()
    frame = frame_of(X, np.array(["none", "mild", "moderate", "severe"])[y])
    finding = finding_of("target", table_of(frame), ordinal())
    assert finding.severity == "error"
    assert "data.order=[none,mild,moderate,severe]" in finding.remedy
    with pytest.raises(UserError, match=r'"severe", which data\.order lacks'):
        table_of(frame, order=["none", "mild", "moderate"])


@pytest.mark.parametrize("other", ["penalty=firth", "compute=dask", "features.select=auto"])
def test_what_does_not_apply_is_refused(other):
    with pytest.raises(UserError, match=f"strategy=ordinal cannot be used with {other}"):
        preflight(ordinal(other), None)


def test_the_scores_of_order_match_their_definitions():
    X, y = graded(60)
    p = np.random.default_rng(0).dirichlet(np.ones(4), 60)
    predictions = Predictions.of(np.log(p.T), table_of(frame_of(X, y)))
    scores = score(predictions, list("0123"), 0.5).flat()
    errors = (p - np.eye(4)[y]).cumsum(axis=1)
    expected, median = p @ np.arange(4), (p.cumsum(axis=1) >= 0.5).argmax(axis=1)
    assert scores["ranked_probability_score"] == pytest.approx((errors**2).sum() / 180)
    assert scores["mean_absolute_error"] == pytest.approx(np.abs(median - y).mean())
    assert scores["concordance"] == pytest.approx(
        (expected[:, None] > expected)[y[:, None] > y].mean()
    )


def test_the_estimator_refuses_words_whose_order_it_cannot_know():
    X, y = graded()
    with pytest.raises(UserError, match="needs y as numbers"):
        LogisticRegression(strategy="ordinal").fit(X, np.array(["low", "mid", "high", "top"])[y])


def test_the_query_gives_the_models_probabilities():
    table = table_of(frame_of(*graded()))
    model, _ = fitted(table, ordinal())
    with closing(sqlite3.connect(":memory:")) as database:
        table.features.to_sql("input", database, index=False)
        scored = pd.read_sql(scoring_query(model, dialect_named("sqlite")), database)
    expected = np.exp(model.log_probabilities(table.features)).T
    assert scored.filter(like="probability_").to_numpy() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("rare_rows", [0, 6])
def test_many_rows_end_where_newtons_method_does(rare_rows):
    """The steps are guided by a sample, which may lack the rows of a rare level."""
    X, y = graded(30_000)
    X = np.c_[X, np.arange(len(y)) < rare_rows] if rare_rows else X
    guided, exact = (
        LogisticRegression("none", strategy="ordinal", optimizer=name).fit(X, y)
        for name in ("auto", "newton")
    )
    assert guided.status_ == "converged"
    assert guided.coef_ == pytest.approx(exact.coef_, abs=1e-7)
    assert guided.intercept_ == pytest.approx(exact.intercept_, abs=1e-7)


def test_many_rows_show_a_level_that_separates():
    X, y = graded(30_000)
    is_rare = (y == 3) & (np.arange(len(y)) < 40)
    with pytest.warns(UserWarning, match="separat"):
        model = LogisticRegression("none", strategy="ordinal").fit(np.c_[X, is_rare], y)
    assert model.status_ == "separated"
