"""Newton's method: jump to the minimum of the local quadratic. R's glm does the same."""

from collections.abc import Iterator

import numpy as np

from logitlab.arrays import Floats
from logitlab.errors import UserError
from logitlab.model.curvature import Exact, fits_exactly
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.optimizers.line_search import backtrack, last_step


def newton(objective: Objective, theta: Floats, training: Training) -> Iterator[Point]:
    if not fits_exactly(objective):
        raise UserError(f"{theta.size:,} parameters are too many for Newton. Use optimizer=auto.")
    point, before = objective.at(theta), np.full(len(theta), np.inf)
    while True:
        yield point
        step = -Exact(objective, point.theta)(point.gradient)
        slope = np.vecdot(point.gradient, step)
        gap = -slope / 2  # how far the quadratic's minimum lies below the present value
        only_rounding = (before <= gap) & (gap <= 1e-3 * training.tolerance * point.value)
        done = (gap <= training.allowed_gap(objective, point)) | only_rounding
        if done.all():
            yield last_step(point, step, gap)
            return
        point, before = backtrack(objective, point, step, slope), gap


OPTIMIZER = Optimizer("newton", newton, ("none", "ridge", "firth"), knows_the_gap=True)
