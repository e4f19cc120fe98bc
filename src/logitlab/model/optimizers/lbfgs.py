"""L-BFGS: Newton's step, with the curvature learnt from how the last steps changed the gradient."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.curvature import Solver
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.optimizers.line_search import backtrack


def lbfgs(objective: Objective, theta: Floats, training: Training) -> Iterator[Point]:
    point, memory = objective.at(theta), LbfgsHistory(objective, first_guess=np.copy)
    while True:
        yield point
        point = memory.advance(point, *memory.step(point))


class LbfgsHistory:
    """The last few steps s, and the changes y that they made to the gradient.

    Under a lasso it works on the coefficients that are free to move, and a step ends at zero
    rather than change a sign (Andrew and Gao, 2007).
    """

    def __init__(self, objective: Objective, first_guess: Solver, length: int = 10) -> None:
        self.objective, self.first_guess = objective, first_guess
        self.pairs: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=length)
        self.gain = np.ones((objective.strategy.problems, 1))

    def step(self, point: Point) -> tuple[Floats, Floats]:
        """The step, and the objective's slope along it."""
        gradient = self.objective.steepest(point)
        step = -self._two_loops(gradient)
        if self.objective.penalty.l1:
            step[(point.theta == 0) & (self.objective.l1 > 0) & (step * gradient >= 0)] = 0.0
        return step, np.vecdot(gradient, step)

    def advance(self, point: Point, step: Floats, slope: Floats) -> Point:
        signs = None
        if self.objective.penalty.l1:
            signs = np.sign(np.where(point.theta, point.theta, step)) * (self.objective.l1 > 0)
        new = backtrack(self.objective, point, step, slope, signs)
        s, y = new.theta - point.theta, new.gradient - point.gradient
        if signs is not None:
            y *= s != 0
        sy, yy = np.vecdot(s, y)[:, None], np.vecdot(y, self.first_guess(y))[:, None]
        curved = (sy > 1e-30) & (yy > 0)  # otherwise the pair is rounding error, and gets no say
        self.pairs.append((s, y, np.divide(1.0, sy, out=np.zeros_like(sy), where=curved)))
        np.divide(sy, yy, out=self.gain, where=curved)
        return new

    def _two_loops(self, gradient: Floats) -> Floats:
        """The inverse Hessian times the gradient (Nocedal and Wright, algorithm 7.4)."""
        q, alphas = gradient.copy(), []
        for s, y, rho in reversed(self.pairs):
            alphas.append(rho * np.vecdot(s, q)[:, None])
            q -= alphas[-1] * y
        r = self.gain * self.first_guess(q)
        for s, y, rho in self.pairs:
            r += (alphas.pop() - rho * np.vecdot(y, r)[:, None]) * s
        return r


OPTIMIZER = Optimizer("lbfgs", lbfgs)
