"""Separation is checked against the textbook linear programme, which is exact but slow."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from support import simulated

from logitlab import LogisticRegression
from logitlab.model import separation as separation_module
from logitlab.model.separation import _separable


def separation_of(X, y, **options):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = LogisticRegression("none", **options).fit(X, y)
    separation = model._fit.separation
    assert model.status_ == ("separated" if separation else "converged")
    return separation


def by_linear_programme(X, y):
    """Count the pairs of a row and a wrong class that one direction can separate."""
    A = np.c_[np.ones(len(X)), X]
    one_hot = np.eye(y.max() + 1)
    M = np.array(
        [
            np.kron(one_hot[true_class] - one_hot[rival], row)
            for row, true_class in zip(A, y, strict=True)
            for rival in range(len(one_hot))
            if rival != true_class
        ]
    )
    return {0: None, len(M): "complete"}.get(separable_lines(M).sum(), "quasi")


def separable_lines(M):
    lines, size = M.shape
    bounds = [(None, None)] * size + [(0, 1)] * lines
    cost = np.r_[np.zeros(size), -np.ones(lines)]
    return linprog(cost, np.c_[-M, np.eye(lines)], np.zeros(lines), bounds=bounds).x[size:] > 0.5


@pytest.mark.parametrize("rounding", [0, 1e-12, 1e-9])
def test_lines_that_cancel_only_up_to_rounding_are_not_separated(rounding):
    """Whole numbers have an exact answer, which must survive a rotation and its errors."""
    rng = np.random.default_rng(0)
    mixed_answers = 0
    for _ in range(150):
        size = rng.integers(2, 8)
        M = rng.integers(-2, 4, (rng.integers(3, 16), size))
        M = M * (rng.random(M.shape) < 0.4)
        M = M[M.any(axis=1)]
        if not len(M):
            continue
        expected = separable_lines(M)
        rotated = M @ np.linalg.qr(rng.normal(size=(size, size))).Q
        rotated += rounding * rng.normal(size=M.shape)
        assert _separable(rotated, guess=np.zeros(size)).tolist() == expected.tolist()
        mixed_answers += 0 < expected.mean() < 1
    assert mixed_answers > 30


def test_hundreds_of_levels_are_told_apart_in_few_rounds(monkeypatch):
    """Every second level has rows of both classes, and so does not separate."""
    rounds = []
    decide = separation_module._raised_or_cancelled
    monkeypatch.setattr(
        separation_module, "_raised_or_cancelled", lambda lines: rounds.append(1) or decide(lines)
    )
    is_separated = _separable(np.r_[np.eye(200), -np.eye(200)[::2]], guess=np.zeros(200))
    assert np.flatnonzero(is_separated).tolist() == list(range(1, 200, 2))
    assert len(rounds) <= 3


def test_lines_that_depend_on_one_another_exactly_are_decided_rightly():
    rng = np.random.default_rng(1)
    for _ in range(200):
        size = rng.integers(2, 25)
        M = rng.integers(-2, 4, (60, size)) * rng.choice([1, 1, 1, 30], size)
        M = M * (rng.random(M.shape) < rng.choice([0.08, 0.2]))
        M = M[M.any(axis=1)]
        rotated = M @ np.linalg.qr(rng.normal(size=(size, size))).Q
        assert _separable(rotated, guess=np.zeros(size)).tolist() == separable_lines(M).tolist()


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(2, 3), st.integers(1, 4), st.sampled_from([2, 3, 50]))
def test_it_agrees_with_the_linear_programme(seed, classes, columns, values):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, values, (rng.integers(8, 40), columns)).astype(float)
    z = X @ rng.normal(size=(columns, classes)) * 3 / values
    y = (z - z.mean(axis=0) + rng.gumbel(size=z.shape)).argmax(axis=1)
    y[:classes] = range(classes)
    separation = separation_of(X, y)
    assert (separation and separation.kind) == by_linear_programme(X, y)


def test_columns_that_separate_only_jointly_are_named():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 9, (20_000, 2)), rng.normal(size=(20_000, 12))]
    y = np.where(X[:, 0] == X[:, 1], rng.random(20_000) < 0.5, X[:, 0] > X[:, 1])
    separation = separation_of(X, y)
    assert (separation.kind, separation.columns) == ("quasi", (0, 1))
    assert separation.rows == (X[:, 0] != X[:, 1]).sum()


def test_one_row_of_a_rare_level_among_many_is_found():
    X, y = simulated(rows=100_000, columns=10)
    assert separation_of(np.c_[X, np.arange(len(y)) == 777], y).columns == (10,)


@pytest.mark.parametrize("size", [1e3, 1e9])
def test_an_outlier_or_an_aliased_column_is_no_separation(size):
    X, y = simulated()
    y = (X[:, 0] + np.random.default_rng(1).logistic(size=len(y)) > 0).astype(int)
    X[0, 0], y[0] = size, 1
    assert separation_of(np.c_[X, X[:, 1] + X[:, 2], np.ones(len(y))], y) is None


@pytest.mark.parametrize("optimizer", ["gd", "lbfgs", "newton"])
def test_every_optimiser_ends_as_separated(optimizer):
    X, _ = simulated()
    assert separation_of(X, X[:, 0] > X[:, 1], optimizer=optimizer, epochs=100).kind == "complete"
