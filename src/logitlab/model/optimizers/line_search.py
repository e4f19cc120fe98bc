"""Backtracking shortens a step until the objective falls by enough (Armijo's rule)."""

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.objective import Objective, Point

SUFFICIENT_FALL = 1e-4  # A step must gain this share of what its slope promises.
ROUNDING = 1e-13  # A rise this small, relative to the objective, says nothing about the step.
# Where the curvature has all but vanished, a step may promise far more than there is to gain.
# The first trial is cut so that it promises at most this many times one plus the objective.
LARGEST_PROMISE = 100
# Each new trial keeps a share of the length within these bounds, whatever the parabola says.
SHRINK_BOUNDS = (0.05, 0.5)
MOST_TRIALS = 60  # After this many halvings, a step is below the precision of float64.


def backtrack(
    objective: Objective, point: Point, step: Floats, slope: Floats, signs: Floats | None = None
) -> Point:
    """Return a point along `step` that is lower by enough, or `point` itself if there is none.

    `slope` is the objective's derivative along `step`. Each problem gets its own step length.
    With `signs`, a coefficient that would take the opposite sign stops at zero.
    """
    size = np.abs(point.value)
    length = 1 / np.maximum(1.0, -slope / (LARGEST_PROMISE * (1 + size)))
    for _ in range(MOST_TRIALS):
        theta = point.theta + length[:, None] * step
        if signs is not None:
            theta = np.where(theta * signs < 0, 0.0, theta)
        trial = objective.at(theta)
        rise = trial.value - point.value
        allowed_rise = SUFFICIENT_FALL * length * slope + ROUNDING * size + objective.noise
        too_long = ~(rise <= allowed_rise)  # Written this way, NaN counts as too long.
        if not too_long.any():
            return trial
        # Aim at the lowest point of the parabola that has this slope and passes through the trial.
        promised = (length * slope)[too_long]
        shrink = np.nan_to_num(promised / (2 * (promised - rise[too_long])))
        length[too_long] *= np.clip(shrink, *SHRINK_BOUNDS)
    return point


def last_step(point: Point, step: Floats, gap: Floats) -> Point:
    """Take a step that is too small to go wrong, without another pass over the rows."""
    return Point(point.theta + step, point.value - gap, np.zeros_like(step), is_last=True)
