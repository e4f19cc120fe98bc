"""Each peer as a function from a tolerance to (intercept, coefficients)."""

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

Answer = tuple[np.ndarray, np.ndarray]


def scikit_learn(problem: Problem, solver: str, tolerance: float) -> Answer:
    model = LogisticRegression(
        C=1 / (problem.strength * len(problem.y)),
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
    return np.concatenate([m.intercept_ for m in models]), np.vstack([m.coef_ for m in models])


def glum(problem: Problem, tolerance: float) -> Answer:
    model = GeneralizedLinearRegressor(
        family="binomial",
        alpha=problem.strength,
        l1_ratio=float(problem.penalty == "lasso"),
        gradient_tol=tolerance,
    ).fit(problem.X, problem.y)
    return np.array([model.intercept_]), model.coef_[None]


class PenalisedLogit(PenalizedMixin, Logit):
    pass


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


def peers_for(problem: Problem) -> dict[str, Callable[[float], Answer]]:
    """The likely best first, so that the search can give up early on the others.

    liblinear penalises the intercept, so it cannot reach this objective's minimum.
    """
    binary, narrow = problem.classes == 2, not sparse.issparse(problem.X)
    solvers = ["newton-cg", "lbfgs"]
    if narrow and problem.X.shape[1] * (problem.strategy != "softmax" or problem.classes) < 2500:
        solvers.insert(0 if binary or problem.strategy != "softmax" else 2, "newton-cholesky")
    if problem.penalty == "lasso":
        solvers = ["saga"]
    peers = {f"scikit-learn {name}": partial(scikit_learn, problem, name) for name in solvers}
    if binary and narrow and problem.penalty == "lasso":
        return {"glum": partial(glum, problem)} | peers
    if binary and narrow:
        peers |= {"glum": partial(glum, problem), "statsmodels": partial(statsmodels, problem)}
    return peers
