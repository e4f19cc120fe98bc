"""Proximal Newton fits the lasso and the elastic net.

Each step minimises the loss's local quadratic plus the exact lasso term, over a working set: the
columns in use, and those that press hardest to enter. A gap here is the fall that a step
promises, as a share of the objective.
"""

from collections.abc import Iterator

import numpy as np

from logitlab.arrays import Floats, Ints, Mask
from logitlab.model.fast.guided import guided_lbfgs
from logitlab.model.linalg import Cholesky
from logitlab.model.objective import LogLoss, Point
from logitlab.model.optimizers.base import Training
from logitlab.model.optimizers.lbfgs import steepest
from logitlab.model.optimizers.newton import backtrack, last_step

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

DIAGONAL_LIFT = 1e-12  # Adding this share to the diagonal makes collinear columns solvable.
ENTRY_MARGIN = 1 + 1e-10  # A slope must outweigh the lasso by more than rounding error.
SPARE_ROUNDS = 50  # The search gets one round for each coefficient, and this many more.


def proximal_newton(
    objective: LogLoss, sample: LogLoss, point: Point, training: Training
) -> Iterator[Point]:
    """Yield the points after `point` until the fit converges. `sample` gives the Hessians."""
    columns = np.empty(0, int)
    hessian = None
    gap = np.inf
    previous_gap = np.inf
    while True:
        needed, is_complete = _working_set(objective, point)
        is_slow = gap > SLOW_PACE * previous_gap
        if hessian is None or is_slow or gap > LONG_STEP or not np.isin(needed, columns).all():
            if (1 + len(needed)) * objective.strategy.logits > MOST_PARAMETERS:
                yield from guided_lbfgs(objective, sample, point, training)
                return
            if is_slow and not _sample_still_helps(sample, gap, previous_gap):
                sample = objective
            columns = np.union1d(needed, _next_in_line(objective, point, len(needed) // 2))
            hessian = sample.hessian(point.theta, columns)
        step, slope = _proximal_step(objective, point, hessian, columns)
        if is_complete and -slope <= training.allowed_gap(objective, point):
            yield last_step(point, step, -slope / 2)
            return
        if sample is not objective and -slope > IMPOSSIBLE_GAP * point.value:
            # The sample lacks a rare level, and sees no curvature there.
            sample = objective
            hessian = None
            continue
        previous_gap = gap
        gap = -slope / point.value
        point = backtrack(objective, point, step, slope)
        yield point


def _proximal_step(
    objective: LogLoss, point: Point, hessian: Floats, columns: Ints
) -> tuple[Floats, float]:
    """Return the step in these columns, and the objective's slope along it."""
    step = np.zeros_like(point.theta)
    positions = objective.positions(columns)
    assert objective.l1 is not None
    start, gradient = point.theta[positions], point.gradient[positions]
    step[positions] = _minimise_quadratic(hessian, gradient, start, objective.l1[positions]) - start
    growth = np.abs(point.theta + step) - np.abs(point.theta)
    return step, point.gradient @ step + objective.l1 @ growth


def _sample_still_helps(sample: LogLoss, gap: float, previous_gap: float) -> bool:
    """Say whether the gap still halves at each step, and is large enough for the sample to see."""
    return SAMPLE_RESOLUTION * sample.size / sample.rows.count < gap < previous_gap / 2


def _working_set(objective: LogLoss, point: Point) -> tuple[Ints, bool]:
    """Return the columns to work on, and whether every one that wants to move is among them."""
    chosen = largest_by_column(objective, point.theta) > 0
    pressure = largest_by_column(objective, steepest(objective, point))
    waiting = np.flatnonzero(~chosen & (pressure > 0))
    parameters_a_column = objective.size // objective.width
    room = max(ENTERING_PARAMETERS // parameters_a_column, ENTERING_COLUMNS, int(chosen.sum()))
    hardest_first = waiting[np.argsort(-pressure[waiting])]
    chosen[hardest_first[:room]] = True
    return np.flatnonzero(chosen), len(waiting) <= room


def _next_in_line(objective: LogLoss, point: Point, count: int) -> Ints:
    """Return unused columns that may soon enter. With them in it, a Hessian lasts several steps."""
    pull = largest_by_column(objective, point.gradient * (point.theta == 0))
    return np.argsort(-pull)[:count]


def largest_by_column(objective: LogLoss, values: Floats) -> Floats:
    """Return each column's largest absolute value over all logits, without the intercept."""
    return objective.slopes(np.abs(values)).max(axis=0)


# Each step of proximal Newton minimises a quadratic plus a lasso term.
#
# Once the signs of the solution are known it is a linear system, so the search is for the signs.


def _minimise_quadratic(H: Floats, gradient: Floats, start: Floats, l1: Floats) -> Floats:
    """Return the x that minimises g'd + d'Hd / 2 + l1'|x|, where d = x - start."""
    H = H + np.diag(DIAGONAL_LIFT * H.diagonal())
    penalised = l1 > 0

    def value(x: Floats) -> float:
        quadratic = (x - start) @ (gradient + H @ (x - start) / 2)
        return float(quadratic + l1 @ (abs(x) - abs(start)))

    def outweighs_lasso(slope: Floats) -> Mask:
        return np.abs(slope) > l1 * ENTRY_MARGIN

    x = start
    for _ in range(SPARE_ROUNDS + len(start)):
        slope = gradient + H @ (x - start)
        entering_signs = -np.sign(slope) * outweighs_lasso(slope)
        signs = np.where(x != 0, np.sign(x), entering_signs) * penalised
        free = (signs != 0) | ~penalised
        slope_with_lasso = slope + l1 * signs
        candidate, still_free = _bold_move(H, slope_with_lasso, x, signs, free)
        if value(candidate) >= value(x):
            candidate = _cautious_move(H, slope_with_lasso, x, signs, free)
            if value(candidate) >= value(x):
                break
        else:
            wants_to_move = outweighs_lasso(gradient + H @ (candidate - start))
            if not wants_to_move[~still_free].any():
                return candidate
        x = candidate
    return x


def _bold_move(
    H: Floats, slope: Floats, x: Floats, signs: Floats, free: Mask
) -> tuple[Floats, Mask]:
    """Drop every coefficient that gets the wrong sign, until none does. This may go uphill.

    The result is the new point, and the coefficients that were left free.
    """
    while True:
        target = _minimum_over_free(H, slope, x, free)
        wrong_sign = target * signs < 0
        if not wrong_sign.any():
            return target, free
        free = free & ~wrong_sign


def _cautious_move(H: Floats, slope: Floats, x: Floats, signs: Floats, free: Mask) -> Floats:
    """Go only as far as the first change of sign, which cannot fail to descend."""
    while True:
        target = _minimum_over_free(H, slope, x, free)
        wrong_sign = target * signs < 0
        cannot_start = wrong_sign & (x == 0)
        if not cannot_start.any():
            break
        free = free & ~cannot_start
    if not wrong_sign.any():
        return target
    share_to_zero = np.divide(x, x - target, out=np.full_like(x, np.inf), where=wrong_sign)
    share = share_to_zero.min()
    return np.where(share_to_zero == share, 0.0, x + share * (target - x))


def _minimum_over_free(H: Floats, slope: Floats, x: Floats, free: Mask) -> Floats:
    """Return the minimum with all but the free coefficients at zero, supposing no sign changes."""
    target = np.where(free, x, 0.0)
    slope_at_target = slope + H @ (target - x)
    target[free] -= Cholesky(H[free][:, free]).solve(slope_at_target[free])
    return target
