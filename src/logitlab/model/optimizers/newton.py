"""Newton's method jumps to the minimum of the local quadratic. R's glm does the same."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from logitlab.arrays import Floats
from logitlab.errors import UserError
from logitlab.model.curvature import Exact, fits_exactly
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.optimizers.line_search import backtrack, last_step

# A gap that has stopped falling below this share of the tolerance is only rounding error.
ROUNDING_SHARE = 1e-3


def newton(objective: Objective, theta: Floats, training: Training) -> Iterator[Point]:
    if not fits_exactly(objective):
        raise UserError(f"{theta.size:,} parameters are too many for Newton. Use optimizer=auto.")
    point = objective.at(theta)
    previous_gap = np.full(len(theta), np.inf)
    while True:
        yield point
        inverse_hessian = Exact(objective, point.theta)
        step = -inverse_hessian(point.gradient)
        slope = np.vecdot(point.gradient, step)
        gap = -slope / 2  # The quadratic's minimum lies this far below the present value.
        is_tiny = gap <= ROUNDING_SHARE * training.tolerance * point.value
        only_rounding = is_tiny & (previous_gap <= gap)
        converged = (gap <= training.allowed_gap(objective, point)) | only_rounding
        if converged.all():
            yield last_step(point, step, gap)
            return
        point = backtrack(objective, point, step, slope)
        previous_gap = gap


def finish_with_newton(objective: Objective, point: Point, training: Training) -> Iterator[Point]:
    """Yield the points after `point`, for a method that hands over to Newton's."""
    return islice(newton(objective, point.theta, training), 1, None)


OPTIMIZER = Optimizer("newton", newton, needs_smooth=True, knows_the_gap=True)
