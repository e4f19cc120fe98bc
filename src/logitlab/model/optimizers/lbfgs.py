"""L-BFGS takes Newton's step, with the curvature learnt from how the gradient has changed."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.curvature import Solver
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.optimizers.line_search import backtrack

REMEMBERED_STEPS = 10  # Nocedal and Wright advise between 3 and 20.
LEAST_CURVATURE = 1e-30  # A step that shows less than this is rounding error, and is ignored.


def lbfgs(objective: Objective, theta: Floats, training: Training) -> Iterator[Point]:
    point = objective.at(theta)
    history = LbfgsHistory(objective, first_guess=np.copy)
    while True:
        yield point
        step, slope = history.step(point)
        point = history.advance(point, step, slope)


class LbfgsHistory:
    """The history holds the last few steps s, and the changes y that they made to the gradient.

    They correct `first_guess`, which multiplies a gradient by a guess at the inverse Hessian.
    The letters are those of Nocedal and Wright's "Numerical Optimization", chapter 7.

    Under a lasso only the coefficients that are free to move take part, and a step ends at zero
    rather than change a sign (Andrew and Gao, 2007).
    """

    def __init__(self, objective: Objective, first_guess: Solver) -> None:
        self.objective = objective
        self.first_guess = first_guess
        # Each entry is s, y and rho, which is 1 / (s'y).
        self.pairs: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=REMEMBERED_STEPS)
        # Gamma scales the first guess to the curvature along the latest step.
        self.gamma = np.ones((objective.strategy.problems, 1))

    def step(self, point: Point) -> tuple[Floats, Floats]:
        """Return the next step, and the objective's slope along it."""
        gradient = self.objective.steepest(point)
        step = -self._times_inverse_hessian(gradient)
        if not self.objective.is_smooth:
            # A penalised coefficient may leave zero only downhill.
            at_zero = (point.theta == 0) & (self.objective.l1 > 0)
            step[at_zero & (step * gradient >= 0)] = 0.0
        return step, np.vecdot(gradient, step)

    def advance(self, point: Point, step: Floats, slope: Floats) -> Point:
        """Move along the step, remember what it showed of the curvature, and return the point."""
        signs = None
        if not self.objective.is_smooth:
            signs = np.sign(np.where(point.theta, point.theta, step)) * (self.objective.l1 > 0)
        new_point = backtrack(self.objective, point, step, slope, signs)
        s = new_point.theta - point.theta
        y = new_point.gradient - point.gradient
        if signs is not None:
            y[s == 0] = 0.0
        self._remember(s, y)
        return new_point

    def _remember(self, s: Floats, y: Floats) -> None:
        sy = np.vecdot(s, y)[:, None]
        yy = np.vecdot(y, self.first_guess(y))[:, None]
        is_curved = (sy > LEAST_CURVATURE) & (yy > 0)
        rho = np.divide(1.0, sy, out=np.zeros_like(sy), where=is_curved)
        self.pairs.append((s, y, rho))
        np.divide(sy, yy, out=self.gamma, where=is_curved)

    def _times_inverse_hessian(self, gradient: Floats) -> Floats:
        """Apply the two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
        q = gradient.copy()
        alphas = []
        for s, y, rho in reversed(self.pairs):
            alpha = rho * np.vecdot(s, q)[:, None]
            q -= alpha * y
            alphas.append(alpha)
        r = self.gamma * self.first_guess(q)
        for (s, y, rho), alpha in zip(self.pairs, reversed(alphas), strict=True):
            beta = rho * np.vecdot(y, r)[:, None]
            r += (alpha - beta) * s
        return r


OPTIMIZER = Optimizer("lbfgs", lbfgs, epochs=1000)
