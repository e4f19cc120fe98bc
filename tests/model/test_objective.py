"""Losses, likelihoods and objectives are checked against finite differences and other libraries."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn.metrics import log_loss
from support import simulated

from logitlab.model.fast.curvature import ByClass, Shared, in_float32
from logitlab.model.fast.kernels import quickened
from logitlab.model.firth import Firth
from logitlab.model.likelihoods.binomial import Binomial
from logitlab.model.losses import log_sigmoid, sigmoid
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments
from logitlab.model.strategies import strategy_for
from logitlab.model.training import objective_for, train

STRATEGIES = [("softmax", 2), ("softmax", 3), ("ovr", 3), ("ovo", 4)]


def objective_of(strategy, classes, penalty, form=np.asarray, offset=3.0):
    """Make an objective on weighted rows with unlike scales, and a point at which to test it."""
    X, y = simulated(rows=60, columns=3, classes=classes)
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    rows = Rows(form(X * [1, 10, 0.1] + offset), y, weight, strategy_for(strategy, classes))
    moments = Moments.of(rows)
    objective = objective_for(rows, penalty, moments.scaling(moments.standard_scale()))
    return objective, np.random.default_rng(2).normal(0, 0.5, objective.zero().shape)


def differences(function, theta, h=1e-5):
    """Differentiate by central differences, adding an axis for the parameters."""
    steps = h * np.eye(len(theta))
    return np.stack([(function(theta + s) - function(theta - s)) / (2 * h) for s in steps], -1)


@pytest.mark.parametrize(
    ("form", "offset"), [(np.asarray, 3), (np.asarray, 1e9), (sparse.csr_array, 3)]
)
@pytest.mark.parametrize(("strategy", "classes"), STRATEGIES)
def test_gradient_and_hessian_match_differences(strategy, classes, form, offset):
    objective, theta = objective_of(strategy, classes, Penalty("ridge", 0.1), form, offset)
    gradient = differences(lambda t: objective.at(t).value, theta)
    assert objective.at(theta).gradient == pytest.approx(gradient, abs=1e-8)
    if objective.strategy.models > 1:
        return
    hessian = differences(lambda t: objective.at(t).gradient, theta)
    assert objective.hessian(theta) == pytest.approx(hessian, abs=1e-8)
    positions = objective.positions(np.array([2]))
    assert objective.hessian(theta, np.array([2])) == pytest.approx(
        hessian[np.ix_(positions, positions)], abs=1e-8
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_firths_gradient_matches_differences(classes):
    objective, theta = objective_of("softmax", classes, Penalty("firth"))
    gradient = differences(lambda t: objective.at(t).value, theta)
    assert objective.at(theta).gradient == pytest.approx(gradient, abs=1e-8)


@given(st.floats(-1e300, 1e300) | st.floats(-800, 800))
def test_sigmoid_and_log_loss_never_overflow(z):
    z = np.array([[z]])
    assert sigmoid(z) == pytest.approx(special.expit(z), rel=1e-12, abs=1e-300)
    assert log_sigmoid(z) == pytest.approx(special.log_expit(z), rel=1e-12, abs=1e-300)
    loss, slope = Binomial().loss_and_slope(z, np.array([0]))
    assert loss == pytest.approx(-special.log_expit(-z[0]), rel=1e-12, abs=1e-300)
    assert slope == pytest.approx(special.expit(z), rel=1e-12, abs=1e-300)


@given(st.lists(st.floats(0.01, 1), min_size=3, max_size=6))
@example(list(range(1, 61)))  # So many classes are solved by LAPACK.
def test_coupling_recovers_consistent_probabilities(shares):
    p = np.array(shares) / sum(shares)
    strategy = strategy_for("ovo", len(shares))
    earlier, later = strategy.pairs
    z = np.log(p[later] / p[earlier])[:, None]
    assert np.exp(strategy.log_probabilities(z))[:, 0] == pytest.approx(p)


@pytest.mark.parametrize(("strategy", "classes"), STRATEGIES)
def test_the_loss_at_zero_is_that_of_guessing(strategy, classes):
    objective, _ = objective_of(strategy, classes, Penalty())
    guessing = np.log(classes) if strategy == "softmax" else objective.strategy.models * np.log(2)
    assert objective.at(objective.zero()).value == pytest.approx(guessing)


@pytest.mark.parametrize(("strategy", "classes"), STRATEGIES)
@pytest.mark.parametrize("penalty", [Penalty(), Penalty("elasticnet", 0.1)])
def test_centring_the_classes_changes_no_loss(strategy, classes, penalty):
    objective, theta = objective_of(strategy, classes, penalty)
    centred = objective.centre_classes(theta)
    unpenalised = objective.on(objective.rows, Penalty())
    assert unpenalised.at(centred).value == pytest.approx(unpenalised.at(theta).value)
    under_lasso = objective.is_penalised * penalty.l1 > 0
    assert (centred[under_lasso] == theta[under_lasso]).all()


@pytest.mark.parametrize("classes", [2, 4])
def test_the_free_parameters_are_as_many_as_the_information_identifies(classes):
    objective, theta = objective_of("softmax", classes, Penalty())
    information = objective.information(theta)
    free = information[objective.free_parameters, objective.free_parameters]
    assert len(free) == np.linalg.matrix_rank(free) == np.linalg.matrix_rank(information)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_point_gives_its_log_loss_without_the_penalty(classes):
    objective, theta = objective_of("softmax", classes, Penalty("elasticnet", 0.1))
    rows = objective.rows
    beta = objective.scaling.to_units(theta)
    z = rows.X @ beta[:, 1:].T + beta[:, 0]
    p = special.expit(z[:, 0]) if classes == 2 else special.softmax(z, axis=1)
    expected = log_loss(rows.y, p, sample_weight=rows.weight)
    assert objective.log_loss(objective.at(theta)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("strategy", "classes", "penalty"), [("ovr", 3, "none"), ("ovr", 2, "firth")]
)
def test_a_point_withholds_a_log_loss_that_it_does_not_know(strategy, classes, penalty):
    objective, theta = objective_of(strategy, classes, Penalty(penalty))
    assert objective.log_loss(objective.at(theta)) is None


def test_firths_penalty_follows_the_objective_to_other_rows():
    objective, theta = objective_of("softmax", 2, Penalty("firth"))
    rows = objective.rows.take(slice(0, 40))
    A = objective.scaling.standardised(rows.X)
    p = special.expit(A @ theta)
    _, log_determinant = np.linalg.slogdet((A.T * (rows.weight * p * (1 - p))) @ A)
    loss = log_loss(rows.y, p, sample_weight=rows.weight)
    expected = loss - log_determinant / (2 * rows.weight.sum())
    assert objective.on(rows).at(theta).value == pytest.approx(expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("strategy", "classes"), [("softmax", 2), ("softmax", 3)])
def test_the_shared_hessian_is_exact_where_all_rows_have_one_probability(strategy, classes, form):
    objective, _ = objective_of(strategy, classes, Penalty(), form)
    zero = objective.zero()
    gradient = objective.at(zero).gradient
    newtons_step = np.linalg.pinv(objective.hessian(zero), rcond=1e-10) @ gradient
    shared = Shared(objective, zero, diagonal=False)
    assert shared(gradient) == pytest.approx(newtons_step, abs=1e-4)
    if classes > 2:
        assert ByClass(objective, zero)(gradient) == pytest.approx(newtons_step, abs=1e-4)
    assert in_float32(objective, zero)(gradient) == pytest.approx(newtons_step, abs=1e-4)
    assert objective.curvature(zero)(gradient) == pytest.approx(newtons_step)


@given(st.integers(2, 5), st.floats(0, 30))
def test_the_quick_kernels_equal_the_textbook(classes, size):
    objective, theta = objective_of("softmax", classes, Penalty("ridge", 0.1))
    plain, quick = objective.at(size * theta), quickened(objective).at(size * theta)
    assert quick.value == pytest.approx(plain.value, rel=1e-12)
    assert quick.gradient == pytest.approx(plain.gradient, abs=1e-12)


def test_firths_quick_objective_equals_the_general_one():
    quick, theta = objective_of("softmax", 2, Penalty("firth"))
    general = Firth(quick.rows, quick.penalty, quick.scaling)
    assert type(quick) is not Firth
    assert quick.at(theta).value == pytest.approx(general.at(theta).value)
    assert quick.at(theta).gradient == pytest.approx(general.at(theta).gradient)


@pytest.mark.parametrize("strategy", ["ovr", "ovo"])
def test_steps_side_by_side_are_those_of_the_loop_over_models(strategy, monkeypatch):
    objective, _ = objective_of(strategy, 4, Penalty("ridge", 0.1))
    together = train(objective, Training(optimizer="gd", epochs=20))
    monkeypatch.setattr("logitlab.model.training.MANY_MODELS", 100)
    in_turn = train(objective, Training(optimizer="gd", epochs=20))
    assert together.theta == pytest.approx(in_turn.theta, abs=1e-12)
    assert together.history == pytest.approx(in_turn.history, abs=1e-12)
