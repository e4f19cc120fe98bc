"""Losses and their derivatives, against finite differences and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special
from support import simulated

from logitlab.model.firth import objective_for
from logitlab.model.losses import BinaryLoss, log_sigmoid, sigmoid
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments
from logitlab.model.strategies import strategy_for


def objective_of(strategy, classes, penalty, form=np.asarray, offset=3.0):
    X, y = simulated(rows=60, columns=3, classes=classes)
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    rows = Rows(form(X * [1, 10, 0.1] + offset), y, weight, strategy_for(strategy, classes))
    moments = Moments.of(rows)
    objective = objective_for(rows, penalty, moments.scaling(moments.standard_scale()))
    return objective, np.random.default_rng(2).normal(0, 0.5, objective.zero().shape)


def differences(function, theta, h=1e-5):
    steps = h * np.eye(theta.shape[1])
    return np.stack([(function(theta + s) - function(theta - s)) / (2 * h) for s in steps], -1)


@pytest.mark.parametrize(
    ("form", "offset"), [(np.asarray, 3), (np.asarray, 1e9), (sparse.csr_array, 3)]
)
@pytest.mark.parametrize(
    ("strategy", "classes"), [("softmax", 2), ("softmax", 3), ("ovr", 3), ("ovo", 4)]
)
def test_gradient_and_hessian_match_differences(strategy, classes, form, offset):
    objective, theta = objective_of(strategy, classes, Penalty("ridge", 0.1), form, offset)
    gradient = differences(lambda t: objective.at(t).value, theta)
    assert objective.at(theta).gradient == pytest.approx(gradient, abs=1e-8)
    hessian = differences(lambda t: objective.at(t).gradient, theta)
    assert objective.hessian(theta) == pytest.approx(hessian, abs=1e-8)
    own = objective.positions(np.array([2]))
    assert objective.hessian(theta, np.array([2])) == pytest.approx(
        hessian[:, own][:, :, own], abs=1e-8
    )


def test_firths_gradient_matches_differences():
    objective, theta = objective_of("softmax", 2, Penalty("firth"))
    gradient = differences(lambda t: objective.at(t).value, theta)
    assert objective.at(theta).gradient == pytest.approx(gradient, abs=1e-8)


@given(st.floats(-1e300, 1e300) | st.floats(-800, 800))
def test_sigmoid_and_log_loss_never_overflow(z):
    z = np.array([[z]])
    assert sigmoid(z) == pytest.approx(special.expit(z), rel=1e-12, abs=1e-300)
    assert log_sigmoid(z) == pytest.approx(special.log_expit(z), rel=1e-12, abs=1e-300)
    loss, slope = BinaryLoss().value_and_slope(z.copy(), np.array([[1]]))
    assert loss == pytest.approx(-special.log_expit(-z), rel=1e-12, abs=1e-300)
    assert slope == pytest.approx(special.expit(z), rel=1e-12, abs=1e-300)


@given(st.lists(st.floats(0.01, 1), min_size=3, max_size=6))
def test_coupling_recovers_consistent_probabilities(shares):
    p, strategy = np.array(shares) / sum(shares), strategy_for("ovo", len(shares))
    earlier, later = strategy.pairs
    z = np.log(p[later] / p[earlier])[:, None]
    assert np.exp(strategy.log_probabilities(z))[:, 0] == pytest.approx(p)
