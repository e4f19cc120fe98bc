"""Standard errors, tests and intervals for a maximum-likelihood or Firth fit."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, ndtr, ndtri, xlogy

from logitlab.arrays import Floats, Ints, dense
from logitlab.errors import UserError
from logitlab.model.curvature import fits_exactly
from logitlab.model.firth import FirthObjective
from logitlab.model.linalg import Cholesky, independent_columns
from logitlab.model.objective import Objective
from logitlab.model.products import logits
from logitlab.model.profile import Profile
from logitlab.model.rows import Block, Sums, one_blas_thread
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Strategy
from logitlab.model.training import Fit, Status


@dataclass(frozen=True)
class Inference:
    """Arrays are (logits, 1 + columns) in X's units. A softmax is stated against class 0."""

    estimate: Floats
    se: Floats
    p: Floats
    low: Floats
    high: Floats
    statistics: dict[str, float]

    @property
    def z(self) -> Floats:
        return self.estimate / self.se


class NotValid(UserError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"There are no valid standard errors: {reason}.")


def _obstacle(objective: Objective, fit: Fit) -> str:
    if objective.penalty.shrinks:
        return f"{objective.penalty.name} shrinks the estimates"
    if objective.strategy.problems > 1:
        return f"{objective.strategy.name} is not one likelihood"
    if fit.status != Status.CONVERGED:
        return f'the fit ended as "{fit.status}"'
    return "" if fits_exactly(objective) else "the model has too many parameters"


def infer(
    objective: Objective,
    fit: Fit,
    *,
    robust: bool = False,
    clusters: Ints | None = None,
    profile: bool = True,
    level: float = 0.95,
) -> Inference:
    """Robust and clustered errors do not trust the likelihood, so their intervals are Wald's."""
    if reason := _obstacle(objective, fit):
        raise NotValid(reason)
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        firth, total = isinstance(objective, FirthObjective), objective.total_weight[0, 0]
        free = slice(objective.width if objective.strategy.joint else 0, None)
        information = total * objective.information(fit.theta)[free, free]
        if not independent_columns(information).all():
            raise NotValid("some columns are aliased")
        covariance = Cholesky(information).inverse()
        if robust or clusters is not None:
            covariance = covariance @ _meat(objective, fit.theta, clusters)[free, free] @ covariance
        contrasts = _contrasts(objective)
        estimate = contrasts @ fit.theta[0]
        se = np.sqrt(np.vecdot(contrasts[:, free] @ covariance, contrasts[:, free]))
        z = ndtri((1 + level) / 2)
        p, low, high = 2 * ndtr(-np.abs(estimate / se)), estimate - z * se, estimate + z * se
        if profile and not robust and clusters is None:
            likelihood = Profile(objective, fit.theta)
            low, high = ([likelihood.limit(c, side) for c in contrasts] for side in (-z, z))
            if firth:  # Wald's test is poor where Firth's method is needed
                p = chdtrc(1, [likelihood.deviance_at_zero(c) for c in contrasts])
        statistics = _statistics(objective, fit.theta, len(estimate))
    estimate, se, p, low, high = np.reshape([estimate, se, p, low, high], (5, -1, objective.width))
    return Inference(estimate, se, p, low, high, statistics)


def _contrasts(objective: Objective) -> Floats:
    """Each reported coefficient as a linear function of theta."""
    to_units = objective.scaling.to_units(np.eye(objective.width)).T
    if not objective.strategy.joint:
        return to_units
    classes = np.eye(objective.strategy.classes)
    return np.kron(classes[1:] - classes[0], to_units)


def _meat(objective: Objective, theta: Floats, clusters: Ints | None) -> Floats:
    """The middle of the sandwich: the observed variance of the gradient."""
    (sums,) = objective.total(_score_sums, theta, objective.inner, clusters)
    if clusters is None:
        return sums
    count = len(np.unique(clusters))
    return sums.T @ sums * count / max(count - 1, 1)


def _score_sums(
    strategy: Strategy,
    beta: Floats,
    scaling: Scaling,
    clusters: Ints | None,
    blocks: Iterable[Block],
) -> Sums:
    """The rows' gradients: their outer products summed, or their sums by cluster."""
    sums = np.zeros((beta.size if clusters is None else clusters.max() + 1, beta.size))
    for block in blocks:
        _, slope = strategy.loss.value_and_slope(logits(block.X, beta), block.target)
        A = np.c_[np.ones(len(slope.T)), (dense(block.X) - scaling.centre) / scaling.scale]
        scores = (slope.T[:, :, None] * A[:, None, :]).reshape(len(A), -1)
        if clusters is None:
            sums += block.weighted(scores.T) @ scores
        else:
            present, member = np.unique(clusters[block.rows], return_inverse=True)
            weight = block.weighted(np.ones(len(A)))
            sums[present] += sparse.csr_array((weight, (member, np.arange(len(A))))) @ scores
    return (sums,)


def _statistics(objective: Objective, theta: Floats, parameters: int) -> dict[str, float]:
    counts = objective.rows.class_weights
    n, null = counts.sum(), xlogy(counts, counts / counts.sum()).sum()
    fitted = -n * Objective.at(objective, theta).value[0]
    if isinstance(objective, FirthObjective):  # the rest assume a maximum of the likelihood
        return {"log_likelihood": fitted}
    chi2, df = max(2 * (fitted - null), 0.0), parameters - (len(counts) - 1)
    cox_snell = -np.expm1(-chi2 / n)
    return {
        "log_likelihood": fitted,
        "aic": 2 * (parameters - fitted),
        "bic": parameters * np.log(n) - 2 * fitted,
        "lr_chi2": chi2,
        "lr_df": df,
        "lr_p": chdtrc(df, chi2),
        "r2_mcfadden": 1 - fitted / null,
        "r2_cox_snell": cox_snell,
        "r2_nagelkerke": cox_snell / -np.expm1(2 * null / n),
    }
