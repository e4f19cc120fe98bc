"""L-BFGS takes Newton's step, with the curvature learnt from how the gradient has changed."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.objective import Objective, Point, Solver
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.optimizers.newton import backtrack

REMEMBERED_STEPS = 10  # Nocedal and Wright advise between 3 and 20.
LEAST_CURVATURE = 1e-30  # A step that shows less than this is rounding error, and is ignored.
STEPS_A_HESSIAN = 8  # A refit that needs more has left its Hessian behind, and gets a new one.
MOST_STEPS_A_HESSIAN = 40  # It gets one after this many, whatever that costs.
MOST_HESSIANS = 50  # far more than a refit needs; it only guards against an endless loop


def lbfgs(objective: Objective, theta: Floats, training: Training) -> Iterator[Point]:
    point = objective.at(theta)
    history = LbfgsHistory(objective, first_guess=np.copy)
    while True:
        yield point
        step, slope = history.step(point)
        point = history.advance(point, step, slope)


def steepest(objective: Objective, point: Point) -> Floats:
    """Give the gradient with any lasso's pull towards zero.

    A coefficient at zero feels only the part of its gradient that outweighs that pull.
    """
    if objective.l1 is None:
        return point.gradient
    pull_at_zero = np.clip(-point.gradient, -objective.l1, objective.l1)
    pull_elsewhere = objective.l1 * np.sign(point.theta)
    return point.gradient + np.where(point.theta, pull_elsewhere, pull_at_zero)


class LbfgsHistory:
    """The history holds the last few steps s, and the changes y that they made to the gradient.

    They correct `first_guess`, which multiplies a gradient by a guess at the inverse Hessian.
    The letters are those of Nocedal and Wright's "Numerical Optimization", chapter 7.

    Under a lasso only the coefficients that are free to move take part, and a step ends at zero
    rather than change a sign (Andrew and Gao, 2007).
    """

    def __init__(self, objective: Objective, first_guess: Solver) -> None:
        self.objective = objective
        self.restart(first_guess)

    def restart(self, first_guess: Solver) -> None:
        self.first_guess = first_guess
        # Each entry is s, y and rho, which is 1 / (s'y).
        self.pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=REMEMBERED_STEPS)
        self.gamma = 1.0  # This scales the first guess to the curvature along the latest step.

    def step(self, point: Point) -> tuple[Floats, float]:
        """Return the next step, and the objective's slope along it."""
        gradient = steepest(self.objective, point)
        step = -self._times_inverse_hessian(gradient)
        if self.objective.l1 is not None:
            # A penalised coefficient may leave zero only downhill.
            at_zero = (point.theta == 0) & (self.objective.l1 > 0)
            step[at_zero & (step * gradient >= 0)] = 0.0
        return step, float(gradient @ step)

    def advance(self, point: Point, step: Floats, slope: float) -> Point:
        """Move along the step, remember what it showed of the curvature, and return the point."""
        signs = None
        if self.objective.l1 is not None:
            signs = np.sign(np.where(point.theta, point.theta, step)) * (self.objective.l1 > 0)
        new_point = backtrack(self.objective, point, step, slope, signs)
        s = new_point.theta - point.theta
        y = new_point.gradient - point.gradient
        if signs is not None:
            y[s == 0] = 0.0
        sy = float(s @ y)
        yy = float(y @ self.first_guess(y))
        if sy > LEAST_CURVATURE and yy > 0:
            self.pairs.append((s, y, 1 / sy))
            self.gamma = sy / yy
        return new_point

    def refit(self, point: Point, least_gain: float, hessian_price: float = 0.0) -> Point:
        """Descend from a point near the minimum, until a step promises less than `least_gain`.

        A new Hessian costs `hessian_price` steps, so that many are tried with the old one first.
        """
        patience = int(np.clip(hessian_price, STEPS_A_HESSIAN, MOST_STEPS_A_HESSIAN))
        for _ in range(MOST_HESSIANS):
            for steps_taken in range(patience):
                step, slope = self.step(point)
                # A slow descent underrates what is left to gain, so it must show more digits.
                if not -slope >= max(least_gain / 10 ** (steps_taken // 2), self.objective.noise):
                    return point
                point = self.advance(point, step, slope)
            self.restart(self.objective.curvature(point.theta))
        return point

    def _times_inverse_hessian(self, gradient: Floats) -> Floats:
        """Apply the two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
        q = gradient.copy()
        alphas = []
        for s, y, rho in reversed(self.pairs):
            alphas.append(rho * (s @ q))
            q -= alphas[-1] * y
        r = self.gamma * self.first_guess(q)
        for (s, y, rho), alpha in zip(self.pairs, reversed(alphas), strict=True):
            r += (alpha - rho * (y @ r)) * s
        return r


OPTIMIZER = Optimizer("lbfgs", lbfgs, epochs=1000)
