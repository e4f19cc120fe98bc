"""scikit-learn fits the same design to the same objective, as an independent check."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import sklearn.linear_model
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.strategies import OneVsOne, OneVsRest, Strategy
from logitlab.model.training import Status, train
from logitlab.recipe.design import Design
from logitlab.recipe.model import Model

MOST_ROWS = 20_000
OBJECTIVE_LIMIT, PROBABILITY_LIMIT = 1e-7, 1e-3


def compare(
    design: Design, model: Model, penalty: Penalty, training: Training, seed: int
) -> dict[str, Any]:
    strategy, status = model.classifier, model.status
    theta = design.scaling.from_units(np.array(model.coefficients))
    rows = len(design.table)
    if rows > MOST_ROWS:
        keep = np.random.default_rng(seed).permutation(rows) < MOST_ROWS
        design = replace(design, table=design.table.weighted(design.table.weight * keep))
        design = replace(design, X=design.X[keep])
        fit = train(design.objective(strategy, penalty), training)
        theta, status = fit.theta.reshape(theta.shape), fit.status
    X = (design.X - design.scaling.centre) / design.scaling.scale
    y, weight = design.table.y, design.table.weight
    strength = penalty.strength * weight.sum()
    ours, theirs, fitted = [], [], []
    for own, (part, labels) in zip(
        np.split(theta, strategy.problems), _problems(strategy, y), strict=True
    ):
        problem = X[part], labels[part], weight[part], strength
        fitted.append(_fit(*problem))
        ours.append(_objective(own, *problem))
        theirs.append(_objective(fitted[-1], *problem))
    p, q = (
        np.exp(strategy.log_probabilities(beta[:, 1:] @ X.T + beta[:, :1]))
        for beta in (theta, np.vstack(fitted))
    )
    gap, apart = (sum(ours) - sum(theirs)) / sum(theirs), np.abs(p - q).max()
    if status != Status.CONVERGED:
        verdict = "stopped early"
    else:
        verdict = "agrees" if gap < OBJECTIVE_LIMIT and apart < PROBABILITY_LIMIT else "disagrees"
    return {
        "verdict": verdict,
        "rows": len(y),
        "subsample": len(y) < rows,
        "objective_gap": round(gap, 11),
        "probability_gap": round(apart, 7),
    }


def _problems(strategy: Strategy, y: Ints) -> list[tuple[Any, Any]]:
    if isinstance(strategy, OneVsRest):
        return [(slice(None), y == k) for k in range(strategy.classes)]
    if isinstance(strategy, OneVsOne):
        return [((y == i) | (y == j), y == j) for i, j in zip(*strategy.pairs, strict=True)]
    return [(slice(None), y)]


def _fit(X: Matrix, y: Ints, weight: Floats, strength: float) -> Floats:
    estimator = sklearn.linear_model.LogisticRegression(
        C=1 / strength if strength else np.inf, solver="newton-cholesky", tol=1e-12, max_iter=200
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(X, y, weight)
    return np.c_[estimator.intercept_, estimator.coef_]


def _objective(beta: Floats, X: Matrix, y: Ints, weight: Floats, strength: float) -> float:
    """Written out again with SciPy, so that a fault in our loss cannot hide itself."""
    z = X @ beta[:, 1:].T + beta[:, 0]
    log_p = log_softmax(z if z.shape[1] > 1 else np.c_[np.zeros(len(y)), z], axis=1)
    loss = -weight @ log_p[np.arange(len(y)), y.astype(int)]
    return float(loss + strength / 2 * (beta[:, 1:] ** 2).sum())
