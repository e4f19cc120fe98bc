"""scikit-learn fits the same design to the same objective, as an independent check of our fit.

The loss and each model's rows are written out again, so that a fault in ours cannot hide itself.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AllowInfNan, BeforeValidator, Field, PlainSerializer
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.special import expit, log_expit, log_softmax

from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.design import Design
from logitlab.analysis.fitting.fit import fit_model
from logitlab.analysis.fitting.splits import holdout
from logitlab.arrays import Floats, Ints, Matrix, dense
from logitlab.config import Settings
from logitlab.data.schema import Record
from logitlab.files import read_json, round_for_hashing, write_json
from logitlab.model.fast.threads import one_blas_thread
from logitlab.model.penalties import Penalty
from logitlab.model.smoothing import Prior
from logitlab.model.strategies import Strategy
from logitlab.model.training import Fit, Status
from logitlab.scoring.model import Model

# These limits keep scikit-learn's fit to about a second. Work is the cells times the logits.
MOST_ROWS = 20_000
MOST_WORK = 1e7
LASSO_SLOWDOWN = 10  # scikit-learn takes about this many times as long for a lasso
FEWEST_ROWS = 1000  # a smaller subsample would prove little, however much work it saved

# Our objective may exceed scikit-learn's by this share, or by ten times the optimiser's tolerance.
OBJECTIVE_LIMIT = 1e-7
TOLERANCES_ALLOWED = 10
PROBABILITY_LIMIT = 1e-3  # a smaller difference would change no decision

# Smaller gaps are rounding noise, which differs between processors, and are stored as zero.
OBJECTIVE_DECIMALS = 11
PROBABILITY_DECIMALS = 7
SMALLEST_OBJECTIVE_GAP = 10.0**-OBJECTIVE_DECIMALS
SMALLEST_PROBABILITY_GAP = 10.0**-PROBABILITY_DECIMALS
GAP_DIGITS = 3

Agreement = Literal["agrees", "fits at least as well", "disagrees", "stopped early", "not compared"]
# A fit that diverged may have no finite gap. That is NaN in memory, and null in JSON.
Gap = Annotated[
    float,
    AllowInfNan(),
    BeforeValidator(lambda gap: math.nan if gap is None else gap),
    PlainSerializer(lambda gap: gap if math.isfinite(gap) else None),
]

MOST_PARAMETERS_FOR_CHOLESKY = 1000  # factorising a larger Hessian at each step is too slow
MOST_HESSIAN_WORK = 3e9  # products for one Hessian; this many take about a fifth of a second
MOST_ITERATIONS = 500
# A lasso is first solved on the columns whose gradient reaches this share of its strength.
NEARLY_ENTERING = 0.95


class ReferenceComparison(Record):
    """This record says how close our fit is to scikit-learn's."""

    verdict: Agreement
    rows: int
    subsample: bool
    objective_gap: Gap  # our objective less scikit-learn's, as a share of scikit-learn's
    probability_gap: Gap  # the largest difference in any row's probability
    has_offset: bool = Field(default=False, exclude_if=lambda has_offset: not has_offset)

    def save(self, folder: Path) -> None:
        write_json(folder / "reference.json", self.model_dump())

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate(read_json(folder / "reference.json"))


def compare(
    design: Design, model: Model, penalty: Penalty, settings: Settings
) -> ReferenceComparison:
    """Compare the model with scikit-learn's fit. On large data, both fit the same subsample."""
    strategy = model.classifier
    if strategy.name == "ordinal":  # scikit-learn has no such model.
        return ReferenceComparison(
            verdict="not compared",
            rows=0,
            subsample=False,
            objective_gap=math.nan,
            probability_gap=math.nan,
        )
    status = model.status
    fitted = np.array(model.coefficients)[:, : 1 + len(design.terms)]  # An offset stands last.
    theta = design.scaling.from_units(fitted)

    share = _affordable_share(design, strategy, penalty)
    is_subsample = share < 1 or design.table.is_sample
    if share < 1:
        split = holdout(design.table, share, settings.seed)[0]
        design = design.reweighted(split.test)
    # A scorecard is compared as it was before its points were rounded.
    if (is_subsample or model.scorecard) and status == Status.CONVERGED:
        fit, penalty = _refit(design, penalty, settings)
        theta = fit.theta.reshape(theta.shape)
        status = fit.status

    if design.prior:
        X, ours = _as_a_ridge(design.X, design.prior, theta)
        penalty = Penalty("ridge", 1 / design.table.weight.sum())
    else:
        X, ours = _standardised(design, theta)
    if not X.shape[1]:  # scikit-learn needs a column, which a model of an offset alone lacks.
        X, ours = np.zeros((X.shape[0], 1)), np.column_stack([ours, [0.0]])
    offset = design.table.offset
    if offset is not None:  # The intercept takes its mean, which keeps the new weights moderate.
        ours = ours + offset.mean() * np.eye(1, ours.shape[1])
        offset = offset - offset.mean()
    theirs, objective_gap = _fit_with_scikit_learn(X, design, strategy, penalty, ours, offset)
    our_p, their_p = (_probabilities(strategy, X, beta, offset) for beta in (ours, theirs))
    differences = our_p - their_p
    probability_gap = np.abs(differences).max()
    return ReferenceComparison(
        verdict=_verdict(status, objective_gap, probability_gap, settings.optimizer.tolerance),
        rows=len(design.table),
        subsample=is_subsample,
        has_offset=offset is not None,
        objective_gap=round_for_hashing(round(objective_gap, OBJECTIVE_DECIMALS), GAP_DIGITS),
        probability_gap=round_for_hashing(round(probability_gap, PROBABILITY_DECIMALS), GAP_DIGITS),
    )


def _affordable_share(design: Design, strategy: Strategy, penalty: Penalty) -> float:
    """Return the share of the rows that scikit-learn can fit quickly. It may be above 1."""
    rows = len(design.table)
    cells = rows * design.prior.is_joint.sum() + design.X.size if design.prior else design.X.size
    work = cells * (strategy.classes - 1 if strategy.name == "ovo" else strategy.logits)
    if penalty.l1:
        work *= LASSO_SLOWDOWN
    share_by_work = max(MOST_WORK / max(work, 1), FEWEST_ROWS / rows)
    return min(MOST_ROWS / rows, share_by_work)


def _refit(subsample: Design, penalty: Penalty, settings: Settings) -> tuple[Fit, Penalty]:
    """Fit the subsample with our trainer. Return the fit, and the penalty that it used."""
    dataset = MemoryDataset.from_design(subsample, settings.features)
    fit = fit_model(dataset, settings, penalty, may_stop_early=False).fit
    if fit.separation:  # the subsample lacks the rows that kept some estimate finite
        penalty = Penalty("ridge", 1 / subsample.table.weight.sum())
        fit = fit_model(dataset, settings, penalty, may_stop_early=False).fit
    return fit, penalty


def _standardised(design: Design, theta: Floats) -> tuple[Matrix, Floats]:
    """Return the columns on the scale to which the penalty applies, and our coefficients there."""
    centre = design.scaling.centre
    scale = design.scaling.scale
    if not sparse.issparse(design.X):
        return (design.X - centre) / scale, theta
    # Centring would fill a sparse matrix, so the centre goes into the intercept instead.
    beta = theta.copy()
    beta[:, 0] -= beta[:, 1:] @ (centre / scale)
    return design.X @ sparse.diags_array(1 / scale), beta


def _as_a_ridge(X: Matrix, prior: Prior, theta: Floats) -> tuple[Matrix, Floats]:
    """Return the columns on which the learnt penalty is a plain ridge, and our coefficients there.

    scikit-learn knows no order, so it is given the ties that a monotone effect has led to.
    """
    root = prior.root(theta[0])
    slopes = spsolve(root.T @ root, root.T @ theta[:, 1:].T).reshape(root.shape[1], -1)
    return X @ root, np.column_stack([theta[:, 0], slopes.T])


def _fit_with_scikit_learn(
    X: Matrix,
    design: Design,
    strategy: Strategy,
    penalty: Penalty,
    ours: Floats,
    offset: Floats | None,
) -> tuple[Floats, float]:
    """Return scikit-learn's coefficients, and the share by which our objective exceeds theirs."""
    problems = _reference_problems(X, design.table.y, design.table.weight, strategy, penalty)
    our_objective = 0.0
    their_objective = 0.0
    theirs = []
    for problem, our_beta in zip(problems, np.split(ours, strategy.models), strict=True):
        if penalty.reduces_bias:
            problem = problem.with_firths_rows(our_beta[0], 0.0 if offset is None else offset)
        if offset is not None:
            problem = problem.with_weights_for(offset, our_beta[0])
        their_beta = problem.solve(our_beta)
        theirs.append(their_beta)
        our_objective += problem.objective(our_beta)
        their_objective += problem.objective(their_beta)
    return np.vstack(theirs), (our_objective - their_objective) / their_objective


def _probabilities(strategy: Strategy, X: Matrix, beta: Floats, offset: Floats | None) -> Floats:
    logits = X @ beta[:, 1:].T + beta[:, 0]
    if offset is not None:
        logits += offset[:, None]
    return np.exp(strategy.log_probabilities(logits.T))


def _verdict(
    status: str, objective_gap: float, probability_gap: float, tolerance: float
) -> Agreement:
    if status != Status.CONVERGED:
        return "stopped early"
    if objective_gap > max(OBJECTIVE_LIMIT, TOLERANCES_ALLOWED * tolerance):
        return "disagrees"
    if probability_gap < PROBABILITY_LIMIT:
        return "agrees"
    # Two fits this close in a convex objective can differ only where it is flat, or where
    # scikit-learn stopped short.
    return "fits at least as well"


@dataclass(frozen=True)
class ReferenceProblem:
    """One logistic regression. Its objective is the summed loss, not the mean, plus the penalty."""

    X: Matrix
    y: Ints
    weight: Floats
    l1: float  # the factor of sum(abs(w))
    l2: float  # the factor of sum(w ** 2) / 2

    def solve(self, ours: Floats) -> Floats:
        """Return scikit-learn's coefficients: a row for each logit, with the intercept first.

        It starts from ours, which saves most of its steps. The objective is convex, so it goes on
        to the same minimum from any start, and stays only where its own gradient is zero.
        """
        zero = np.zeros_like(ours)
        start = ours if self.objective(ours) < self.objective(zero) else zero
        return self._solve_screened(start) if self.l1 else self._solve_from(start)

    def _solve_screened(self, start: Floats) -> Floats:
        """Solve a lasso on few columns, and add others until no other would leave zero."""
        pulls = self._pulls(start)
        is_used = start[:, 1:].any(axis=0) | (pulls >= min(NEARLY_ENTERING * self.l1, pulls.max()))
        while True:
            with_intercept = np.append(True, is_used)
            narrow = replace(self, X=self.X[:, np.flatnonzero(is_used)])
            beta = np.zeros_like(start)
            beta[:, with_intercept] = narrow._solve_from(start[:, with_intercept])
            is_entering = ~is_used & (self._pulls(beta) > self.l1)
            if not is_entering.any():
                return beta
            is_used |= is_entering

    def _pulls(self, beta: Floats) -> Floats:
        """Return the size of the loss's gradient by each column, in the logit where it is most."""
        residuals = np.exp(self._log_probabilities(beta))
        residuals[np.arange(len(self.y)), self.y] -= 1
        residuals_by_logit = residuals[:, -len(beta) :] * self.weight[:, None]
        return np.abs(self.X.T @ residuals_by_logit).max(axis=1)

    def _solve_from(self, start: Floats) -> Floats:
        from sklearn.linear_model import LogisticRegression  # slow to import, so only on use

        strength = self.l1 + self.l2
        solver, tolerance = self._solver()
        estimator = LogisticRegression(
            C=1 / strength if strength else np.inf,
            l1_ratio=self.l1 / strength if strength else 0.0,
            solver=solver,
            tol=tolerance,
            max_iter=MOST_ITERATIONS,
            random_state=0,
            warm_start=True,
        )
        estimator.intercept_ = start[:, 0].copy()
        estimator.coef_ = start[:, 1:].copy()
        # The gaps show how far it got. Its products are too small to share among BLAS's threads.
        with warnings.catch_warnings(action="ignore"), one_blas_thread():
            estimator.fit(self.X, self.y, self.weight)
        return np.column_stack([estimator.intercept_, estimator.coef_])

    def _solver(self) -> tuple[str, float]:
        """Choose scikit-learn's most exact solver for this problem, and a tolerance it reaches."""
        if self.l1:
            return "saga", 1e-7
        classes = self.y.max() + 1
        logits = 1 if classes == 2 else classes
        parameters = self.X.shape[1] * logits
        hessian_work = self.X.size * logits * parameters
        if parameters <= MOST_PARAMETERS_FOR_CHOLESKY and hessian_work <= MOST_HESSIAN_WORK:
            return "newton-cholesky", 1e-12
        return "newton-cg", 1e-9

    def objective(self, beta: Floats) -> float:
        slopes = beta[:, 1:]
        log_p = self._log_probabilities(beta)
        loss = -self.weight @ log_p[np.arange(len(log_p)), self.y]
        return float(loss + self.l2 / 2 * (slopes**2).sum() + self.l1 * np.abs(slopes).sum())

    def _log_probabilities(self, beta: Floats) -> Floats:
        logits = self.X @ beta[:, 1:].T + beta[:, 0]
        if len(beta) == 1:  # of two classes, the first has a logit of zero
            logits = np.column_stack([np.zeros(len(logits)), logits])
        return log_softmax(logits, axis=1)

    def with_weights_for(self, offset: Floats, beta: Floats) -> "ReferenceProblem":
        """Return a problem with no offset whose solution is `beta`, if that is so with the offset.

        Each row's weight makes up for its changed residual, so the gradients at `beta` are equal.
        """
        offset = np.resize(offset, len(self.y))  # Firth's problem has each row twice.
        logits = self.X @ beta[1:] + beta[0]
        signs = 1 - 2 * self.y.astype(float)
        ratios = np.exp(log_expit(signs * (logits + offset)) - log_expit(signs * logits))
        return replace(self, weight=self.weight * ratios)

    def with_firths_rows(self, beta: Floats, offset: Floats | float) -> "ReferenceProblem":
        """Return the unpenalised problem whose solution is `beta`, if that is Firth's estimate.

        Each row gains half its leverage as an event, and half as a non-event (Heinze and
        Schemper, 2002).
        """
        X = dense(self.X)
        with_intercept = np.column_stack([np.ones(len(X)), X])
        logits = with_intercept @ beta + offset
        variance = self.weight * expit(logits) * expit(-logits)
        weighted = with_intercept * np.sqrt(variance)[:, None]
        leverage = np.vecdot(weighted, np.linalg.pinv(weighted).T)
        return ReferenceProblem(
            X=np.vstack([X, X]),
            y=np.concatenate([self.y, 1 - self.y]),
            weight=np.concatenate([self.weight + leverage / 2, leverage / 2]),
            l1=0.0,
            l2=0.0,
        )


def _reference_problems(
    X: Matrix, y: Ints, weight: Floats, strategy: Strategy, penalty: Penalty
) -> Iterator[ReferenceProblem]:
    """Yield a problem for each model of the strategy, in the order of its logits."""
    # Our penalty stands beside the mean loss, and scikit-learn's beside the sum.
    l1 = penalty.l1 * weight.sum()
    l2 = penalty.l2 * weight.sum()
    if strategy.models == 1:
        yield ReferenceProblem(X, y, weight, l1, l2)
    elif strategy.name == "ovr":  # one class against the rest
        for k in range(strategy.classes):
            yield ReferenceProblem(X, (y == k).astype(int), weight, l1, l2)
    else:  # one class against one other
        for earlier, later in combinations(range(strategy.classes), 2):
            in_pair = (y == earlier) | (y == later)
            is_later = (y[in_pair] == later).astype(int)
            yield ReferenceProblem(X[in_pair], is_later, weight[in_pair], l1, l2)
