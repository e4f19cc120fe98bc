"""An explanatory fit is by maximum likelihood or, where that has no estimate, by Firth's method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitlab.analysis.explanation.rubin import Estimates, Intervals
from logitlab.analysis.fitting.errors import ErrorModel
from logitlab.arrays import Floats, Mask
from logitlab.model.firth import MOST_COLUMNS
from logitlab.model.inference import Inference, LongTails, NotValid, profiled
from logitlab.model.objective import LogLoss, Solver
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import BLOCK_CELLS, AnyRows
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Ordinal
from logitlab.model.training import Fit, Status, objective_for, train

# A later completion is fitted to within a thousandth of a standard error, which is far less than
# the completions differ by chance.
LATER_COMPLETIONS = Training(tolerance=5e-7)
# With more terms, each of Firth's steps is so dear that a ridge fit pays as its start.
MOST_TERMS_FOR_A_COLD_START = 50
# This ridge, in rows, holds a level with no events about as firmly as Firth's penalty does.
RIDGE_LIKE_FIRTH = 0.25

ProfileRule = Callable[[LogLoss], bool]  # says whether an objective gets profile intervals


class NoFit(Exception):
    """These rows have no explanatory fit. The message says why."""


@dataclass(frozen=True)
class ExplanatoryFit:
    objective: LogLoss
    fit: Fit
    inference: Inference | None  # None if no standard error is valid
    withheld: str  # the reason for that
    is_profiled: bool = False
    trusts_likelihood: bool = False

    @property
    def is_firth(self) -> bool:
        return self.objective.penalty.reduces_bias

    def coefficients(self, theta: Floats) -> Floats:
        """State parameters in the user's units and against the first class."""
        return self.objective.reported(theta)

    @cached_property
    def tails(self) -> LongTails | None:
        """These profile the coefficients that separate the data, if the likelihood is trusted."""
        if self.inference and self.is_firth and self.trusts_likelihood:
            return LongTails(self.inference, self.objective, self.fit)
        return None

    @property
    def spread(self) -> float:
        """This grows with the standard errors, and is largest where most terms separate."""
        return float(self.inference.inverse_information.trace()) if self.inference else 0.0

    @cached_property
    def curvature(self) -> Solver:
        """Divide a gradient by this fit's Hessian, which its errors may have given."""
        objective = self.objective
        if self.is_firth or not self.inference:
            return objective.curvature(self.fit.theta)
        free = objective.free_parameters
        inverse = np.zeros((objective.size, objective.size))
        inverse[free, free] = objective.n * self.inference.inverse_information
        return lambda gradient: gradient @ inverse

    @property
    def covariance(self) -> Floats:
        if self.inference:
            return self.inference.covariance
        size = self.coefficients(self.fit.theta).size
        return np.full((size, size), np.nan)


class PooledFits:
    """This collects one model's fits to each completion of the data, which may be only one."""

    def __init__(self, wants_firth: bool, wants_profiles: ProfileRule) -> None:
        self.is_firth = wants_firth
        self.wants_profiles = wants_profiles
        self.has_plain_draws = False  # by maximum likelihood
        self.latest: ExplanatoryFit
        self.is_separated: Mask = np.array(False)  # in any completion, as `Inference` has it
        self._has_fit = False
        self._widest: ExplanatoryFit | None = None  # of Firth's fits that were kept
        self._draws: list[Floats] = []
        self._variances: list[Floats] = []
        self._summed_covariance: Floats | float = 0.0

    def add(
        self,
        rows: AnyRows,
        scaling: Scaling,
        errors: ErrorModel,
        known: Fit | None = None,
        is_kept: bool = True,
    ) -> Floats:
        """Fit one more completion, and return its coefficients. All must have the same scaling.

        `known` is the maximum-likelihood fit of these rows, if it has been made already. A fit
        that is not kept only guides the imputation, and is the start of the next fit.
        """
        self.latest = self._fitted(rows, scaling, errors, known)
        self._has_fit = True
        beta = self.latest.coefficients(self.latest.fit.theta)
        if is_kept:
            self._keep(beta)
        return beta

    def started_from_latest(self) -> "PooledFits":
        """Return an empty collection for like rows, whose first fit starts from this one's last."""
        other = PooledFits(self.is_firth, self.wants_profiles)
        other.latest, other._has_fit = self.latest, True
        return other

    def _keep(self, beta: Floats) -> None:
        latest = self.latest
        self._draws.append(beta)
        self._variances.append(latest.covariance.diagonal().reshape(beta.shape).copy())
        self.has_plain_draws |= not latest.is_firth
        self._summed_covariance = self._summed_covariance + latest.covariance
        if latest.inference:
            self.is_separated = self.is_separated | latest.inference.is_separated
        if latest.is_firth and (not self._widest or latest.spread > self._widest.spread):
            self._widest = latest

    def estimates(self, observations: float) -> Estimates:
        """Return the estimates so far. The data have this many independent observations."""
        draws = np.array(self._draws)
        inference = self.latest.inference
        df = inference.df if inference else np.full(draws.shape[1:], np.nan)
        df = np.where(self.is_separated, np.nan, df)
        if len(draws) > 1:
            df = np.minimum(df, max(observations - draws[0].size, 1.0))
        within = np.asarray(self._summed_covariance) / len(draws)
        tails = self._widest.tails if self._widest else None
        return Estimates(draws, within, np.array(self._variances), df, tails)

    def intervals(self, observations: float) -> Intervals:
        """Return each coefficient's interval. A single fit may have been profiled."""
        single = self.latest.inference
        if single and self.latest.is_profiled and len(self._draws) == 1:
            no_gaps = np.zeros(single.p.shape)
            return Intervals(single.estimate, single.se, single.p, single.low, single.high, no_gaps)
        return self.estimates(observations).coefficients()

    def _fitted(
        self, rows: AnyRows, scaling: Scaling, errors: ErrorModel, known: Fit | None
    ) -> ExplanatoryFit:
        objective = self._objective(rows, scaling)
        if self.is_firth:
            fit = self._trained(objective)
        else:
            fit = known or self._trained(objective)
            if fit.status == Status.SEPARATED:
                self.is_firth = True
                return self._fitted(rows, scaling, errors, None)
        if fit.status != Status.CONVERGED:
            raise NoFit("the fit without shrinkage does not converge")
        try:
            inference = errors.infer(objective, fit, profile=False, statistics=False)
        except NotValid as reason:
            return ExplanatoryFit(objective, fit, None, str(reason))
        is_profiled = errors.trusts_likelihood and self.wants_profiles(objective)
        if is_profiled:
            inference = profiled(inference, objective, fit, intercepts=False)
        return ExplanatoryFit(objective, fit, inference, "", is_profiled, errors.trusts_likelihood)

    def _trained(self, objective: LogLoss) -> Fit:
        """A later completion starts from the fit before it, and is guided by that fit's Hessian."""
        rows = objective.rows
        if self._has_fit and self.latest.is_firth == self.is_firth:
            if rows.cells > BLOCK_CELLS:
                objective = objective.guided_by(self.latest.curvature)
            return train(objective, LATER_COMPLETIONS, start=self.latest.fit.theta)
        if self.is_firth and rows.columns > MOST_TERMS_FOR_A_COLD_START:
            return train(objective, Training(), start=_near_firth(rows, objective.scaling))
        return train(objective, Training())

    def _objective(self, rows: AnyRows, scaling: Scaling) -> LogLoss:
        if not self.is_firth:
            return objective_for(rows, Penalty(), scaling)
        if isinstance(rows.strategy, Ordinal):
            raise NoFit("the data are separated, and strategy=ordinal has no Firth's method")
        if rows.columns * (rows.strategy.classes - 1) > MOST_COLUMNS:
            raise NoFit(f"Firth's method is needed, and takes at most {MOST_COLUMNS:,} parameters")
        return objective_for(rows, Penalty("firth"), scaling)


def _near_firth(rows: AnyRows, scaling: Scaling) -> Floats:
    """Fit a light ridge, whose steps cost much less than Firth's and end near its estimates."""
    penalty = Penalty("ridge", RIDGE_LIKE_FIRTH / rows.class_weights.sum())
    return train(LogLoss(rows, penalty, scaling), Training(tolerance=1e-6)).theta
