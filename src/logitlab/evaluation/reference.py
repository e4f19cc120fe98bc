"""scikit-learn fits the same design to the same objective, as an independent check."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, log_softmax

from logitlab.arrays import Floats, Ints, Matrix, dense
from logitlab.config import Settings
from logitlab.files import read_json, round_for_hashing, write_json
from logitlab.fitting.design import Design
from logitlab.fitting.fit import training_from
from logitlab.fitting.splits import holdout
from logitlab.model.penalties import Penalty
from logitlab.model.strategies import OneVsOne, OneVsRest, Strategy
from logitlab.model.training import Status, train
from logitlab.scoring.model import Model
from logitlab.table.schema import Record

MOST_ROWS = 20_000
MOST_WORK = 1e7  # cells times logits; a lasso, for which scikit-learn is slower, gets a tenth
PROBABILITY_LIMIT = 1e-3

Verdict = Literal["agrees", "fits at least as well", "disagrees", "stopped early"]


class ReferenceComparison(Record):
    """How close our fit is to scikit-learn's fit of the same objective."""

    verdict: Verdict
    rows: int
    subsample: bool
    objective_gap: float | None  # None where a fit that diverged has no finite gap
    probability_gap: float | None

    def save(self, folder: Path) -> None:
        write_json(folder / "reference.json", round_for_hashing(self.model_dump(), digits=3))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate(read_json(folder / "reference.json"))


def compare(
    design: Design, model: Model, penalty: Penalty, settings: Settings
) -> ReferenceComparison:
    """On large data, both sides fit the same subsample."""
    strategy, status, refit = model.classifier, model.status, design.table.fraction < 1
    theta = design.scaling.from_units(np.array(model.coefficients))
    work = design.X.size * strategy.logits_a_row * (10 if penalty.l1 else 1)
    share = min(MOST_ROWS / len(design.table), max(MOST_WORK / work, 1000 / len(design.table)))
    if share < 1:
        design = design.reweighted(holdout(design.table, share, settings.seed)[0].test)
    if status == Status.CONVERGED and (share < 1 or refit):
        fit = train(design.objective(model.strategy, penalty), training_from(settings))
        if fit.separation:  # the subsample lacks the rows that kept some estimate finite
            penalty = Penalty("ridge", 1 / design.table.weight.sum())
            fit = train(design.objective(model.strategy, penalty), training_from(settings))
        theta, status = fit.theta.reshape(theta.shape), fit.status

    X, centre, scale = design.X, design.scaling.centre, design.scaling.scale
    if sparse.issparse(X):  # centring would fill it, so the centre goes into the intercept
        X, theta = X @ sparse.diags_array(1 / scale), theta.copy()
        theta[:, 0] -= theta[:, 1:] @ (centre / scale)
    else:
        X = (X - centre) / scale
    y, weight = design.table.y, design.table.weight
    ours, theirs, fitted = 0.0, 0.0, []
    for own, (part, labels) in zip(
        np.split(theta, strategy.problems), _binary_problems(strategy, y), strict=True
    ):
        strengths = penalty.l1 * weight.sum(), penalty.l2 * weight.sum()
        problem = _Problem(X[part], labels[part].astype(int), weight[part], *strengths)
        if penalty.name == "firth":
            problem = problem.as_firth_sees_it(own[0])
        fitted.append(problem.solve())
        ours, theirs = ours + problem.objective(own), theirs + problem.objective(fitted[-1])
    p, q = (
        np.exp(strategy.log_probabilities((X @ beta[:, 1:].T + beta[:, 0]).T))
        for beta in (theta, np.vstack(fitted))
    )
    gap, apart = (ours - theirs) / theirs, np.abs(p - q).max()
    return ReferenceComparison(
        verdict=_verdict(status, gap, apart, settings.optimizer.tolerance),
        rows=len(y),
        subsample=bool(share < 1 or refit),
        objective_gap=round(gap, 11),
        probability_gap=round(apart, 7),
    )


def _verdict(status: str, gap: float, apart: float, tolerance: float) -> Verdict:
    if status != Status.CONVERGED:
        return "stopped early"
    if gap > max(1e-7, 10 * tolerance):
        return "disagrees"
    # Two fits this close in a convex objective can differ only where it is flat, or where
    # scikit-learn stopped short.
    return "agrees" if apart < PROBABILITY_LIMIT else "fits at least as well"


def _binary_problems(strategy: Strategy, y: Ints) -> list[tuple[Any, Any]]:
    if isinstance(strategy, OneVsRest):
        return [(slice(None), y == k) for k in range(strategy.classes)]
    if isinstance(strategy, OneVsOne):
        return [((y == i) | (y == j), y == j) for i, j in zip(*strategy.pairs, strict=True)]
    return [(slice(None), y)]


@dataclass(frozen=True)
class _Problem:
    X: Matrix
    y: Ints
    weight: Floats
    l1: float  # these two multiply the penalty beside the summed loss
    l2: float

    def solve(self) -> Floats:
        import sklearn.linear_model  # slow to import, and not needed to load a comparison

        strength, classes = self.l1 + self.l2, self.y.max() + 1
        small = self.X.shape[1] * (1 if classes == 2 else classes) <= 1000
        estimator = sklearn.linear_model.LogisticRegression(
            C=1 / strength if strength else np.inf,
            l1_ratio=self.l1 / strength if strength else 0.0,
            solver="saga" if self.l1 else "newton-cholesky" if small else "newton-cg",
            tol=1e-7 if self.l1 else 1e-12 if small else 1e-9,
            max_iter=500,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore"):  # the gaps show how far it got
            estimator.fit(self.X, self.y, self.weight)
        return np.c_[estimator.intercept_, estimator.coef_]

    def objective(self, beta: Floats) -> float:
        """Written out again with SciPy, so that a fault in our loss cannot hide itself."""
        z, w = self.X @ beta[:, 1:].T + beta[:, 0], beta[:, 1:]
        log_p = log_softmax(z if z.shape[1] > 1 else np.c_[np.zeros(len(z)), z], axis=1)
        loss = -self.weight @ log_p[np.arange(len(z)), self.y]
        return float(loss + self.l2 / 2 * (w**2).sum() + self.l1 * np.abs(w).sum())

    def as_firth_sees_it(self, beta: Floats) -> "_Problem":
        """Firth's estimate is the plain one after each row gains half its leverage as an event
        and half as a non-event (Heinze and Schemper, 2002).
        """
        X = dense(self.X)
        A = np.c_[np.ones(len(X)), X]
        B = A * np.sqrt(self.weight * expit(A @ beta) * expit(-A @ beta))[:, None]
        half = np.vecdot(B, np.linalg.pinv(B).T) / 2
        weight = np.r_[self.weight + half, half]
        return _Problem(np.vstack([X, X]), np.r_[self.y, 1 - self.y], weight, 0.0, 0.0)
