"""Proximal Newton, for the lasso and the elastic net.

Each step minimises the loss's local quadratic plus the exact lasso term, over a working set: the
columns in use, and those that press hardest to enter.
"""

from collections.abc import Iterator

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.model.linalg import Cholesky
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.base import Training
from logitlab.model.optimizers.guided import guided_lbfgs
from logitlab.model.optimizers.line_search import backtrack, last_step

MOST_PARAMETERS = 700  # beyond this, L-BFGS's many cheap steps win


def proximal_newton(
    objective: Objective, sample: Objective, point: Point, training: Training
) -> Iterator[Point]:
    """The points after `point`, to convergence."""
    columns, H, gaps = np.empty(0, int), None, [np.inf, np.inf]
    while True:
        needed, complete = _working_set(objective, point)
        slow = gaps[-1] > 0.1 * gaps[-2]
        if H is None or slow or gaps[-1] > 0.1 or not np.isin(needed, columns).all():
            if len(objective.positions(needed)) > MOST_PARAMETERS:
                yield from guided_lbfgs(objective, sample, point, training)
                return
            if slow and not 0.2 * objective.size / sample.rows.count < gaps[-1] < gaps[-2] / 2:
                sample = objective  # the sample's Hessian is what holds the fit back
            columns = np.union1d(needed, _next_in_line(objective, point, len(needed) // 2))
            H = sample.hessian(point.theta, columns)
        step, own = np.zeros_like(point.theta), objective.positions(columns)
        for k, matrix in enumerate(H):
            x, gradient, l1 = point.theta[k, own], point.gradient[k, own], objective.l1[k, own]
            step[k, own] = _lasso_quadratic(matrix, gradient, x, l1) - x
        change = np.abs(point.theta + step) - np.abs(point.theta)
        slope = np.vecdot(point.gradient, step) + np.vecdot(objective.l1, change)
        if complete and (-slope <= training.allowed_gap(objective, point)).all():
            yield last_step(point, step, -slope / 2)
            return
        if sample is not objective and (-slope > 10 * point.value).any():
            sample, H = objective, None  # the sample lacks a rare level, and sees no curvature
            continue
        gaps.append(float(np.max(-slope / point.value)))
        point = backtrack(objective, point, step, slope)
        yield point


def _working_set(objective: Objective, point: Point) -> tuple[Ints, bool]:
    """Columns, and whether every one that wants to move is among them."""
    used = (point.theta != 0).reshape(-1, objective.width)[:, 1:].max(axis=0)
    pressure = np.abs(objective.steepest(point)).reshape(-1, objective.width)[:, 1:].max(axis=0)
    waiting = np.flatnonzero(~used & (pressure > 0))
    room = max(100 * objective.width // objective.size, used.sum(), 10)
    used[waiting[np.argsort(-pressure[waiting])[:room]]] = True
    return np.flatnonzero(used), len(waiting) <= room


def _next_in_line(objective: Objective, point: Point, count: int) -> Ints:
    """Unused columns that may soon enter. With them in it, a Hessian lasts several steps."""
    pull = np.abs(point.gradient * (point.theta == 0)).reshape(-1, objective.width)[:, 1:]
    return np.argsort(-pull.max(axis=0))[:count]


def _lasso_quadratic(H: Floats, gradient: Floats, start: Floats, l1: Floats) -> Floats:
    """The x that minimises g'd + d'Hd / 2 + l1'|x|, where d = x - start.

    Once the signs are known this is a linear system, so the search is for the signs.
    """
    H = H + np.diag(1e-12 * H.diagonal())

    def value(x: Floats) -> float:
        return float((x - start) @ (gradient + H @ (x - start) / 2) + l1 @ (abs(x) - abs(start)))

    x = start
    for _ in range(50 + len(start)):
        slope = gradient + H @ (x - start)
        signs = np.where(x != 0, np.sign(x), -np.sign(slope) * (np.abs(slope) > l1 * (1 + 1e-10)))
        # The bold move: drop every coefficient that gets the wrong sign, until none does.
        new, free = x, (signs != 0) | (l1 == 0)
        while True:
            new = _on_face(H, slope + l1 * signs, x, free)
            if not (wrong := (new * signs < 0) & (l1 > 0)).any():
                break
            free &= ~wrong
        if value(new) >= value(x):
            new = _cautious_move(H, slope + l1 * signs, x, signs * (l1 > 0), l1 == 0)
            if value(new) >= value(x):
                break
        elif not (np.abs(gradient + H @ (new - start)) > l1 * (1 + 1e-10))[~free].any():
            return new
        x = new
    return x


def _on_face(H: Floats, slope: Floats, x: Floats, free: np.ndarray) -> Floats:
    """The minimum with all but the free coefficients at zero, if no sign changed."""
    new = np.where(free, x, 0.0)
    new[free] -= Cholesky(H[free][:, free]).solve((slope + H @ (new - x))[free])
    return new


def _cautious_move(
    H: Floats, slope: Floats, x: Floats, signs: Floats, unpenalised: np.ndarray
) -> Floats:
    """Go only as far as the first change of sign, which cannot fail to descend."""
    free = (signs != 0) | unpenalised
    while (blocked := (x == 0) & ((new := _on_face(H, slope, x, free)) * signs < 0)).any():
        free &= ~blocked
    crossing = new * signs < 0
    if not crossing.any():
        return new
    reach = np.divide(x, x - new, out=np.full_like(x, np.inf), where=crossing)
    return np.where(reach == reach.min(), 0.0, x + reach.min() * (new - x))
