"""The profile likelihood is the best fit that remains when one coefficient is held at a value.

The deviance is twice the log-likelihood that holding the coefficient loses. A 95% interval
holds the values whose deviance is below 1.96 ** 2.

A coefficient is given as a `contrast`: the vector whose product with theta it is. As the held
value moves, the best theta moves along a path, and the path's direction is called the `tangent`.
"""

from functools import partial

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.curvature import Exact
from logitlab.model.linalg import TINY
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.lbfgs import LbfgsHistory

# The search for an interval's limit
MOST_TRIALS = 60  # even by halving alone, this many would exhaust the digits of a float
LIMIT_TOLERANCE = 1e-4  # in standard errors
MOST_GROWTH = 4  # of the distance in one trial, since a flat profile asks for a wild leap
LEAST_ROOT = 1e-12  # the root of the deviance is a divisor, and may be zero

# Each fit with a held coefficient
STEPS_A_HESSIAN = 8  # a fit that needs more has left its Hessian behind, and gets a new one
MOST_HESSIANS = 50  # far more than a fit needs; it only guards against an endless loop
DEVIANCE_DIGITS = 8  # a fit ends when a step promises to change none of these decimals


class Profile:
    """This profiles the likelihood around `theta`, which must minimise the objective."""

    def __init__(self, objective: Objective, theta: Floats) -> None:
        self.objective = objective
        self.n = objective.total_weight[0, 0]
        self.best = objective.at(theta)
        self.curvature = Exact(objective, theta)

    def limit(self, contrast: Floats, z: float) -> float:
        """Find the value whose deviance is z ** 2, on the side of z's sign, or else NaN.

        The root of the deviance is nearly linear in the distance from the estimate, so Newton's
        method finds the distance quickly. It starts from Wald's limit.
        """
        side = np.sign(z)
        wanted_root = abs(z)
        estimate = contrast @ self.best.theta[0]
        se = np.sqrt(contrast @ self.curvature(contrast[None])[0] / self.n)

        point = self.best
        curvature = self.curvature
        distance = wanted_root * se
        too_near = 0.0
        too_far = np.inf
        for _ in range(MOST_TRIALS):
            value = estimate + side * distance
            point, curvature = self._fit_holding(contrast, value, point, curvature)
            tangent = _tangent(curvature, contrast)
            root = np.sqrt(self._deviance(point))
            root_slope = self.n * abs(point.gradient[0] @ tangent[0]) / max(root, LEAST_ROOT)
            move = (wanted_root - root) / max(root_slope, TINY)
            if abs(move) < LIMIT_TOLERANCE * se:
                return float(value + side * move)

            if root < wanted_root:
                too_near = distance
            else:
                too_far = distance
            distance = min(distance + move, MOST_GROWTH * distance)
            if not too_near < distance < too_far:  # Newton's method overshot, so halve the range
                distance = (too_near + too_far) / 2
        return float("nan")

    def deviance_at_zero(self, contrast: Floats) -> float:
        """Compute the likelihood-ratio statistic for the hypothesis that a coefficient is zero.

        A stop half way keeps each fit near the last.
        """
        estimate = contrast @ self.best.theta[0]
        half_way, curvature = self._fit_holding(contrast, estimate / 2, self.best, self.curvature)
        at_zero, _ = self._fit_holding(contrast, 0.0, half_way, curvature)
        return self._deviance(at_zero)

    def _deviance(self, point: Point) -> float:
        return max(2 * self.n * float(point.value[0] - self.best.value[0]), 0.0)

    def _fit_holding(
        self, contrast: Floats, value: float, last: Point, curvature: Exact
    ) -> tuple[Point, Exact]:
        """Minimise with the coefficient held at `value`, and give the minimum and a Hessian.

        The fit starts where the tangent at the `last` minimum reaches that value. It keeps
        the last fit's `curvature`, which is nearer than that at the estimate.
        """
        shift = value - contrast @ last.theta[0]
        point = self.objective.at(last.theta + shift * _tangent(curvature, contrast))
        for _ in range(MOST_HESSIANS):
            tangent = _tangent(curvature, contrast)
            solver = partial(_solve_holding, curvature, contrast, tangent)
            history = LbfgsHistory(self.objective, solver)
            for steps_taken in range(STEPS_A_HESSIAN):
                step, slope = history.step(point)
                promised_gain = -self.n * slope[0]
                # A slow descent underrates what is left to gain, so it must show more digits.
                if promised_gain < 10.0 ** -(DEVIANCE_DIGITS + steps_taken // 2):
                    return point, curvature
                point = history.advance(point, step, slope)
            curvature = Exact(self.objective, point.theta)
        return point, curvature


def _tangent(curvature: Exact, contrast: Floats) -> Floats:
    """Give the change to theta that raises the coefficient by one and the objective least."""
    direction = curvature(contrast[None])
    return direction / (direction[0] @ contrast)


def _solve_holding(curvature: Exact, contrast: Floats, tangent: Floats, gradient: Floats) -> Floats:
    """Divide a gradient by the Hessian, among the steps that leave the coefficient as it is."""
    pull_on_coefficient = gradient[0] @ tangent[0]
    step = curvature(gradient - pull_on_coefficient * contrast)
    drift_by_rounding = step[0] @ contrast
    return step - drift_by_rounding * tangent
