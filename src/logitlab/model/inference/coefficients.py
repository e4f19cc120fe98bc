"""Each coefficient gets a standard error, a p-value and an interval, where these are valid."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, fdtrc, ndtri, stdtr, stdtrit, xlogy

from logitlab.arrays import Floats, Ints, Mask
from logitlab.errors import UserError
from logitlab.model.fast.threads import one_blas_thread
from logitlab.model.inference.profile import HeldFits
from logitlab.model.inference.sandwich import (
    FEWEST_CLUSTERS,
    Strata,
    cluster_count,
    clustered_covariance,
    robust_covariance,
)
from logitlab.model.inference.tails import Limit, Tails, limit_without_penalty
from logitlab.model.linalg import Cholesky, independent_columns
from logitlab.model.objective import LogLoss
from logitlab.model.offsets import null_log_loss
from logitlab.model.rows import Rows
from logitlab.model.training import Fit, Status


@dataclass(frozen=True)
class Inference:
    """Arrays are (logits, 1 + columns) in X's units. A softmax is stated against class 0.

    An ordinal model has one row, which ends with the intercepts of the cuts after the first.

    A coefficient that rests on too few clusters, or `is_separated`, has NaN for its `se`, `p`,
    limits and `df`.
    """

    estimate: Floats
    se: Floats
    p: Floats
    low: Floats
    high: Floats
    statistics: dict[str, float]
    covariance: Floats  # of the flattened estimates
    inverse_information: Floats  # of the objective's free parameters, whatever the errors' kind
    df: Floats  # of Student's t for each estimate; infinite where the normal distribution holds
    is_separated: Mask  # marks the estimates that have no sandwich, because they separate the data

    @property
    def z(self) -> Floats:
        return self.estimate / self.se

    def joint_p(self, positions: Ints) -> float:
        """Give Wald's p-value for the hypothesis that these flattened estimates are all zero.

        An estimated covariance calls for Hotelling's distribution in place of chi-squared. The
        result is NaN if the terms are more than its degrees of freedom can bear.
        """
        terms = len(positions)
        df = self.df.ravel()[positions]
        if not df.min() >= terms:
            return float("nan")
        z = self.z.ravel()[positions]
        se = self.se.ravel()[positions]
        correlation = self.covariance[np.ix_(positions, positions)] / np.outer(se, se)
        chi2 = z @ np.linalg.solve(correlation, z)
        if np.isinf(df).all():
            return float(chdtrc(terms, chi2))
        mean_df = terms / (1 / df).sum()
        df_left = mean_df - terms + 1
        return float(fdtrc(terms, df_left, chi2 / terms * df_left / mean_df))


class NotValid(UserError):
    """This is raised in place of numbers that would not mean what they seem to."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"There are no valid standard errors: {reason}.")


def infer(
    objective: LogLoss,
    fit: Fit,
    *,
    robust: bool = False,
    clusters: Ints | None = None,
    sampling: bool = False,
    strata: Strata | None = None,
    profile: bool = True,
    statistics: bool = True,
    level: float = 0.95,
) -> Inference:
    """Test and bound every coefficient of a fit, or raise `NotValid`.

    Robust and clustered errors do not trust the likelihood, so their intervals are Wald's. The
    same holds with `sampling`, which takes the weights for sampling weights instead of counts.
    The `statistics` of the whole fit cost one more pass over the rows.
    """
    _require_valid_fit(objective, fit)
    has_clusters = sampling or clusters is not None
    trusts_likelihood = not robust and not has_clusters
    if has_clusters and (count := cluster_count(objective, clusters)) < FEWEST_CLUSTERS:
        raise NotValid(f"they need at least {FEWEST_CLUSTERS} clusters, and there are {count}")
    upper_tail = (1 + level) / 2
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        contrasts = objective.contrasts(fit.theta)
        free_contrasts = contrasts[:, objective.free_parameters]
        bread = _model_covariance(objective, fit.theta)
        covariance = bread
        df = np.full(len(contrasts), np.inf)
        limit = Limit(fit.theta, bread, np.zeros(len(contrasts), bool))
        if not trusts_likelihood and objective.penalty.reduces_bias:
            limit = limit_without_penalty(objective, fit.theta, bread, free_contrasts)
        if limit.is_separated.all():
            raise NotValid("every term separates the data, so only model-based errors would hold")
        if has_clusters:
            covariance, df = clustered_covariance(
                objective, limit.theta, limit.bread, free_contrasts, clusters, sampling, strata
            )
        elif robust:
            covariance = robust_covariance(objective, limit.theta, limit.bread)
        df[limit.is_separated] = np.nan
        if np.isnan(df).all():
            raise NotValid("every term rests on too few clusters")

        estimate = objective.reported(fit.theta).ravel()
        to_coefficients = sparse.csr_array(free_contrasts)  # Most mix only one or two parameters.
        covariance = to_coefficients @ (to_coefficients @ covariance).T
        se = np.where(np.isnan(df), np.nan, np.sqrt(covariance.diagonal()))
        p = 2 * stdtr(df, -np.abs(estimate / se))
        margin = stdtrit(df, upper_tail) * se
        low = estimate - margin
        high = estimate + margin
        of_fit = _fit_statistics(objective, fit.theta, len(estimate)) if statistics else {}

    by_logit = (1, -1) if objective.shares_slopes else (-1, objective.width)
    wald = Inference(
        estimate=estimate.reshape(by_logit),
        se=se.reshape(by_logit),
        p=p.reshape(by_logit),
        low=low.reshape(by_logit),
        high=high.reshape(by_logit),
        statistics=of_fit,
        covariance=covariance,
        inverse_information=bread,
        df=df.reshape(by_logit),
        is_separated=limit.is_separated.reshape(by_logit),
    )
    if profile and trusts_likelihood:
        return profiled(wald, objective, fit, level)
    return wald


def profiled(
    wald: Inference, objective: LogLoss, fit: Fit, level: float = 0.95, intercepts: bool = True
) -> Inference:
    """Replace Wald's limits by the profile likelihood's, and his p-values too in Firth's fit.

    Without `intercepts`, those are left as NaN, which saves their share of the work.
    """
    quantile = ndtri((1 + level) / 2)
    low = np.full(wald.low.shape, np.nan)
    high = low.copy()
    p = low.copy() if objective.penalty.reduces_bias else wald.p
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        likelihood = HeldFits(objective, fit.theta)
        for position, contrast in enumerate(objective.contrasts(fit.theta)):
            if objective.shares_slopes and not 0 < position < objective.width:
                # A cut is not linear in the parameters, so it keeps Wald's limits, as it does in R.
                low[0, position], high[0, position] = wald.low[0, position], wald.high[0, position]
                continue
            if position % objective.width == 0 and not intercepts:
                continue
            low.flat[position] = likelihood.limit(contrast, -quantile)
            high.flat[position] = likelihood.limit(contrast, quantile)
            if objective.penalty.reduces_bias:
                p.flat[position] = chdtrc(1, likelihood.deviance_at_zero(contrast))
    return replace(wald, low=low, high=high, p=p)


class LongTails:
    """This knows which of a fit's coefficients separate the data, and profiles them."""

    def __init__(self, wald: Inference, firth: LogLoss, fit: Fit) -> None:
        self.contrasts = firth.contrasts(fit.theta)
        free_contrasts = self.contrasts[:, firth.free_parameters]
        bread = wald.inverse_information
        with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
            limit = limit_without_penalty(firth, fit.theta, bread, free_contrasts)
        # These estimates would grow without limit if Firth's penalty were lifted.
        self.separates: Mask = limit.is_separated.reshape(wald.estimate.shape)
        self.tails = Tails(firth, fit.theta, bread, int(self.separates.sum()))

    def interval(self, change: Floats, estimates: Floats, se: Floats) -> tuple[float, float, float]:
        """Give the limits and the p-value of a combination of the flattened coefficients."""
        with one_blas_thread():
            return self.tails.shape(change @ self.contrasts).pooled(estimates, se)


def with_long_tails(wald: Inference, objective: LogLoss, fit: Fit) -> Inference:
    """Profile only those of Firth's coefficients that separate the data."""
    if not objective.penalty.reduces_bias:
        return wald
    tails = LongTails(wald, objective, fit)
    low, high, p = wald.low.copy(), wald.high.copy(), wald.p.copy()
    for i in np.flatnonzero(tails.separates):
        alone = np.arange(p.size) == i
        interval = tails.interval(alone, wald.estimate.flat[[i]], wald.se.flat[[i]])
        low.flat[i], high.flat[i], p.flat[i] = interval
    return replace(wald, low=low, high=high, p=p)


def _require_valid_fit(objective: LogLoss, fit: Fit) -> None:
    if objective.penalty.shrinks:
        raise NotValid(f"{objective.penalty.name} shrinks the estimates")
    if objective.strategy.models > 1:
        raise NotValid(f"{objective.strategy.name} is not one likelihood")
    if fit.status != Status.CONVERGED:
        raise NotValid(f'the fit ended as "{fit.status}"')
    if not objective.has_room_for_hessian:
        raise NotValid("the model has too many parameters")


def _model_covariance(objective: LogLoss, theta: Floats) -> Floats:
    """If the model is right, the free parameters' covariance is the inverse of the information."""
    free = objective.free_parameters
    information = objective.n * objective.information(theta)[free, free]
    if not independent_columns(information).all():
        raise NotValid("some columns are aliased")
    return Cholesky(information).inverse()


def _fit_statistics(objective: LogLoss, theta: Floats, parameters: int) -> dict[str, float]:
    """Give the log-likelihood and, if theta maximises it, the statistics that rest on that."""
    counts = objective.rows.class_weights
    n = counts.sum()
    log_likelihood = -objective.total(objective.kernel, theta)[0]
    is_null_model = objective.width == 1
    if objective.penalty.reduces_bias or is_null_model:
        return {"log_likelihood": log_likelihood}

    # The null model gives every row the classes' shares, which takes only the intercepts.
    null_log_likelihood = xlogy(counts, counts / n).sum()
    if isinstance(rows := objective.rows, Rows) and rows.offset is not None:
        null_log_likelihood = -n * null_log_loss(rows.y, rows.weight, rows.offset)
    null_parameters = len(counts) - 1
    chi2 = max(2 * (log_likelihood - null_log_likelihood), 0.0)
    degrees_of_freedom = parameters - null_parameters
    cox_snell = -np.expm1(-chi2 / n)
    highest_cox_snell = -np.expm1(2 * null_log_likelihood / n)
    return {
        "log_likelihood": log_likelihood,
        "aic": 2 * (parameters - log_likelihood),
        "bic": parameters * np.log(n) - 2 * log_likelihood,
        "lr_chi2": chi2,
        "lr_df": degrees_of_freedom,
        "lr_p": chdtrc(degrees_of_freedom, chi2),
        "r2_mcfadden": 1 - log_likelihood / null_log_likelihood,
        "r2_cox_snell": cox_snell,
        "r2_nagelkerke": cox_snell / highest_cox_snell,
    }
