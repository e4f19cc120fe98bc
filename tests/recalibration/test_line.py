"""The line of a recalibration is compared with independent fits, on arrays."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from logitlab.analysis.recalibration.problems import problems_of
from logitlab.analysis.recalibration.refit import fit_line
from logitlab.model.strategies import strategy_for


def overconfident(logits, classes, rows=300):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    z = 3 * rng.normal(size=(logits, rows)) + 2 * (y == np.arange(logits)[:, None])
    return z, y, rng.integers(1, 4, rows).astype(float)


def fitted(strategy, classes, z, y, weight):
    return fit_line(problems_of(strategy_for(strategy, classes), z, y), weight)


def test_softmax_has_the_likelihoods_maximum():
    z, y, weight = overconfident(4, 4)

    def loss(theta):
        log_p = log_softmax(np.append(0, theta[:3])[:, None] + theta[3] * z, axis=0)
        return -np.average(log_p[y, np.arange(len(y))], weights=weight)

    expected = minimize(loss, np.zeros(4), tol=1e-10).x
    line = fitted("softmax", 4, z, y, weight).line
    assert [*line.intercepts, line.slope] == pytest.approx([0, *expected], abs=1e-5)


@pytest.mark.parametrize("strategy", ["ovr", "ovo"])
def test_binary_models_share_one_slope(strategy):
    z, y, weight = overconfident(3, 3)
    pairs = [(0, 1), (0, 2), (1, 2)]
    stacked = []
    for logit in range(3):
        event = logit if strategy == "ovr" else pairs[logit][1]
        rows = np.full(len(y), True) if strategy == "ovr" else np.isin(y, pairs[logit])
        indicators = np.tile(np.eye(3)[logit], (len(y), 1))
        stacked.append(np.c_[indicators, z[logit], y == event, weight][rows])
    table = np.vstack(stacked)
    reference = LogisticRegression(
        C=np.inf, fit_intercept=False, solver="newton-cholesky", tol=1e-12
    )
    reference.fit(table[:, :4], table[:, 4], table[:, 5])
    line = fitted(strategy, 3, z, y, weight).line
    assert [*line.intercepts, line.slope] == pytest.approx(reference.coef_[0], abs=1e-7)


def test_influences_are_derivatives_by_a_rows_weight():
    z, y, weight = overconfident(3, 3)
    fit = fitted("softmax", 3, z, y, weight)
    nudged = fitted("softmax", 3, z, y, weight + 1e-3 * (np.arange(len(y)) == 7))
    derivative = (nudged.thetas[-1] - fit.thetas[-1]) / 1e-3
    assert fit.objective.influences(fit.thetas[-1])[:, 7] == pytest.approx(derivative, rel=1e-2)


def test_slope_is_held_where_intercepts_alone_would_separate_the_classes():
    y = np.arange(60) % 3
    z = np.random.default_rng(0).random((3, 60)) + 2 * (y == np.arange(3)[:, None])
    z[0] += 5  # The old model always names the first class, which an intercept mends.
    fit = fitted("softmax", 3, z, y, np.ones(60))
    assert fit.objective.holds_slope
    assert (fit.line.of_logits(z).argmax(axis=0) == y).all()
    y[:3] = [1, 2, 0]
    assert not fitted("softmax", 3, z, y, np.ones(60)).objective.holds_slope


@pytest.mark.parametrize("shift", [0, 40])
def test_an_absurd_row_that_is_rightly_predicted_changes_nothing(shift):
    z, y, weight = overconfident(1, 2)
    z = shift - z
    usual = fitted("softmax", 2, z, y, weight).line
    absurd = fitted("softmax", 2, np.c_[z, 1e100], np.append(y, 1), np.append(weight, 1)).line
    assert absurd.slope == pytest.approx(usual.slope, rel=1e-6)
