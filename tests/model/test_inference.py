"""Inference must agree with R, and with formulas that are written out in full."""

import warnings

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn import linear_model
from sklearn.metrics import log_loss
from support import R_MODELS, r_model, simulated

from logitlab import LogisticRegression
from logitlab.errors import UserError
from logitlab.model.fast.guided import steps_for_exact
from logitlab.model.inference.profile import HeldFits
from logitlab.model.objective import LogLoss
from logitlab.model.optimizers import Training
from logitlab.model.optimizers.lbfgs import STEPS_A_HESSIAN
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import centring
from logitlab.model.strategies import Softmax
from logitlab.model.training import train


def column(coefficients, key):
    """Arrange one of R's values as an array, with a row for each class after the first."""
    nested = coefficients.values() if "intercept" not in coefficients else [coefficients]
    return np.array([[term[key] for term in terms.values()] for terms in nested])


def deviance_held(X, y, start, term, value):
    """Return the least deviance that is possible while one term is held at this value."""
    design = np.c_[np.ones(len(y)), X]
    free_columns = np.delete(design, term, axis=1)
    offset = design[:, term] * value

    def loss(beta):
        return np.logaddexp(0, (1 - 2 * y) * (free_columns @ beta + offset)).sum()

    def gradient(beta):
        return (expit(free_columns @ beta + offset) - y) @ free_columns

    def hessian(beta):
        logits = free_columns @ beta + offset
        return (free_columns.T * expit(logits) * expit(-logits)) @ free_columns

    result = minimize(
        loss, np.delete(start, term), jac=gradient, hess=hessian, method="trust-exact"
    )
    return 2 * result.fun


@pytest.mark.parametrize("name", R_MODELS)
def test_it_agrees_with_r(name):
    r, X, y = r_model(name)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = LogisticRegression("none").fit(X, y)
    if not r["mle"]:
        separation = model._fit.separation
        expected = r["separation"]
        assert separation.kind == expected["status"]
        assert separation.rows == expected["n_rows_perfectly_predicted"]
        if expected["infinite_terms"]:
            assert list(X.columns[list(separation.columns)]) == expected["infinite_terms"]
        return
    ours, theirs = model.inference(X, y), r["mle"]["coefficients"]
    se = column(theirs, "se")
    assert np.abs((ours.estimate - column(theirs, "estimate")) / se).max() < 1e-4
    assert ours.se == pytest.approx(se, rel=1e-5)
    assert ours.p == pytest.approx(column(theirs, "p"), abs=1e-5)
    assert ours.statistics["aic"] == pytest.approx(r["mle"]["aic"])
    assert ours.statistics["bic"] == pytest.approx(r["mle"]["bic"])
    assert ours.statistics["lr_chi2"] == pytest.approx(r["mle"]["lr_test"]["chisq"])
    assert ours.statistics["lr_p"] == pytest.approx(r["mle"]["lr_test"]["p"])
    if r["kind"] == "binary":
        limits = np.stack([ours.low, ours.high], -1) - column(theirs, "profile_ci")
        if name == "spambase.all":
            # R's limit for this term raises the deviance by 3.820, where 3.841 is due.
            j = r["terms"].index("num857")
            rise = deviance_held(X, y, ours.estimate[0], j, ours.high[0, j]) - r["mle"]["deviance"]
            limits[0, j, 1] = (rise - 3.8414588) * se[0, j]
        assert np.abs(limits / se[..., None]).max() < 1e-4
        robust = model.inference(X, y, robust=True).se
        assert robust == pytest.approx(column(theirs, "se_hc0"), rel=1e-5)
        for key, value in r["mle"]["r2"].items():
            assert ours.statistics[f"r2_{key}"] == pytest.approx(value)


@pytest.mark.parametrize("name", ["birthwt.main", "endometrial.main"])
def test_firth_agrees_with_r(name):
    r, X, y = r_model(name)
    ours, theirs = LogisticRegression("firth").fit(X, y).inference(X, y), r["firth"]["coefficients"]
    se = column(theirs, "se")
    limits = np.stack([ours.low, ours.high], -1) - column(theirs, "profile_ci")
    assert np.abs((ours.estimate - column(theirs, "estimate")) / se).max() < 1e-4
    assert np.abs(limits / se[..., None]).max() < 1e-4
    assert ours.se == pytest.approx(se, rel=1e-4)
    assert ours.p == pytest.approx(column(theirs, "p_penalised_lr"), abs=1e-5)


def test_firth_adds_a_half_to_each_cell_of_a_two_by_two_table():
    X, y, counts = [[0], [0], [1]], [0, 1, 1], [12, 5, 7]
    odds_ratio = np.exp(LogisticRegression("firth").fit(X, y, counts).coef_[0, 0])
    assert odds_ratio == pytest.approx(7.5 / 0.5 / (5.5 / 12.5), rel=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_sandwiches_match_the_formula(classes):
    X, y = simulated(classes=classes)
    X, groups = X * 5 + 20, np.arange(len(y)) // 8
    model = LogisticRegression("none").fit(X, y)
    A, p = np.c_[np.ones(len(y)), X], model.predict_proba(X)[:, 1:]
    rows = list(zip(A, p, np.eye(classes)[y, 1:], strict=True))
    bread = np.linalg.inv(
        sum(np.kron(np.diag(q) - np.outer(q, q), np.outer(a, a)) for a, q, _ in rows)
    )
    scores = np.array([np.kron(q - outcome, a) for a, q, outcome in rows])
    by_group = scores.reshape(50, 8, -1).sum(axis=1) * np.sqrt(50 / 49)
    for options, s in ({"robust": True}, scores), ({"groups": groups, "sampling": True}, by_group):
        expected = np.sqrt(np.diag(bread @ s.T @ s @ bread))
        assert model.inference(X, y, **options).se.ravel() == pytest.approx(expected)


def test_a_softmax_profile_limit_raises_the_deviance_by_the_quantile():
    X, y = simulated(rows=80, columns=1, classes=3)
    inference = LogisticRegression("none").fit(X, y).inference(X, y)

    def deviance(beta):
        z = np.c_[np.zeros(80), np.c_[np.ones(80), X] @ beta.reshape(2, 2).T]
        return -2 * np.log(softmax(z, axis=1)[np.arange(80), y]).sum()

    held = minimize(lambda rest: deviance(np.append(rest, inference.high[1, 1])), np.zeros(3)).fun
    assert held - deviance(inference.estimate) == pytest.approx(3.841459, abs=1e-4)


@pytest.mark.parametrize("options", [{"penalty": "lasso"}, {"penalty": "none", "strategy": "ovr"}])
def test_invalid_inference_is_refused(options):
    X, y = simulated(classes=3)
    with pytest.raises(UserError, match="no valid standard errors"):
        LogisticRegression(**options).fit(X, y).inference(X, y)


def test_a_nested_refit_with_a_costly_hessian_loses_what_a_fresh_fit_loses():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 20))
    y = (X @ rng.normal(scale=0.4, size=(20, 12)) + rng.gumbel(size=(2000, 12))).argmax(axis=1)
    rows = Rows(X, y, None, Softmax(12))
    objective = LogLoss(rows, Penalty(), centring(rows))
    assert steps_for_exact(objective) > STEPS_A_HESSIAN

    def least_loss(columns):
        oracle = linear_model.LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-10)
        return log_loss(y, oracle.fit(columns, y).predict_proba(columns))

    fits = HeldFits(objective, train(objective, Training()).theta)
    expected = least_loss(X[:, 3:]) - least_loss(X)
    assert fits.loss_without(np.arange(3)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("outlier", [1e7, 1e10])
def test_a_row_that_is_predicted_for_certain_leaves_clustered_errors_alone(outlier):
    X, _ = simulated(rows=200)
    y = X[:, 0] + np.random.default_rng(1).logistic(size=200) > 0
    X[0, 0], y[0] = outlier, True
    groups = np.arange(200) % 12
    with_it, without = (
        LogisticRegression("none")
        .fit(X[rows], y[rows])
        .inference(X[rows], y[rows], groups=groups[rows])
        for rows in (slice(None), slice(1, None))
    )
    np.testing.assert_allclose(with_it.se, without.se, rtol=1e-4)
    np.testing.assert_allclose(with_it.low, without.low, rtol=1e-4)
