"""Proximal Newton fits the lasso and the elastic net.

Each step minimises the loss's local quadratic plus the exact lasso term, over a working set: the
columns in use, and those that press hardest to enter. A gap here is the fall that a step
promises, as a share of the objective.
"""

from collections.abc import Iterator

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.base import Training
from logitlab.model.optimizers.guided import guided_lbfgs
from logitlab.model.optimizers.lasso_quadratic import minimise_lasso_quadratic
from logitlab.model.optimizers.line_search import backtrack, last_step

MOST_PARAMETERS = 700  # Beyond this, the many cheap steps of L-BFGS win.
SLOW_PACE = 0.1  # A step that leaves more than this share of the gap had a poor Hessian.
LONG_STEP = 0.1  # A step that closes a larger gap than this changes the curvature.
# A sample's Hessian resolves gaps down to about this many times its parameters over its rows.
SAMPLE_RESOLUTION = 0.2
IMPOSSIBLE_GAP = 10  # The loss is never negative, so no sound Hessian promises such a fall.
# The working set may double at each step. A small one may grow by the larger of these two,
# since small systems cost next to nothing.
ENTERING_PARAMETERS = 100
ENTERING_COLUMNS = 10


def proximal_newton(
    objective: Objective, sample: Objective, point: Point, training: Training
) -> Iterator[Point]:
    """Yield the points after `point` until the fit converges. `sample` gives the Hessians."""
    columns = np.empty(0, int)
    hessians = None
    gap = np.inf
    previous_gap = np.inf
    while True:
        needed, is_complete = _working_set(objective, point)
        is_slow = gap > SLOW_PACE * previous_gap
        if hessians is None or is_slow or gap > LONG_STEP or not np.isin(needed, columns).all():
            if len(objective.positions(needed)) > MOST_PARAMETERS:
                yield from guided_lbfgs(objective, sample, point, training)
                return
            if is_slow and not _sample_still_helps(sample, gap, previous_gap):
                sample = objective
            columns = np.union1d(needed, _next_in_line(objective, point, len(needed) // 2))
            hessians = sample.hessian(point.theta, columns)
        step, slope = _proximal_step(objective, point, hessians, columns)
        if is_complete and (-slope <= training.allowed_gap(objective, point)).all():
            yield last_step(point, step, -slope / 2)
            return
        if sample is not objective and (-slope > IMPOSSIBLE_GAP * point.value).any():
            # The sample lacks a rare level, and sees no curvature there.
            sample = objective
            hessians = None
            continue
        previous_gap = gap
        gap = float(np.max(-slope / point.value))
        point = backtrack(objective, point, step, slope)
        yield point


def _proximal_step(
    objective: Objective, point: Point, hessians: Floats, columns: Ints
) -> tuple[Floats, Floats]:
    """Return the step in these columns, and the objective's slope along it."""
    step = np.zeros_like(point.theta)
    positions = objective.positions(columns)
    for problem, hessian in enumerate(hessians):
        start = point.theta[problem, positions]
        gradient = point.gradient[problem, positions]
        l1 = objective.l1[problem, positions]
        step[problem, positions] = minimise_lasso_quadratic(hessian, gradient, start, l1) - start
    growth = np.abs(point.theta + step) - np.abs(point.theta)
    return step, np.vecdot(point.gradient, step) + np.vecdot(objective.l1, growth)


def _sample_still_helps(sample: Objective, gap: float, previous_gap: float) -> bool:
    """Say whether the gap still halves at each step, and is large enough for the sample to see."""
    return SAMPLE_RESOLUTION * sample.size / sample.rows.count < gap < previous_gap / 2


def _working_set(objective: Objective, point: Point) -> tuple[Ints, bool]:
    """Return the columns to work on, and whether every one that wants to move is among them."""
    chosen = largest_by_column(objective, point.theta) > 0
    pressure = largest_by_column(objective, objective.steepest(point))
    waiting = np.flatnonzero(~chosen & (pressure > 0))
    parameters_a_column = objective.size // objective.width
    room = max(ENTERING_PARAMETERS // parameters_a_column, ENTERING_COLUMNS, int(chosen.sum()))
    hardest_first = waiting[np.argsort(-pressure[waiting])]
    chosen[hardest_first[:room]] = True
    return np.flatnonzero(chosen), len(waiting) <= room


def _next_in_line(objective: Objective, point: Point, count: int) -> Ints:
    """Return unused columns that may soon enter. With them in it, a Hessian lasts several steps."""
    pull = largest_by_column(objective, point.gradient * (point.theta == 0))
    return np.argsort(-pull)[:count]


def largest_by_column(objective: Objective, values: Floats) -> Floats:
    """Return each column's largest absolute value over all logits, without the intercept."""
    return np.abs(values).reshape(-1, objective.width)[:, 1:].max(axis=0)
