"""A nested model holds some terms at zero, so that it is fitted with no copy of X.

That also keeps Firth's penalty the same in both fits, as the penalised test requires.
"""

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.model.curvature import Solver
from logitlab.model.linalg import Cholesky
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.lbfgs import LbfgsHistory

# A refit that needs more steps has left its Hessian behind, and gets a new one.
STEPS_A_HESSIAN = 8
MOST_HESSIANS = 50  # far more than a refit needs; it only guards against an endless loop
# A refit ends when a step promises to change the statistic by less than this, or by less than
# this share of it.
LEAST_GAIN = 1e-10


class NestedModels:
    """All refits start at `theta`, and are guided by the one Hessian there."""

    def __init__(self, objective: Objective, theta: Floats) -> None:
        self.objective = objective
        self.start = objective.at(theta)
        self.hessian = self._hessian(theta)

    def parameters_of(self, terms: Ints) -> Ints:
        """Say where these columns of X stand among the parameters, in every logit."""
        logit_starts = np.arange(0, self.objective.size, self.objective.width)
        return (logit_starts[:, None] + 1 + terms).ravel()

    def loss_without(self, terms: Ints) -> float:
        """Return the least objective without these terms, less the objective at the start."""
        is_free = np.ones(self.objective.size, bool)
        is_free[self.parameters_of(terms)] = False
        free = np.flatnonzero(is_free)
        solver = _solver_among(free, self.hessian)
        emptied = self.start.theta * is_free
        # If the objective were quadratic, the other terms would take over in just this way.
        compensated = emptied + solver((self.start.theta - emptied) @ self.hessian)
        with np.errstate(over="ignore", invalid="ignore"):
            starts = [self.objective.at(theta) for theta in (emptied, compensated)]
            best = self._descend(min(starts, key=lambda point: point.value[0]), free, solver)
        return float(best.value[0] - self.start.value[0])

    def _descend(self, point: Point, free: Ints, solver: Solver) -> Point:
        objective = self.objective
        least_gain = max(LEAST_GAIN / objective.total_weight[0, 0], objective.noise)
        for _ in range(MOST_HESSIANS):
            history = LbfgsHistory(objective, solver)
            for _ in range(STEPS_A_HESSIAN):
                step, slope = history.step(point)
                loss = point.value[0] - self.start.value[0]
                if -slope[0] < max(least_gain, LEAST_GAIN * loss):
                    return point
                point = history.advance(point, step, slope)
            solver = _solver_among(free, self._hessian(point.theta))
        return point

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
