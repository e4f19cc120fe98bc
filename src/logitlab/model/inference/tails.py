"""A term that separates the data has a likelihood with a long tail, which Wald's interval misses.

So such a term is always profiled, also where the others are not. Its profile is kept as a shape,
which can be pooled over imputations (Heinze, Ploner and Beyea, 2013).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtr, ndtri

from logitlab.arrays import Floats, Mask
from logitlab.model.inference.profile import HeldFits
from logitlab.model.linalg import TINY, Cholesky
from logitlab.model.losses import logits
from logitlab.model.objective import LogLoss
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.training import Status, train

TABULATED_POINTS = 401
# Where a fit without the penalty ends, an unbounded coefficient has about 1e10 times the variance
# that it has under the penalty. Any other has about the same.
LEAST_VARIANCE_RATIO = 1e3
# Up to this many products for one step of all profiles, each of their points is a whole refit.
MOST_WORK_TO_REFIT = 1e8
# A term has rows of its own if it moves their logits about alike, and any other by far less.
OWN_SHARE = 0.7
OTHERS_SHARE = 0.3
LARGEST_SHIFT = 40.0  # of those rows' log-odds, which takes any probability to 0 or 1


@dataclass(frozen=True)
class Shape:
    """This gives the signed root of the deviance at rising distances from the estimate."""

    distances: Floats  # in standard errors
    roots: Floats

    def pooled(
        self, estimates: Floats, se: Floats, level: float = 0.95
    ) -> tuple[float, float, float]:
        """Return both limits and the p-value, given each completion's estimate and error.

        Each completion's profile is a distribution of confidence, and the result is their mean.
        """

        def confidence(values: Floats, side: int = 1) -> Floats:
            roots = np.interp((values[:, None] - estimates) / se, self.distances, self.roots)
            return ndtr(side * roots).mean(axis=1)

        values = np.unique(estimates[:, None] + se[:, None] * self.distances)
        roots = ndtri(confidence(values).clip(TINY, 1 - 1e-16))
        quantile = ndtri((1 + level) / 2)
        low, high = np.interp([-quantile, quantile], roots, values, np.nan, np.nan)
        return low, high, 2 * min(confidence(np.zeros(1), side)[0] for side in (1, -1))


class Tails:
    """This finds the shapes of a fit by Firth's method. `count` of them will be asked for."""

    def __init__(self, objective: LogLoss, theta: Floats, covariance: Floats, count: int) -> None:
        self.objective = objective
        self.theta = theta
        self.covariance = covariance  # of the free parameters
        cells_a_step = objective.rows.cells * objective.size + objective.size**3
        self.refits_all = count * cells_a_step <= MOST_WORK_TO_REFIT

    def shape(self, contrast: Floats) -> Shape:
        """Profile the coefficient that is the product of `contrast` with theta."""
        free = contrast[self.objective.free_parameters]
        se = float(np.sqrt(free @ self.covariance @ free))
        with np.errstate(over="ignore", invalid="ignore"):
            if not self.refits_all and (shape := self._of_own_rows(contrast, se)):
                return shape
            return _smooth(*self._profile.roots_outward(contrast, se))

    @cached_property
    def _profile(self) -> HeldFits:
        return HeldFits(self.objective, self.theta)

    @cached_property
    def _all_rows(self) -> tuple[Rows, Floats]:
        rows = self.objective.rows
        rows = rows if isinstance(rows, Rows) else rows.sample(rows.count)
        return rows, logits(rows.X, self.objective.scaling.to_units(self.theta), rows.offset)[0]

    def _of_own_rows(self, contrast: Floats, se: float) -> Shape | None:
        """Profile a term that rests on a few rows of large data, as a rare level does.

        The coefficient is then the shift u of those rows' logits, plus an error from all other
        rows. These are so many that their error is normal, with some variance v. If the own rows
        have the deviance D(u), the best fit with the coefficient at u + v D'(u) / 2 has the
        deviance D(u) + v D'(u)² / 4.
        """
        objective = self.objective
        if objective.strategy.classes > 2:
            return None
        rows, z = self._all_rows
        tangent = self.covariance @ contrast / se**2
        (moves,) = logits(rows.X, objective.scaling.to_units(tangent))
        largest = moves[np.abs(moves).argmax()]
        is_own = moves / largest > OWN_SHARE
        if rows.count < objective.rows.count or is_own.all():
            return None
        if np.abs(moves[~is_own]).max() > OTHERS_SHARE * abs(largest):
            return None

        weight = np.ones(is_own.sum()) if rows.weight is None else rows.weight[is_own]
        steps = np.linspace(-1, 1, TABULATED_POINTS)
        shifts = LARGEST_SHIFT * steps * np.abs(steps)
        shifted = z[is_own] + np.sign(largest) * shifts[:, None]
        p = expit(shifted)
        variances = p * expit(-shifted)
        information = variances @ weight
        losses = (np.logaddexp(0, shifted) - rows.y[is_own] * shifted) @ weight
        deviance = 2 * losses - np.log(information)
        slope = 2 * (p - rows.y[is_own]) @ weight - (variances * (1 - 2 * p)) @ weight / information
        slope *= np.sign(largest)

        # The penalty of the other parameters tilts this deviance, so that its minimum is the fit.
        middle = len(shifts) // 2
        deviance -= deviance[middle] + slope[middle] * shifts
        slope -= slope[middle]
        # The own rows hold this share of the variance, and u is this many of the term's units.
        own_share = min(information[middle] * (largest * se) ** 2, 1.0)
        unit = own_share / abs(largest)
        variance_of_others = (1 - own_share) * se**2
        distances = unit * shifts + variance_of_others * slope / unit / 2
        deviance += variance_of_others * (slope / unit) ** 2 / 4
        return Shape(distances / se, np.sign(shifts) * np.sqrt(deviance.clip(0)))


def _smooth(distances: Floats, roots: Floats) -> Shape:
    """Fill in a profile between the few points at which it was computed."""
    # This is slow to import, and seldom needed.
    from scipy.interpolate import CubicHermiteSpline, CubicSpline

    # The root is nearly linear, and more so on this scale, which shortens the long tail.
    x = np.arcsinh(distances)
    # Beside a steep wall a spline would swing far out. These slopes keep it rising (Hyman, 1983).
    secants = np.pad(np.diff(roots) / np.diff(x), 1, mode="edge").clip(0)
    slopes = CubicSpline(x, roots)(x, 1).clip(0, 3 * np.minimum(secants[:-1], secants[1:]))
    spline = CubicHermiteSpline(x, roots, slopes)
    fine = np.linspace(x[0], x[-1], TABULATED_POINTS)
    return Shape(np.sinh(fine), np.maximum.accumulate(spline(fine)))


# A sandwich at Firth's estimates is too small, so it is computed without his penalty.
#
# On separated data that fit has no end, but it has a limit. There the separated rows have no
# residuals, so a term that separates them gets no error. The other terms have finite estimates, and
# their sandwich rests on the other rows.


@dataclass(frozen=True)
class Limit:
    """This is the fit at which a sandwich is computed."""

    theta: Floats
    bread: Floats  # the inverse of the information at theta
    is_separated: Mask  # marks the contrasts that have no finite estimate


def limit_without_penalty(firth: LogLoss, theta: Floats, bread: Floats, contrasts: Floats) -> Limit:
    """Go on from Firth's fit, which has this theta and bread, to where the likelihood leads."""
    likelihood = LogLoss(firth.rows, Penalty(), firth.scaling)
    fit = train(likelihood, Training(), start=theta)
    is_quasi = fit.separation is not None and fit.separation.kind == "quasi"
    if fit.status != Status.CONVERGED and not is_quasi:
        return Limit(theta, bread, np.ones(len(contrasts), bool))
    free = likelihood.free_parameters
    information = likelihood.n * likelihood.information(fit.theta)[free, free]
    factor = Cholesky(information)
    variances = np.vecdot(factor.solve(contrasts), contrasts)
    has_grown = variances > LEAST_VARIANCE_RATIO * np.vecdot(contrasts @ bread, contrasts)
    return Limit(fit.theta, factor.inverse(), has_grown & is_quasi)
