"""Backtracking: shorten a step until the objective falls by enough (Armijo's rule)."""

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.objective import Objective, Point

ROUNDING = 1e-13  # a rise this small, relative to the objective, says nothing about the step


def backtrack(objective: Objective, point: Point, step: Floats, slope: Floats) -> Point:
    """`slope` is the objective's derivative along `step`. Each problem gets its own length."""
    length = np.ones(len(step))
    for _ in range(60):
        trial = objective.at(point.theta + length[:, None] * step)
        rise = trial.value - point.value
        too_long = ~(rise <= 1e-4 * length * slope + ROUNDING * point.value + 1e-16)
        if not too_long.any():
            return trial
        # The lowest point of the parabola through what is known, within safe bounds.
        expected = (length * slope)[too_long]
        shrink = np.nan_to_num(expected / (2 * (expected - rise[too_long])))
        length[too_long] *= np.clip(shrink, 0.05, 0.5)
    return point
