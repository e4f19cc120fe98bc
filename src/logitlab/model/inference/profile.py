"""The profile likelihood is the best fit that remains when one coefficient is held at a value.

The deviance is twice the log-likelihood that holding the coefficient loses. A 95% interval
holds the values whose deviance is below 1.96 ** 2.

A coefficient is given as a `contrast`: the vector whose product with theta it is. As the held
value moves, the best theta moves along a path, and the path's direction is called the `tangent`.
"""

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.curvature import Exact
from logitlab.model.linalg import TINY
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.line_search import backtrack

# The search for an interval's limit
MOST_TRIALS = 60  # even by halving alone, this many would exhaust the digits of a float
LIMIT_TOLERANCE = 1e-4  # in standard errors
MOST_GROWTH = 4  # of the distance in one trial, since a flat profile asks for a wild leap
LEAST_ROOT = 1e-12  # the root of the deviance is a divisor, and may be zero

# The points that show a whole profile
FIRST_DISTANCE = 0.8  # in standard errors; each further point is twice as far
FARTHEST_ROOT = 3.0
SHAPE_DIGITS = 3

# Each fit with a held coefficient
STEPS_A_HESSIAN = 8  # a fit that needs more has left its Hessian behind, and gets a new one
MOST_HESSIANS = 50  # far more than a fit needs; it only guards against an endless loop
DEVIANCE_DIGITS = 8  # a fit ends when a step promises to change none of these decimals
HALF_WAY_DIGITS = 1  # of a fit that only shows the way to the next


class Profile:
    """This profiles the likelihood around `theta`, which must minimise the objective."""

    def __init__(self, objective: Objective, theta: Floats) -> None:
        self.objective = objective
        self.n = objective.total_weight[0, 0]
        self.best = objective.at(theta)
        self.inverse_hessian = _inverse_hessian(objective, theta)

    def limit(self, contrast: Floats, z: float) -> float:
        """Find the value whose deviance is z ** 2, on the side of z's sign, or else NaN.

        The root of the deviance is nearly linear in the distance from the estimate, so Newton's
        method finds the distance quickly. It starts from Wald's limit.
        """
        side = np.sign(z)
        wanted_root = abs(z)
        estimate = contrast @ self.best.theta[0]
        se = np.sqrt(contrast @ self.inverse_hessian @ contrast / self.n)

        path = _Path(self, contrast)
        distance = wanted_root * se
        too_near = 0.0
        too_far = np.inf
        for _ in range(MOST_TRIALS):
            value = estimate + side * distance
            path.hold_at(value)
            root = np.sqrt(path.deviance)
            root_slope = self.n * abs(path.point.gradient[0] @ path.tangent) / max(root, LEAST_ROOT)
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

    def roots_outward(self, contrast: Floats, se: float) -> tuple[Floats, Floats]:
        """Give the signed root of the deviance at a few distances, in standard errors.

        They reach well beyond the 95% limits, and beyond zero.
        """
        estimate = contrast @ self.best.theta[0]
        roots = {0.0: 0.0}
        for side in (-1, 1):
            path = _Path(self, contrast)
            distance = FIRST_DISTANCE
            for _ in range(MOST_TRIALS):
                path.hold_at(estimate + side * distance * se, SHAPE_DIGITS)
                roots[side * distance] = side * np.sqrt(path.deviance)
                is_past_zero = side * estimate + distance * se > 0
                if path.deviance > FARTHEST_ROOT**2 and is_past_zero:
                    break
                distance *= 2
        return np.array(sorted(roots)), np.array([roots[key] for key in sorted(roots)])

    def deviance_at_zero(self, contrast: Floats) -> float:
        """Compute the likelihood-ratio statistic for the hypothesis that a coefficient is zero.

        A stop half way keeps each fit near the last.
        """
        path = _Path(self, contrast)
        path.hold_at(contrast @ self.best.theta[0] / 2, HALF_WAY_DIGITS)
        path.hold_at(0.0)
        return path.deviance


class _Path:
    """This follows the best fit as the held value moves. Every step refines its Hessian."""

    def __init__(self, profile: Profile, contrast: Floats) -> None:
        self.profile = profile
        self.contrast = contrast
        self.point = profile.best
        self.inverse_hessian = profile.inverse_hessian

    @property
    def deviance(self) -> float:
        loss = float(self.point.value[0] - self.profile.best.value[0])
        return max(2 * self.profile.n * loss, 0.0)

    @property
    def tangent(self) -> Floats:
        """This change to theta raises the coefficient by one, and the objective least."""
        direction = self.inverse_hessian @ self.contrast
        return direction / (direction @ self.contrast)

    def hold_at(self, value: float, digits: int = DEVIANCE_DIGITS) -> None:
        """Go along the tangent until the coefficient has this value, and minimise from there."""
        objective = self.profile.objective
        shift = value - self.contrast @ self.point.theta[0]
        self._go_to(objective.at(self.point.theta + shift * self.tangent))
        for _ in range(MOST_HESSIANS):
            for steps_taken in range(STEPS_A_HESSIAN):
                step = self._held_step()
                slope = np.vecdot(self.point.gradient, step)
                promised_gain = -self.profile.n * slope[0]
                # A slow descent underrates what is left to gain, so it must show more digits.
                if promised_gain < 10.0 ** -(digits + steps_taken // 2):
                    return
                self._go_to(backtrack(objective, self.point, step, slope))
            self.inverse_hessian = _inverse_hessian(objective, self.point.theta)

    def _held_step(self) -> Floats:
        """Give Newton's step among those that leave the coefficient as it is."""
        tangent = self.tangent
        gradient = self.point.gradient[0]
        pull_on_coefficient = gradient @ tangent
        step = self.inverse_hessian @ (pull_on_coefficient * self.contrast - gradient)
        drift_by_rounding = step @ self.contrast
        return (step - drift_by_rounding * tangent)[None]

    def _go_to(self, point: Point) -> None:
        """Learn the curvature along a step by BFGS (Nocedal and Wright, equation 6.17)."""
        s = point.theta[0] - self.point.theta[0]
        y = point.gradient[0] - self.point.gradient[0]
        self.point = point
        sy = s @ y
        if not sy > TINY:  # The objective is not convex here, or the step was rounding error.
            return
        expected_s = self.inverse_hessian @ y
        half = np.outer(s / sy, (1 + y @ expected_s / sy) / 2 * s - expected_s)
        self.inverse_hessian = self.inverse_hessian + half + half.T


def _inverse_hessian(objective: Objective, theta: Floats) -> Floats:
    (factor,) = Exact(objective, theta).factors
    return factor.inverse()
