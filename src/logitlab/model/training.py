"""The training loop runs an optimiser on each model, and says truthfully how the fit ended."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.errors import UserError, counted
from logitlab.model.fast.firth import SmallFirth, suits_small_firth
from logitlab.model.fast.kernels import SideBySide
from logitlab.model.fast.threads import one_blas_thread
from logitlab.model.firth import Firth
from logitlab.model.objective import LogLoss, Point
from logitlab.model.optimizers import Optimizer, Training, optimizer_named
from logitlab.model.optimizers.auto import suits_newton
from logitlab.model.ordinal import ProportionalOdds
from logitlab.model.penalties import Penalty
from logitlab.model.rows import AnyRows
from logitlab.model.scaling import NOT_FINITE, Scaling
from logitlab.model.separation import Separation, find_separation
from logitlab.model.strategies import LEFT_OUT, Ordinal

Watcher = Callable[[Point], bool | None]  # A watcher sees every step, and returns True to stop.

# From this many models on, gradient steps are quicker for all models at once than in a loop.
MANY_MODELS = 4

EXPLODED = 1e6  # The loss starts near 1, so no sound fit comes close to this value.
ROUNDING = 1e-15  # Values that differ by this share are equal as far as float64 can tell.
# A step that gains more than this many times the tolerance shows that the minimum is not near.
FAR_FROM_THE_MINIMUM = 1e4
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
    """A fit ends in one of these ways, from the best to the worst."""

    CONVERGED = "converged"
    OUT_OF_STEPS = "out of steps"
    SEPARATED = "separated"
    DIVERGED = "diverged"


@dataclass(frozen=True)
class Fit:
    """A fit holds the parameters at which training ended, and says how it got there."""

    theta: Floats
    status: Status
    message: str
    history: Floats  # the objective at the start and after each step, summed over the models
    separation: Separation | None = None
    stopped_early: bool = False  # The fit stopped on purpose, where held-out loss was least.

    @property
    def steps(self) -> int:
        return len(self.history) - 1


def objective_for(rows: AnyRows, penalty: Penalty, scaling: Scaling) -> LogLoss:
    """Make the objective that this strategy and this penalty need."""
    if isinstance(rows.strategy, Ordinal):
        if penalty.reduces_bias:
            raise UserError("penalty=firth does not apply to strategy=ordinal. Use penalty=ridge.")
        return ProportionalOdds(rows, penalty, scaling)
    if penalty.reduces_bias:
        return (SmallFirth if suits_small_firth(rows) else Firth)(rows, penalty, scaling)
    return (LogLoss if rows.strategy.models == 1 else SideBySide)(rows, penalty, scaling)


def train(
    objective: LogLoss,
    training: Training,
    watch: Watcher | None = None,
    start: Floats | None = None,
) -> Fit:
    """Minimise the objective, from `start` or else from zero."""
    optimizer = optimizer_named(training.optimizer)
    optimizer.require(objective.penalty)
    training = training.with_defaults_of(optimizer)
    if start is None:
        start = objective.zero()
    models = objective.strategy.models
    # Models can step side by side if they share their mini-batches or their learning rate.
    is_side_by_side = optimizer.needs_sum_over_rows or (optimizer.lr and models >= MANY_MODELS)
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        if models == 1 or is_side_by_side:
            return _descend(objective, training, optimizer, start, watch)
        return _train_each_model(objective, training, optimizer, start, watch)


def _descend(
    objective: LogLoss,
    training: Training,
    optimizer: Optimizer,
    start: Floats,
    watch: Watcher | None,
) -> Fit:
    """Take steps until there is a reason to stop."""
    assert training.epochs is not None
    # A small gradient or a small step proves nothing about the distance to the minimum. So an
    # optimiser that cannot tell is measured against the minimum, once it has all but stopped.
    minimum = cache(lambda: train(objective, Training()))
    history: list[float] = []
    status = Status.CONVERGED  # This stands if the optimiser returns by itself.
    for point in optimizer.steps(objective, start, training):
        # A value that is too large to square shows in the summed gradient, as NaN does.
        if not history and not np.isfinite((point.gradient * objective.n) ** 2).all():
            raise UserError(NOT_FINITE)
        if history and not point.value < EXPLODED:  # NaN counts as exploded too.
            status = Status.DIVERGED
            break
        end = point
        history.append(point.value)
        watcher_says_stop = watch(point) if watch else False
        is_stuck = optimizer.knows_the_gap and _has_stalled(history)
        is_over = watcher_says_stop or is_stuck or len(history) > training.epochs
        is_measured = not optimizer.knows_the_gap and (is_over or has_slowed(history, training))
        if is_measured and _has_reached(minimum(), objective, training, point):
            break
        if objective.penalty.is_none and point.value * objective.rows.count < PERFECT_SUMMED_LOSS:
            break  # The fit separates the data, so more steps would only inflate it.
        if is_over:
            status = Status.OUT_OF_STEPS
            break

    separation = None
    gap = None
    may_be_separated = objective.penalty.is_none and not end.is_proved_minimum
    if not optimizer.knows_the_gap:
        separation = minimum().separation
        gap = history[-1] - minimum().history[-1]
        if status == Status.OUT_OF_STEPS and _is_unstable(history, gap, objective, optimizer):
            status = Status.DIVERGED
    elif may_be_separated and (status == Status.CONVERGED or _has_stalled(history)):
        if isinstance(objective, ProportionalOdds):
            separation = objective.separation(end.theta)
        else:
            separation = find_separation(objective, end.theta)
    if separation and status != Status.DIVERGED:
        status = Status.SEPARATED
    message = ending_message(status, history, gap, training)
    return Fit(objective.centre_classes(end.theta), status, message, np.array(history), separation)


def _train_each_model(
    objective: LogLoss,
    training: Training,
    optimizer: Optimizer,
    start: Floats,
    watch: Watcher | None,
) -> Fit:
    """Train a binary model for each class or pair of classes, and join them.

    A watcher needs all models at once, so it is shown their steps after the last has finished.
    """
    fits: list[Fit] = []
    paths: list[list[Point]] = []
    starts = np.split(start, objective.strategy.models)
    for outcomes, own_start in zip(objective.strategy.outcomes(), starts, strict=True):
        rows = objective.rows.relabelled(outcomes)
        # A pair has fewer rows and so a larger strength: all share scikit-learn's C.
        strength = objective.penalty.strength * objective.n / (rows.class_weights.sum() or 1.0)
        binary = LogLoss(rows, replace(objective.penalty, strength=strength), objective.scaling)
        # Under a ridge there is only one minimum, so a costly fit may start from the others.
        is_costly = optimizer.name == "auto" and not suits_newton(binary)
        if is_costly and binary.penalty.l2 and not own_start.any():
            own_start = _start_of_pair(outcomes, fits, own_start)
        paths.append([])
        record = paths[-1].append if watch else None
        fits.append(_descend(binary, training, optimizer, own_start, record))
        objective.rows.passes += rows.passes

    # A model that has finished keeps its last value while the others go on.
    steps = max(fit.steps for fit in fits)
    history = np.sum([np.pad(fit.history, (0, steps - fit.steps), "edge") for fit in fits], axis=0)
    worst = max(fits, key=lambda fit: (list(Status).index(fit.status), fit.steps))
    joined = replace(worst, theta=np.concatenate([fit.theta for fit in fits]), history=history)
    for step in range(steps + 1 if watch else 0):
        points = [path[min(step, len(path) - 1)] for path in paths]
        theta = np.concatenate([point.theta for point in points])
        gradient = np.concatenate([point.gradient for point in points])
        if watch and watch(Point(theta, history[step], gradient)) and step < steps:
            status = Status.SEPARATED if worst.separation else Status.OUT_OF_STEPS
            return replace(joined, theta=theta, status=status, history=history[: step + 1])
    return joined


def _start_of_pair(outcomes: Ints, fits: list[Fit], otherwise: Floats) -> Floats:
    """The log-odds of c against b are about those of c against class 0, less those of b."""
    if outcomes[0] != LEFT_OUT:  # This is one-vs-rest, or one of the first pairs, with class 0.
        return otherwise
    of_b, of_c = (fits[k - 1] for k in np.flatnonzero(outcomes != LEFT_OUT))
    return of_c.theta - of_b.theta if of_b.status == of_c.status == Status.CONVERGED else otherwise


def has_slowed(history: list[float], training: Training) -> bool:
    gain = abs(history[-2] - history[-1]) if len(history) > 1 else np.inf
    return gain <= FAR_FROM_THE_MINIMUM * training.tolerance * abs(history[-1])


def _has_reached(minimum: Fit, objective: LogLoss, training: Training, point: Point) -> bool:
    """Say whether the point is within the tolerance of a minimum that can be trusted."""
    allowed = training.allowed_gap(objective, point) + ROUNDING * abs(point.value)
    return minimum.status != Status.OUT_OF_STEPS and point.value - minimum.history[-1] <= allowed


def _has_stalled(history: list[float]) -> bool:
    """Say whether rounding error hides the way down."""
    if len(history) < FEWEST_POINTS_TO_STALL:
        return False
    return history[-STALLED_POINTS] - history[-1] <= ROUNDING * abs(history[-1])


def _is_unstable(
    history: list[float], gap: float, objective: LogLoss, optimizer: Optimizer
) -> bool:
    """Say whether the loss jumps about in the last tenth of the steps, or ends above its start.

    That is how too high a learning rate shows. It seldom overflows, because the gradient of the
    log-loss is bounded.
    """
    largest_rise = np.diff(history[-max(3, len(history) // 10) :]).max(initial=0.0)
    start, end = history[0], history[-1]
    size = abs(end)
    if optimizer.noisy:
        is_far = gap > NOISY_JUMP * size + NOISY_MARGIN * objective.strategy.models
        return (is_far and largest_rise > NOISY_JUMP * size) or end > NOISY_END_OVER_START * start
    return largest_rise > STEADY_RISE * size or end > start + STEADY_RISE * size


def ending_message(
    status: Status, history: list[float], gap: float | None, training: Training
) -> str:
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
    if gap is not None:
        return (
            f"Out of steps after {steps}, with the objective {gap:.2g} above its minimum. "
            "Raise optimizer.epochs, or use optimizer=auto."
        )
    if _has_stalled(history):
        return f"Stalled after {steps}: some columns are all but collinear. Use penalty=ridge."
    return f"Out of steps after {steps}. Raise optimizer.epochs."
