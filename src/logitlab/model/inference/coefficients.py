"""Each coefficient gets a standard error, a p-value and an interval, where these are valid."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from logitlab.arrays import Floats, Ints
from logitlab.errors import UserError
from logitlab.model.curvature import fits_exactly
from logitlab.model.inference.profile import Profile
from logitlab.model.inference.sandwich import sandwich
from logitlab.model.inference.statistics import fit_statistics
from logitlab.model.linalg import Cholesky, independent_columns
from logitlab.model.objective import Objective
from logitlab.model.threads import one_blas_thread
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
    """This is raised in place of numbers that would not mean what they seem to."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"There are no valid standard errors: {reason}.")


def infer(
    objective: Objective,
    fit: Fit,
    *,
    robust: bool = False,
    clusters: Ints | None = None,
    profile: bool = True,
    level: float = 0.95,
) -> Inference:
    """Test and bound every coefficient of a fit, or raise `NotValid`.

    Robust and clustered errors do not trust the likelihood, so their intervals are Wald's.
    """
    _require_valid_fit(objective, fit)
    trusts_likelihood = not robust and clusters is None
    quantile = ndtri((1 + level) / 2)
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        covariance = _model_covariance(objective, fit.theta)
        if not trusts_likelihood:
            covariance = sandwich(objective, fit.theta, covariance, clusters)

        contrasts = _contrasts(objective)
        free_contrasts = contrasts[:, objective.free_parameters]
        estimate = contrasts @ fit.theta[0]
        se = np.sqrt(np.vecdot(free_contrasts @ covariance, free_contrasts))
        p = 2 * ndtr(-np.abs(estimate / se))
        low = estimate - quantile * se
        high = estimate + quantile * se

        if profile and trusts_likelihood:
            likelihood = Profile(objective, fit.theta)
            low = np.array([likelihood.limit(contrast, -quantile) for contrast in contrasts])
            high = np.array([likelihood.limit(contrast, quantile) for contrast in contrasts])
            if not objective.suits_wald_tests:
                p = chdtrc(1, [likelihood.deviance_at_zero(contrast) for contrast in contrasts])
        statistics = fit_statistics(objective, fit.theta, parameters=len(estimate))

    by_logit = (-1, objective.width)
    return Inference(
        estimate=estimate.reshape(by_logit),
        se=se.reshape(by_logit),
        p=p.reshape(by_logit),
        low=low.reshape(by_logit),
        high=high.reshape(by_logit),
        statistics=statistics,
    )


def _require_valid_fit(objective: Objective, fit: Fit) -> None:
    if objective.penalty.shrinks:
        raise NotValid(f"{objective.penalty.name} shrinks the estimates")
    if objective.strategy.problems > 1:
        raise NotValid(f"{objective.strategy.name} is not one likelihood")
    if fit.status != Status.CONVERGED:
        raise NotValid(f'the fit ended as "{fit.status}"')
    if not fits_exactly(objective):
        raise NotValid("the model has too many parameters")


def _model_covariance(objective: Objective, theta: Floats) -> Floats:
    """If the model is right, the free parameters' covariance is the inverse of the information."""
    free = objective.free_parameters
    information = objective.total_weight[0, 0] * objective.information(theta)[free, free]
    if not independent_columns(information).all():
        raise NotValid("some columns are aliased")
    return Cholesky(information).inverse()


def _contrasts(objective: Objective) -> Floats:
    """Give a row for each reported coefficient. Its product with theta is that coefficient."""
    to_units = objective.scaling.to_units(np.eye(objective.width)).T
    return objective.family.contrasts(to_units)
