"""Newton's method: jump to the minimum of the local quadratic. R's glm does the same."""

from collections.abc import Iterator

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.linalg import Cholesky
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.base import Training
from logitlab.model.optimizers.line_search import backtrack


def newton(objective: Objective, theta: Floats, training: Training) -> Iterator[Point]:
    point = objective.at(theta)
    yield point
    while True:
        problems = zip(objective.hessian(point.theta), point.gradient, strict=True)
        step = -np.array([Cholesky(hessian).solve(gradient) for hessian, gradient in problems])
        slope = np.vecdot(point.gradient, step)
        # The quadratic's minimum lies half the slope below the present value.
        converged = (-slope / 2 <= training.allowed_gap(objective, point)).all()
        point = backtrack(objective, point, step, slope)
        yield point
        if converged:
            return
