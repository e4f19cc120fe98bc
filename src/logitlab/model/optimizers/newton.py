"""Newton's method jumps to the minimum of the local quadratic. R's glm does the same.

Where the jump goes too far, backtracking shortens it until the objective falls by enough.
"""

from collections.abc import Iterator

import numpy as np

from logitlab.arrays import Floats
from logitlab.errors import UserError
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.base import Optimizer, Training

# A gap that has stopped falling below this share of the tolerance is only rounding error.
ROUNDING_SHARE = 1e-3

SUFFICIENT_FALL = 1e-4  # A step must gain this share of what its slope promises (Armijo's rule).
ROUNDING = 1e-13  # A rise this small, relative to the objective, says nothing about the step.
# Where the curvature has all but vanished, a step may promise far more than there is to gain.
# The first trial is cut so that it promises at most this many times one plus the objective.
LARGEST_PROMISE = 100
# Each new trial keeps a share of the length within these bounds, whatever the parabola says.
SHRINK_BOUNDS = (0.05, 0.5)
MOST_TRIALS = 60  # After this many halvings, a step is below the precision of float64.


def newton(objective: Objective, theta: Floats, training: Training) -> Iterator[Point]:
    if not objective.has_room_for_hessian:
        raise UserError(f"{theta.size:,} parameters are too many for Newton. Use optimizer=auto.")
    point = objective.at(theta)
    previous_gap = np.inf
    while True:
        yield point
        divide_by_hessian = objective.curvature(point.theta)
        step = -divide_by_hessian(point.gradient)
        slope = float(point.gradient @ step)
        gap = -slope / 2  # The quadratic's minimum lies this far below the present value.
        is_only_rounding = previous_gap <= gap <= ROUNDING_SHARE * training.tolerance * point.value
        if gap <= training.allowed_gap(objective, point) or is_only_rounding:
            yield last_step(point, step, gap)
            return
        point = backtrack(objective, point, step, slope)
        previous_gap = gap


def backtrack(
    objective: Objective, point: Point, step: Floats, slope: float, signs: Floats | None = None
) -> Point:
    """Return a point along `step` that is lower by enough, or `point` itself if there is none.

    `slope` is the objective's derivative along `step`. With `signs`, a coefficient that would take
    the opposite sign stops at zero.
    """
    size = abs(point.value)
    length = 1 / max(1.0, -slope / (LARGEST_PROMISE * (1 + size)))
    for _ in range(MOST_TRIALS):
        theta = point.theta + length * step
        if signs is not None:
            theta = np.where(theta * signs < 0, 0.0, theta)
        trial = objective.at(theta)
        rise = trial.value - point.value
        promised = length * slope
        if rise <= SUFFICIENT_FALL * promised + ROUNDING * size + objective.noise:
            return trial
        # Aim at the lowest point of the parabola that has this slope and passes through the trial.
        shrink = np.nan_to_num(np.divide(promised, 2 * (promised - rise)))
        length *= np.clip(shrink, *SHRINK_BOUNDS)
    return point


def last_step(point: Point, step: Floats, gap: float) -> Point:
    """Take a step that is too small to go wrong, without another pass over the rows."""
    return Point(point.theta + step, point.value - gap, np.zeros_like(step), is_last=True)


OPTIMIZER = Optimizer("newton", newton, needs_smooth=True, knows_the_gap=True)
