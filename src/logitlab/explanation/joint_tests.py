"""A joint test asks whether a set of terms matters: a column's, an interaction's or a spline's."""

import numpy as np
from scipy.special import chdtrc

from logitlab.arrays import Floats, Ints
from logitlab.explanation.fits import ExplanatoryFit
from logitlab.explanation.result import JointTest, portable
from logitlab.explanation.rubin import Estimates
from logitlab.model.curvature import Solver
from logitlab.model.linalg import Cholesky
from logitlab.model.optimizers.lbfgs import LbfgsHistory
from logitlab.model.threads import one_blas_thread

# A refit that needs more steps has left its Hessian behind, and gets a new one.
STEPS_A_HESSIAN = 8
MOST_HESSIANS = 50  # far more than a refit needs; it only guards against an endless loop
# A refit ends when a step promises to change the statistic by less than this.
LEAST_GAIN = 1e-10
# The work is the cells of X that one pass reads, times the columns. This much takes about a second.
MOST_REFIT_WORK = 2e8


def affords_refits(fitted: ExplanatoryFit, columns: int) -> bool:
    objective = fitted.objective
    work = objective.rows.cells * objective.strategy.logits * columns
    if fitted.is_firth:
        work *= objective.size // 3  # Each step then needs a Hessian.
    return work <= MOST_REFIT_WORK


class JointTests:
    """The tests compare likelihoods if they are given a fit, and are Wald's otherwise."""

    def __init__(self, estimates: Estimates, fitted: ExplanatoryFit | None) -> None:
        self.estimates = estimates
        self.refits = _Refits(fitted) if fitted else None

    def of(self, terms: Ints) -> JointTest | None:
        """Test that these terms of the design are zero in every class."""
        if not len(terms):
            return None
        test: JointTest | None
        if self.refits:
            with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
                chi2 = self.refits.deviance_without(terms)
            df = len(terms) * self.estimates.draws.shape[1]
            test = JointTest(method="likelihood ratio", chi2=chi2, df=df, p=chdtrc(df, chi2))
        else:
            test = self.estimates.wald_test(terms)
        if test is None:
            return None
        return test.model_copy(update={"chi2": portable(test.chi2), "p": portable(test.p)})


class _Refits:
    """A refit holds some coefficients at zero, so it needs no copy of X.

    That also keeps Firth's penalty the same in both fits, as the penalised test requires.
    """

    def __init__(self, fitted: ExplanatoryFit) -> None:
        self.objective = fitted.objective
        self.best = self.objective.at(fitted.fit.theta)
        self.hessian = self._hessian(self.best.theta)

    def deviance_without(self, terms: Ints) -> float:
        objective = self.objective
        n = objective.total_weight[0, 0]
        is_free = np.ones((objective.strategy.logits, objective.width), bool)
        is_free[:, 1 + terms] = False
        free = np.flatnonzero(is_free)

        point = objective.at(self.best.theta * is_free.ravel())
        hessian = self.hessian
        for _ in range(MOST_HESSIANS):
            history = LbfgsHistory(objective, _solver_among(free, hessian))
            for _ in range(STEPS_A_HESSIAN):
                step, slope = history.step(point)
                if -slope[0] < max(LEAST_GAIN / n, objective.noise):
                    return max(2 * n * float(point.value[0] - self.best.value[0]), 0.0)
                point = history.advance(point, step, slope)
            hessian = self._hessian(point.theta)
        return max(2 * n * float(point.value[0] - self.best.value[0]), 0.0)

    def _hessian(self, theta: Floats) -> Floats:
        H = self.objective.hessian(theta)
        self.objective.family.curve_flat_directions(H)
        return H[0]


def _solver_among(free: Ints, hessian: Floats) -> Solver:
    """Make a function that divides a gradient by the Hessian, and moves only these parameters."""
    factor = Cholesky(hessian[np.ix_(free, free)])

    def solve(gradient: Floats) -> Floats:
        step = np.zeros_like(gradient)
        step[:, free] = factor.solve(gradient[:, free])
        return step

    return solve
