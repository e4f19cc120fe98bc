"""The training loop: run an optimiser, and say truthfully how the fit ended."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from logitlab.arrays import Floats
from logitlab.errors import UserError, counted
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers import Optimizer, Training, optimizer_for
from logitlab.model.rows import one_blas_thread
from logitlab.model.scaling import NOT_FINITE
from logitlab.model.separation import Separation, find_separation

Watcher = Callable[[Point], bool | None]  # is shown every step, and may return True to stop


class Status(StrEnum):
    CONVERGED = "converged"
    OUT_OF_STEPS = "out of steps"
    DIVERGED = "diverged"
    SEPARATED = "separated"


@dataclass(frozen=True)
class Fit:
    theta: Floats  # (problems, size), on the standardised scale
    status: Status
    message: str
    history: Floats  # the objective at the start and after each step, (1 + steps, problems)
    separation: Separation | None = None
    stopped_early: bool = False  # on purpose, where held-out loss was least

    @property
    def steps(self) -> int:
        return len(self.history) - 1


def train(
    objective: Objective,
    training: Training,
    watch: Watcher | None = None,
    start: Floats | None = None,
) -> Fit:
    optimizer = optimizer_for(training.optimizer, objective.penalty.name)
    if optimizer.lr and not training.lr:
        training = replace(training, lr=optimizer.lr)
    # A small gradient or a small step proves nothing about the distance to the minimum. So an
    # optimiser that cannot tell is measured against the minimum itself.
    best = None if optimizer.knows_the_gap else train(objective, Training())
    start = objective.zero() if start is None else start
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        theta, history, status = _descend(objective, training, optimizer, best, start, watch)
        if status == Status.OUT_OF_STEPS and best and _unstable(history, best, optimizer):
            status = Status.DIVERGED
        separation = best.separation if best else None
        gone_far = status == Status.CONVERGED or _stalled(history)
        if objective.penalty.is_none and not best and gone_far:
            separation = find_separation(objective, theta)
    if separation and status != Status.DIVERGED:
        status = Status.SEPARATED
    if objective.strategy.joint:  # only differences between classes matter, except to a lasso
        by_class, free = theta.reshape(-1, objective.width), objective.l1[0, : objective.width] == 0
        theta = (by_class - by_class.mean(axis=0) * free).reshape(theta.shape)
    return Fit(theta, status, _message(status, history, best, training), history, separation)


def _descend(
    objective: Objective,
    training: Training,
    optimizer: Optimizer,
    best: Fit | None,
    theta: Floats,
    watch: Watcher | None,
) -> tuple[Floats, Floats, Status]:
    history: list[Floats] = []
    status, unpenalised = Status.CONVERGED, objective.penalty.is_none
    # Above this, no problem can be within the tolerance of its minimum.
    near = best.history[-1].sum() + 10 * training.tolerance * len(theta) if best else 0.0
    for point in optimizer.steps(objective, theta, training):
        if not history and not np.isfinite(point.gradient).all():
            raise UserError(NOT_FINITE)
        if not (total := point.value.sum()) < 1e6 and history:
            status = Status.DIVERGED
            break
        theta = point.theta
        history.append(point.value)
        stopped = watch(point) if watch else False
        if best and total <= near and _reached(best, point, training.allowed_gap(objective, point)):
            break
        if unpenalised and _all_rows_right(objective, point):
            break
        if stopped or len(history) > training.epochs or (not best and _stalled(history)):
            status = Status.OUT_OF_STEPS
            break
    return theta, np.array(history), status


def _reached(best: Fit, point: Point, allowed: Floats) -> bool:
    close = point.value - best.history[-1] <= allowed + 1e-15 * np.abs(point.value)
    return best.status != Status.OUT_OF_STEPS and bool(close.all())


def _stalled(history: list[Floats] | Floats) -> bool:
    """Rounding error hides the way down."""
    if len(history) < 100:
        return False
    return bool((history[-50] - history[-1] <= 1e-15 * np.abs(history[-1])).all())


def _all_rows_right(objective: Objective, point: Point) -> bool:
    """Then the data are separated, and more steps would only inflate the coefficients."""
    return bool((point.value * objective.rows.count < 1e-3).all())


def _unstable(history: Floats, best: Fit, optimizer: Optimizer) -> bool:
    """Log-loss has a bounded gradient, so too high a rate seldom overflows: it jumps about."""
    rise = np.diff(history[-max(3, len(history) // 10) :], axis=0).max(axis=0, initial=0.0)
    start, end, size = history[0], history[-1], np.abs(history[-1])
    if not optimizer.noisy:
        return bool(((rise > 1e-9 * size) | (end > start + 1e-9 * size)).any())
    far = end - best.history[-1] > 0.1 * size + 0.02
    return bool((((rise > 0.1 * size) & far) | (end > 1.02 * start)).any())


def _message(status: Status, history: Floats, best: Fit | None, training: Training) -> str:
    steps = counted(len(history) - 1, "step")
    if status == Status.CONVERGED:
        return f"Converged in {steps}."
    if status == Status.SEPARATED:
        return (
            "The data are separated, so no maximum-likelihood estimate exists. "
            "Use penalty=ridge or, for two classes, penalty=firth."
        )
    if status == Status.DIVERGED and training.lr:
        return (
            f"The fit diverged: the learning rate {training.lr:g} is too high. "
            f"Try optimizer.lr={training.lr / 10:g}, or optimizer=auto."
        )
    if status == Status.DIVERGED:
        return "The fit diverged. Try optimizer=auto."
    if not best and _stalled(history):
        return f"Stalled after {steps}: some columns are all but collinear. Use penalty=ridge."
    if not best:
        return f"Out of steps after {steps}. Raise optimizer.epochs."
    gap = (history[-1] - best.history[-1]).max()
    return (
        f"Out of steps after {steps}, with the objective {gap:.2g} above its minimum. "
        "Raise optimizer.epochs, or use optimizer=auto."
    )
