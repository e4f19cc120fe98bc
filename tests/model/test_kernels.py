"""The quick routes for sparse designs, many classes and unpenalised fits give the plain answers."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse, special

from logitlab.errors import UserError
from logitlab.model.estimator import LogisticRegression
from logitlab.model.fast.curvature import ByClass, Shared
from logitlab.model.fast.gram import DenseGram, SparseGram
from logitlab.model.fast.split_matrix import SplitMatrix
from logitlab.model.optimizers import Training
from logitlab.model.optimizers.lbfgs import REMEMBERED_STEPS, LbfgsHistory
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments
from logitlab.model.strategies import strategy_for
from logitlab.model.training import Status, objective_for, train


def numbers_and_levels(rows, levels, offset=0.0):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(rows, 3))
    indicators = [np.eye(count)[rng.integers(count, size=rows), 1:] for count in (levels, 4)]
    y = (rng.logistic(size=rows) < numbers.sum(axis=1)).astype(int)
    return np.hstack([indicators[0], numbers + offset, indicators[1]]), y


def objective_of(X, y, penalty="none"):
    rows = Rows(X, y, None, strategy_for("softmax", y.max() + 1))
    moments = Moments.of(rows)
    return objective_for(rows, Penalty(penalty), moments.scaling(moments.standard_scale()))


@pytest.mark.parametrize("filled", [0.003, 0.08, 0.3], ids=["listed pairs", "bands", "dense"])
def test_a_sparse_gram_matches_the_definition(filled):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 450)) * (rng.random((200, 450)) < filled)
    X[:, 7] = rng.normal(size=200)
    centre = rng.normal(size=450)
    w = rng.random(200)
    A = np.c_[np.ones(200), X - centre]
    M = np.cov(rng.normal(size=(451, 80)))
    gram = SparseGram(SplitMatrix(sparse.csr_array(X)), centre)
    np.testing.assert_allclose(gram(w), (A.T * w) @ A, atol=1e-10)
    np.testing.assert_allclose(gram.quadratic_forms(M), np.diag(A @ M @ A.T))
    assert gram.longest_row(np.ones(451)) >= (A**2).sum(axis=1).max()


def test_the_grams_of_many_pairs_of_classes_match_the_definition():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(7000, 3))
    p = rng.random((12, 7000))
    A = np.c_[np.ones(7000), X]
    expected = [(A.T * (2 * p[i] * p[j])) @ A for i in range(12) for j in range(i + 1, 12)]
    np.testing.assert_allclose(DenseGram(A).of_pairs(2 * p, p), expected, atol=1e-9)


@pytest.mark.parametrize("penalty", ["none", "ridge", "firth"])
@pytest.mark.parametrize("offset", [0.0, 1e8])
def test_a_sparse_design_fits_as_its_dense_form_does(penalty, offset):
    X, y = numbers_and_levels(4000, 60, offset)
    of_dense = LogisticRegression(penalty).fit(X, y)
    of_sparse = LogisticRegression(penalty).fit(sparse.csr_array(X), y)
    assert of_sparse.status_ == "converged"
    np.testing.assert_allclose(of_sparse.coef_, of_dense.coef_, atol=1e-4)


def test_a_rare_level_of_a_sparse_design_is_found_to_separate():
    X, y = numbers_and_levels(4000, 60)
    y[X[:, 5] == 1] = 0
    separation = train(objective_of(sparse.csr_array(X), y), Training()).separation
    assert (separation.columns, separation.rows) == ((5,), X[:, 5].sum())


def test_firths_hessian_matches_differences():
    objective = objective_of(*numbers_and_levels(40, 3), penalty="firth")
    theta = train(objective, Training()).theta
    steps = 1e-5 * np.eye(objective.size)
    changes = [objective.at(theta + s).gradient - objective.at(theta - s).gradient for s in steps]
    np.testing.assert_allclose(objective.hessian(theta), np.vstack(changes) / 2e-5, atol=1e-8)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("flagged_rows", [0, 3, 600])
def test_a_sample_proves_the_minimum_only_where_there_is_one(classes, flagged_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 20))
    z = X @ rng.normal(size=(20, classes)) / 3
    y = np.argmax(z + rng.gumbel(size=z.shape), axis=1)
    if flagged_rows:
        X[:, 0] = np.arange(len(X)) < flagged_rows
        y[:flagged_rows] = 1
    objective = objective_of(X, y)
    points = []
    fit = train(objective, Training(), watch=points.append)
    assert points[-1].is_proved_minimum == (not flagged_rows)
    assert fit.status == (Status.SEPARATED if flagged_rows else Status.CONVERGED)
    if not flagged_rows:
        z = objective.scaling.standardised(X) @ fit.theta.reshape(-1, 21).T
        p = special.softmax(z if classes > 2 else np.c_[0 * z, z], axis=1)
        assert np.abs(X.T @ (p - np.eye(classes)[y])).max() < 1e-3


@pytest.mark.parametrize("value", [np.nan, -1e200])
def test_a_bad_value_is_refused_where_the_sample_misses_it(value):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24_000, 12))
    X[0, 1] = value
    y = X[:, 1] + rng.logistic(size=len(X)) > 0
    y[0] = True
    with pytest.raises(UserError, match="too large to square"):
        LogisticRegression("none").fit(X, y)


def test_the_moments_of_sparse_rows_in_many_blocks_are_those_of_the_columns(monkeypatch):
    monkeypatch.setattr("logitlab.model.rows.BLOCK_CELLS", 1000)
    X, y = numbers_and_levels(4000, 8, offset=50.0)
    X[::7, 9] = 0.0
    weight = np.random.default_rng(0).random(len(X))
    rows = Rows(sparse.csr_array(X), y, weight, strategy_for("softmax", 2))
    moments = Moments.of(rows)
    assert len(rows.blocks) > 4
    np.testing.assert_allclose(moments.mean, np.average(X, axis=0, weights=weight))
    np.testing.assert_allclose(moments.variance, np.cov(X.T, aweights=weight, ddof=0).diagonal())
    np.testing.assert_array_equal([moments.low, moments.high], [X.min(axis=0), X.max(axis=0)])


def test_rows_remember_a_hessian_only_for_the_same_parameters_and_scaling(monkeypatch):
    monkeypatch.setattr("logitlab.model.rows.BLOCK_CELLS", 1000)
    X, y = numbers_and_levels(300, 4)
    objective = objective_of(X, y)
    rows = objective.rows
    theta = np.full(objective.size, 0.1)
    objective.on(rows, Penalty("ridge", 1.0)).hessian(theta)
    passes = rows.passes
    np.testing.assert_array_equal(objective.hessian(theta), objective_of(X, y).hessian(theta))
    assert rows.passes == passes
    rescaled = objective_for(rows, Penalty(), Moments.of(rows).scaling(np.full(rows.columns, 2.0)))
    for other, point in [(rescaled, theta), (rescaled, 2 * theta)]:
        A = other.scaling.standardised(X)
        p = special.expit(A @ point)
        expected = (A.T * p * (1 - p)) @ A / len(X)
        np.testing.assert_allclose(other.information(point), expected, atol=1e-12)


def test_a_curvature_for_each_class_saves_steps_and_leaves_the_minimum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 20))
    y = np.argmax(X @ rng.normal(size=(20, 12)) / 2 + rng.gumbel(size=(4000, 12)), axis=1)
    objective = objective_of(X, y)
    exact = train(objective, Training(optimizer="newton")).theta
    start = 0.9 * exact
    shared = objective.guided_by(Shared(objective, start, diagonal=False))
    by_class = train(objective.guided_by(ByClass(objective, start)), Training(), start=start)
    assert by_class.steps < 0.7 * train(shared, Training(), start=start).steps
    np.testing.assert_allclose(by_class.theta, exact, atol=1e-5)


@pytest.mark.parametrize("diagonal", [False, True])
def test_a_curvature_under_another_ridge_is_that_ridges_own(diagonal):
    X, y = numbers_and_levels(1000, 10)
    plain = objective_of(sparse.csr_array(X), y)
    ridged = plain.on(plain.rows, Penalty("ridge", 0.1))
    theta = plain.zero()
    gradient = ridged.at(theta).gradient
    moved = Shared(plain, theta, diagonal).with_ridge_of(ridged)
    np.testing.assert_allclose(moved(gradient), Shared(ridged, theta, diagonal)(gradient))


def test_a_neighbours_curvature_saves_steps_and_leaves_the_minimum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 25))
    y = np.argmax(X @ rng.normal(size=(25, 15)) / 3 + rng.gumbel(size=(8000, 15)), axis=1)
    whole = objective_of(X, y)
    start = train(whole, Training()).theta
    fold = whole.on(whole.rows.take(slice(800, None)))
    alone = train(fold, Training(), start=start)
    guided = train(fold.guided_by(whole.curvature(start)), Training(), start=start)
    assert guided.steps < alone.steps
    np.testing.assert_allclose(guided.theta, alone.theta, atol=1e-5)


def test_lbfgs_takes_the_step_of_the_bfgs_formula_on_its_latest_steps():
    objective = objective_of(*numbers_and_levels(300, 12))
    history = LbfgsHistory(objective, np.copy)
    points = [objective.at(objective.zero())]
    for _ in range(REMEMBERED_STEPS + 4):
        points.append(history.advance(points[-1], *history.step(points[-1])))
        identity = np.eye(objective.size)
        inverse = history.gamma * identity
        for old, new in pairwise(points[-1 - REMEMBERED_STEPS :]):
            s, y = new.theta - old.theta, new.gradient - old.gradient
            V = identity - np.outer(y, s) / (s @ y)
            inverse = V.T @ inverse @ V + np.outer(s, s) / (s @ y)
        step, _ = history.step(points[-1])
        np.testing.assert_allclose(step, -inverse @ points[-1].gradient, rtol=1e-6, atol=1e-12)


def test_large_pairs_that_start_from_one_another_end_where_newton_does():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 120))
    y = (X[:, :4] + rng.gumbel(size=(4000, 4))).argmax(axis=1)
    quick, plain = (
        LogisticRegression(strategy="ovo", optimizer=name).fit(X, y) for name in ("auto", "newton")
    )
    assert quick.history_[0] < 0.9 * plain.history_[0]
    np.testing.assert_allclose(quick.coef_, plain.coef_, atol=1e-5)
