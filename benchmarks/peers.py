"""Fit a problem with each of the other libraries, at a given tolerance."""

from collections.abc import Callable
from functools import partial

import numpy as np
from glum import GeneralizedLinearRegressor
from problems import Problem
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from statsmodels.base._penalized import PenalizedMixin
from statsmodels.base._penalties import L2
from statsmodels.discrete.discrete_model import Logit

Answer = tuple[np.ndarray, np.ndarray]  # the intercepts, and a row of coefficients for each

MOST_CHOLESKY_PARAMETERS = 2500  # a larger Hessian takes too long to factor


def scikit_learn(problem: Problem, solver: str, tolerance: float) -> Answer:
    model = LogisticRegression(
        C=1 / (problem.strength * len(problem.y)) if problem.strength else np.inf,
        l1_ratio=float(problem.penalty == "lasso"),
        solver=solver,
        tol=tolerance,
        max_iter=5000,
        random_state=0,
    )
    if problem.strategy == "softmax":
        models = [model.fit(problem.X, problem.y)]
    else:
        wrapper = OneVsRestClassifier if problem.strategy == "ovr" else OneVsOneClassifier
        models = wrapper(model, n_jobs=-1).fit(problem.X, problem.y).estimators_
    intercepts = np.concatenate([fitted.intercept_ for fitted in models])
    coefficients = np.vstack([fitted.coef_ for fitted in models])
    return intercepts, coefficients


def glum(problem: Problem, tolerance: float) -> Answer:
    model = GeneralizedLinearRegressor(
        family="binomial",
        alpha=problem.strength,
        l1_ratio=float(problem.penalty == "lasso"),
        gradient_tol=tolerance,
    ).fit(problem.X, problem.y)
    return np.array([model.intercept_]), model.coef_[None]


class PenalisedLogit(PenalizedMixin, Logit):
    """statsmodels adds a penalty to a model through this mixin."""


def statsmodels(problem: Problem, tolerance: float) -> Answer:
    rows, columns = problem.X.shape
    model = PenalisedLogit(
        problem.y,
        np.c_[np.ones(rows), problem.X],
        penal=L2(weights=np.r_[0.0, np.ones(columns)]),
        pen_weight=problem.strength * rows / 2,
        check_rank=False,
        hasconst=True,
    )
    beta = model.fit(
        start_params=np.zeros(1 + columns),
        method="newton",
        tol=tolerance,
        skip_hessian=True,
        disp=0,
    ).params
    return beta[:1], beta[None, 1:]


def scikit_learn_solvers(problem: Problem) -> list[str]:
    """List the solvers that suit the problem, the likely fastest first.

    liblinear penalises the intercept, so it cannot reach this objective's minimum.
    """
    if problem.penalty == "lasso":
        return ["saga"]
    parameters = problem.X.shape[1]
    if problem.strategy == "softmax":
        parameters *= problem.classes
    if sparse.issparse(problem.X) or parameters >= MOST_CHOLESKY_PARAMETERS:
        return ["newton-cg", "lbfgs"]
    if problem.is_multinomial:
        return ["newton-cg", "lbfgs", "newton-cholesky"]
    return ["newton-cholesky", "newton-cg", "lbfgs"]


def peers_for(problem: Problem) -> dict[str, Callable[[float], Answer]]:
    """Name the peers, the likely fastest first, so that the search gives up early on the rest."""
    peers = {
        f"scikit-learn {solver}": partial(scikit_learn, problem, solver)
        for solver in scikit_learn_solvers(problem)
    }
    if problem.classes > 2 or sparse.issparse(problem.X):
        return peers
    if problem.penalty == "lasso":
        return {"glum": partial(glum, problem)} | peers
    return peers | {"glum": partial(glum, problem), "statsmodels": partial(statsmodels, problem)}
