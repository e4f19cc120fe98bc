"""The short cuts of a search for the strength must not change what it finds."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from support import simulated
from threadpoolctl import threadpool_limits

from logitlab.model.fast import paths
from logitlab.model.fast.paths import Fold, in_row_space
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments
from logitlab.model.strategies import strategy_for
from logitlab.model.training import objective_for, train
from logitlab.model.tuning import choose_strength, stratified_folds

STRATEGIES = [("softmax", 2), ("softmax", 3), ("ovr", 3), ("ovo", 3)]


def objective_of(X, y, penalty, strategy="softmax"):
    rows = Rows(X, y, None, strategy_for(strategy, y.max() + 1))
    return objective_for(rows, penalty, Moments.of(rows).scaling(np.ones(X.shape[1])))


def wide(classes):
    X, y = simulated(60, 4, classes)
    return np.c_[X, np.random.default_rng(1).normal(3, 0.5, size=(60, 300))], y


@pytest.mark.parametrize(("strategy", "classes"), STRATEGIES)
def test_a_ridge_in_the_space_of_the_rows_predicts_held_out_rows_alike(strategy, classes):
    X, y = wide(classes)
    objective = objective_of(X, y, Penalty("ridge", 0.1), strategy)
    rotated = in_row_space(objective)
    weights = stratified_folds(y, None, 5, 0)[0]
    folds = [Fold(objective, *weights), Fold(rotated, *weights)]
    direct, short_cut = (fold.loss(train(fold.objective, Training()).theta) for fold in folds)
    assert rotated.rows.columns < len(y)
    assert short_cut == pytest.approx(direct, rel=1e-4)


@pytest.mark.parametrize(("strategy", "classes"), STRATEGIES)
def test_a_working_set_that_starts_too_small_still_finds_the_lasso(strategy, classes, monkeypatch):
    monkeypatch.setattr(paths, "SPARE_COLUMNS", 1)
    X, y = wide(classes)
    objective = objective_of(X, y, Penalty("lasso", 0.06), strategy)
    fold = Fold(objective, *stratified_folds(y, None, 5, 0)[0])
    path = paths.LassoPath(fold, [0.06])
    path.held_out_loss(0)
    exact = train(fold.objective, Training())
    assert np.count_nonzero(exact.theta) > 2 * classes
    assert fold.objective.at(path.theta).value == pytest.approx(exact.history[-1], rel=2e-4)


@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_ridge_is_the_cross_validated_minimum_wherever_the_search_begins(classes, as_matrix):
    X, y = simulated(150, 20, classes)
    folds = stratified_folds(y, None, 5, 0)
    chosen = [
        choose_strength(objective_of(as_matrix(X), y, Penalty("ridge", start)), folds)
        for start in (0.0, 1e-9, 0.01, 1e9)
    ]
    assert chosen == pytest.approx([chosen[0]] * 4, rel=0.03)

    def held_out_loss(strength):
        loss = 0.0
        for fitted, _ in folds:
            is_fitted = fitted > 0
            peer = LogisticRegression(C=1 / (strength * is_fitted.sum()), solver="newton-cholesky")
            peer.fit(X[is_fitted], y[is_fitted])
            loss += log_loss(y[~is_fitted], peer.predict_proba(X[~is_fitted]), normalize=False)
        return loss

    with threadpool_limits(1):
        stronger, best, weaker = (held_out_loss(chosen[0] * factor) for factor in (1.5, 1, 1 / 1.5))
    assert best < min(stronger, weaker)


@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_folds_in_threads_choose_the_same_strength(name, monkeypatch):
    X, y = simulated(150, 20)
    objective = objective_of(X, y, Penalty(name))
    folds = stratified_folds(y, None, 5, 0)
    in_turn = choose_strength(objective, folds)
    monkeypatch.setattr("logitlab.model.tuning.LEAST_WORK_FOR_THREADS", 0)
    assert choose_strength(objective, folds) == in_turn


@pytest.mark.parametrize("strategy", ["softmax", "ovr", "ovo"])
def test_a_class_that_a_fold_never_sees_does_not_count_in_its_loss(strategy):
    X, y = simulated(200, 4, 3)
    y[0] = 3
    objective = objective_of(X, y, Penalty("ridge", 0.1), strategy)
    held_out = (np.arange(200) < 40) * 1.0
    fold = Fold(objective, 1 - held_out, held_out)
    rough, exact = (train(fold.objective, Training(tolerance=t)) for t in (1e-7, 1e-13))
    assert fold.held_out_rows.count == 39
    assert fold.loss(rough.theta) == pytest.approx(fold.loss(exact.theta), rel=1e-3)
