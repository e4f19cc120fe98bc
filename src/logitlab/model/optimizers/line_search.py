"""Backtracking: shorten a step until the objective falls by enough (Armijo's rule)."""

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.objective import Objective, Point

ROUNDING = 1e-13  # a rise this small, relative to the objective, says nothing about the step


def backtrack(
    objective: Objective, point: Point, step: Floats, slope: Floats, signs: Floats | None = None
) -> Point:
    """`slope` is the objective's derivative along `step`. Each problem gets its own length.

    With `signs`, a coefficient that would take the opposite sign stops at zero.
    """
    # Where the curvature has all but vanished, a step may promise far more than there is to gain.
    length = 1 / np.maximum(1.0, -slope / (100 * (1 + np.abs(point.value))))
    for _ in range(60):
        theta = point.theta + length[:, None] * step
        trial = objective.at(theta if signs is None else np.where(theta * signs < 0, 0.0, theta))
        rise = trial.value - point.value
        too_long = ~(
            rise <= 1e-4 * length * slope + ROUNDING * np.abs(point.value) + objective.noise
        )
        if not too_long.any():
            return trial
        # The lowest point of the parabola through what is known, within safe bounds.
        expected = (length * slope)[too_long]
        shrink = np.nan_to_num(expected / (2 * (expected - rise[too_long])))
        length[too_long] *= np.clip(shrink, 0.05, 0.5)
    return point


def last_step(point: Point, step: Floats, gap: Floats) -> Point:
    """A step that is too small to go wrong, and so is taken without another pass."""
    return Point(point.theta + step, point.value - gap, np.zeros_like(step))
