"""The profile likelihood: the best fit that remains when one coefficient is held at a value."""

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.curvature import Exact
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.lbfgs import LbfgsHistory


class Profile:
    """A coefficient is given as a `contrast`: the vector whose product with theta it is."""

    def __init__(self, objective: Objective, theta: Floats) -> None:
        self.objective, self.n = objective, objective.total_weight[0, 0]
        self.best, self.curvature = objective.at(theta), Exact(objective, theta)

    def limit(self, contrast: Floats, z: float) -> float:
        """The value at which the deviance has risen by z ** 2, on the side of z's sign.

        The root of the rise is nearly linear in the value, so Newton's method finds it quickly.
        """
        estimate, theta = contrast @ self.best.theta[0], self.best.theta
        ridge = self._ridge(self.curvature, contrast)
        se = np.sqrt(contrast @ self.curvature(contrast[None])[0] / self.n)
        inside, outside, distance = 0.0, np.inf, abs(z) * se
        for _ in range(60):
            value = estimate + np.sign(z) * distance
            point, ridge = self._held(contrast, theta + (value - contrast @ theta[0]) * ridge)
            root, theta = np.sqrt(self._rise(point)), point.theta
            slope = self.n * abs(point.gradient[0] @ ridge[0]) / max(root, 1e-12)
            move = (abs(z) - root) / max(slope, 1e-300)
            if abs(move) < 1e-4 * se:
                return float(value + np.sign(z) * move)
            inside, outside = (distance, outside) if root < abs(z) else (inside, distance)
            distance = min(distance + move, 4 * distance)
            if not inside < distance < outside:
                distance = (inside + outside) / 2
        return float("nan")

    def deviance_at_zero(self, contrast: Floats) -> float:
        """The likelihood-ratio statistic. Short stages keep each fit near the last."""
        point, ridge = self.best, self._ridge(self.curvature, contrast)
        for left in np.array([0.5, 0.0]) * (contrast @ point.theta[0]):
            theta = point.theta + (left - contrast @ point.theta[0]) * ridge
            point, ridge = self._held(contrast, theta)
        return self._rise(point)

    def _rise(self, point: Point) -> float:
        return max(2 * self.n * float(point.value[0] - self.best.value[0]), 0.0)

    @staticmethod
    def _ridge(curvature: Exact, contrast: Floats) -> Floats:
        """The direction that raises the coefficient by one and the objective least."""
        direction = curvature(contrast[None])
        return direction / (direction[0] @ contrast)

    def _held(self, contrast: Floats, theta: Floats) -> tuple[Point, Floats]:
        """The minimum among points with theta's value of the coefficient, and the ridge there."""
        point, curvature = self.objective.at(theta), self.curvature
        for _ in range(50):
            ridge = self._ridge(curvature, contrast)

            def along(g: Floats, curvature: Exact = curvature, ridge: Floats = ridge) -> Floats:
                step = curvature(g - (g[0] @ ridge[0]) * contrast)
                return step - (step[0] @ contrast) * ridge

            memory = LbfgsHistory(self.objective, along)
            for steps in range(8):
                step, slope = memory.step(point)
                if -self.n * slope[0] < 10.0 ** -(8 + steps // 2):  # slow steps are less trusted
                    return point, ridge
                point = memory.advance(point, step, slope)
            curvature = Exact(self.objective, point.theta)
        return point, ridge
