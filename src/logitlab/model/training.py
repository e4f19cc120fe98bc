"""The training loop runs an optimiser, and says truthfully how the fit ended."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from logitlab.arrays import Floats
from logitlab.errors import UserError, counted
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers import Optimizer, Training, optimizer_named
from logitlab.model.scaling import NOT_FINITE
from logitlab.model.separation import Separation, find_separation
from logitlab.model.threads import one_blas_thread

Watcher = Callable[[Point], bool | None]  # A watcher sees every step, and returns True to stop.

EXPLODED = 1e6  # The loss starts near 1, so no sound fit comes close to this value.
LARGEST_MINIMUM = 10  # Even guessing among 20,000 classes has a lower loss than this.
ROUNDING = 1e-15  # Values that differ by this share are equal as far as float64 can tell.
# A fit has stalled when it is long under way and its latest points show no gain.
FEWEST_POINTS_TO_STALL = 100
STALLED_POINTS = 50
# One misclassified row adds at least log(2) to the summed loss, which is far more than this.
PERFECT_SUMMED_LOSS = 1e-3

# A full-batch method with a sound rate never climbs, so a rise by this share is instability.
STEADY_RISE = 1e-9
# A noisy method may climb. It is unstable if it jumps by a large share of the loss while it is
# that far, and a margin more, above the minimum. It is also unstable if it ends above its start.
NOISY_JUMP = 0.1
NOISY_MARGIN = 0.02
NOISY_END_OVER_START = 1.02


class Status(StrEnum):
    """A fit ends in one of these ways, which docs/training.md explains."""

    CONVERGED = "converged"
    OUT_OF_STEPS = "out of steps"
    DIVERGED = "diverged"
    SEPARATED = "separated"


@dataclass(frozen=True)
class Fit:
    """A fit holds the parameters at which training ended, and says how it got there."""

    theta: Floats  # (problems, size), on the standardised scale
    status: Status
    message: str
    history: Floats  # (1 + steps, problems): the objective at the start and after each step
    separation: Separation | None = None
    stopped_early: bool = False  # The fit stopped on purpose, where held-out loss was least.

    @property
    def steps(self) -> int:
        return len(self.history) - 1


def train(
    objective: Objective,
    training: Training,
    watch: Watcher | None = None,
    start: Floats | None = None,
) -> Fit:
    """Minimise the objective, from `start` or else from zero."""
    optimizer = optimizer_named(training.optimizer)
    optimizer.require(
        objective.penalty,
        is_smooth=objective.is_smooth,
        is_sum_over_rows=objective.is_sum_over_rows,
    )
    training = training.with_defaults_of(optimizer)
    # A small gradient or a small step proves nothing about the distance to the minimum. So an
    # optimiser that cannot tell is measured against the minimum itself.
    minimum = None if optimizer.knows_the_gap else train(objective, Training())
    if start is None:
        start = objective.zero()
    separation = None
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        end, history, status = _descend(objective, training, optimizer, minimum, start, watch)
        theta = end.theta
        may_be_separated = objective.penalty.is_none and not end.is_proved_minimum
        if minimum:
            separation = minimum.separation
            if status == Status.OUT_OF_STEPS and _is_unstable(history, minimum, optimizer):
                status = Status.DIVERGED
        elif may_be_separated and (status == Status.CONVERGED or _has_stalled(history)):
            separation = find_separation(objective, theta)
    if separation and status != Status.DIVERGED:
        status = Status.SEPARATED
    theta = objective.centre_classes(theta)
    return Fit(theta, status, _message(status, history, minimum, training), history, separation)


def _descend(
    objective: Objective,
    training: Training,
    optimizer: Optimizer,
    minimum: Fit | None,
    theta: Floats,
    watch: Watcher | None,
) -> tuple[Point, Floats, Status]:
    """Take steps until there is a reason to stop. Return the last point, history and status."""
    assert training.epochs is not None
    history: list[Floats] = []
    status = Status.CONVERGED  # This stands if the optimiser returns by itself.
    for point in optimizer.steps(objective, theta, training):
        is_start = not history
        # A value that is too large to square shows in the summed gradient, as NaN does.
        if is_start and not np.isfinite((point.gradient * objective.total_weight) ** 2).all():
            raise UserError(NOT_FINITE)
        if not is_start and not point.value.sum() < EXPLODED:  # NaN counts as exploded too.
            status = Status.DIVERGED
            break
        end = point
        history.append(point.value)
        watcher_says_stop = watch(point) if watch else False
        if minimum and _has_reached(minimum, objective, training, point):
            break
        if objective.penalty.is_none and _fits_every_row(objective, point):
            break
        is_stuck = not minimum and _has_stalled(history)
        if watcher_says_stop or is_stuck or len(history) > training.epochs:
            status = Status.OUT_OF_STEPS
            break
    return end, np.array(history), status


def _has_reached(minimum: Fit, objective: Objective, training: Training, point: Point) -> bool:
    """Say whether every problem is within the tolerance of a minimum that can be trusted."""
    if minimum.status == Status.OUT_OF_STEPS:
        return False
    gap = point.value - minimum.history[-1]
    if gap.sum() > LARGEST_MINIMUM * training.tolerance * len(gap):  # This saves the exact test.
        return False
    allowed = training.allowed_gap(objective, point) + ROUNDING * np.abs(point.value)
    return bool((gap <= allowed).all())


def _has_stalled(history: list[Floats] | Floats) -> bool:
    """Say whether rounding error hides the way down."""
    if len(history) < FEWEST_POINTS_TO_STALL:
        return False
    gain = history[-STALLED_POINTS] - history[-1]
    return bool((gain <= ROUNDING * np.abs(history[-1])).all())


def _fits_every_row(objective: Objective, point: Point) -> bool:
    """Say whether the fit separates the data, so that more steps would only inflate it."""
    return bool((point.value * objective.rows.count < PERFECT_SUMMED_LOSS).all())


def _is_unstable(history: Floats, minimum: Fit, optimizer: Optimizer) -> bool:
    """Say whether the loss jumps about in the last tenth of the steps, or ends above its start.

    That is how too high a learning rate shows. It seldom overflows, because the gradient of the
    log-loss is bounded.
    """
    latest = history[-max(3, len(history) // 10) :]
    largest_rise = np.diff(latest, axis=0).max(axis=0, initial=0.0)
    start = history[0]
    end = history[-1]
    size = np.abs(end)
    if optimizer.noisy:
        is_far = end - minimum.history[-1] > NOISY_JUMP * size + NOISY_MARGIN
        jumps = is_far & (largest_rise > NOISY_JUMP * size)
        ends_higher = end > NOISY_END_OVER_START * start
    else:
        jumps = largest_rise > STEADY_RISE * size
        ends_higher = end > start + STEADY_RISE * size
    return bool((jumps | ends_higher).any())


def _message(status: Status, history: Floats, minimum: Fit | None, training: Training) -> str:
    """Tell the user how the fit ended and, if it went wrong, what to change."""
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
    if minimum:
        gap = (history[-1] - minimum.history[-1]).max()
        return (
            f"Out of steps after {steps}, with the objective {gap:.2g} above its minimum. "
            "Raise optimizer.epochs, or use optimizer=auto."
        )
    if _has_stalled(history):
        return f"Stalled after {steps}: some columns are all but collinear. Use penalty=ridge."
    return f"Out of steps after {steps}. Raise optimizer.epochs."
