"""Two choices are made on held-out rows: the penalty's strength, and the step at which to stop."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.folds import FoldWeights
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments
from logitlab.model.threads import one_blas_thread
from logitlab.model.training import Fit, Status, Watcher, train

TUNING_FOLDS = 5
ROUGH_TRAINING = Training(tolerance=1e-4, epochs=300)  # This is close enough to rank strengths.

# The walk along the strengths ends when the held-out loss is this many times its lowest value.
SLIGHT_RISE = 1.002  # A slight rise may be chance, so it must be seen twice in a row.
CLEAR_RISE = 1.03

# A ridge of this many times the largest variance leaves the coefficients close to zero.
STRONGEST_RIDGE = 30.0
# A ridge that is worth this share of one row no longer changes the predictions.
WEAKEST_RIDGE = 1e-3
RIDGE_STEP = 10**0.5
# A lasso's path spans four powers of ten, as glmnet's does. It bends, so its steps are shorter.
WEAKEST_LASSO_SHARE = 1e-4
LASSO_STEP = 10**0.25
OVERWHELMING_LASSO = 1e12  # This strength holds every penalised coefficient at zero.


class Fold:
    """A fold has the objective without the held-out rows, and measures the log-loss on them."""

    def __init__(self, objective: Objective, fitted: Floats, held_out: Floats) -> None:
        rows = objective.rows
        assert isinstance(rows, Rows)
        self.objective = objective.on(rows.reweighted(fitted))
        self.held_out_rows = rows.reweighted(held_out).take(np.flatnonzero(held_out))

    def loss(self, theta: Floats) -> float:
        beta = self.objective.scaling.to_units(theta)
        return self.held_out_rows.summed_log_loss(beta[None])[0]


def choose_strength(
    objective: Objective,
    folds: Iterable[FoldWeights],
    tick: Callable[[], object] = lambda: None,
    sample_fraction: float = 1.0,
) -> float:
    """Return the strength of the objective's penalty that has the least held-out log-loss.

    `tick` is called after each fit. If the objective's rows are a sample, `sample_fraction` is
    their share of all rows, and the strength is converted to suit all rows.
    """
    with one_blas_thread():
        fitted_folds = [Fold(objective, fitted, held_out) for fitted, held_out in folds]
        strength = _cross_validated_strength(objective, fitted_folds, tick)
    # With n rows, the best ridge falls as 1 / n, and the best lasso as the square root of that.
    if replace(objective.penalty, strength=1.0).l1:
        return strength * sample_fraction**0.5
    return strength * sample_fraction


def train_with_patience(
    objective: Objective,
    training: Training,
    patience: int | None,
    make_holdout: Callable[[], FoldWeights],
    watch: Watcher | None = None,
) -> Fit:
    """Train to the end or, with a `patience`, stop early. Only then is `make_holdout` called."""
    if not patience:
        return train(objective, training, watch)
    fold = Fold(objective, *make_holdout())
    return _train_stopping_early(objective, training, fold, patience, watch)


def _cross_validated_strength(
    objective: Objective, folds: list[Fold], tick: Callable[[], object] = lambda: None
) -> float:
    """Walk from strong to weak, each fit starting from the last, until the loss clearly rises."""
    thetas = [objective.zero() for _ in folds]
    earlier_thetas = list(thetas)
    strengths = []
    losses = []
    for strength in _strengths_to_try(objective):
        penalty = replace(objective.penalty, strength=strength)
        loss = 0.0
        for k, fold in enumerate(folds):
            start = thetas[k]
            if not penalty.l1:
                # A ridge path is smooth, so its last move is a good guess at its next.
                start = 2 * thetas[k] - earlier_thetas[k]
            fit = train(objective.on(fold.objective.rows, penalty), ROUGH_TRAINING, start=start)
            earlier_thetas[k] = thetas[k]
            thetas[k] = fit.theta
            loss += fold.loss(fit.theta)
            tick()
        strengths.append(strength)
        losses.append(loss)
        lowest = min(losses)
        if min(losses[-2:]) > SLIGHT_RISE * lowest or loss > CLEAR_RISE * lowest:
            break
    return _best_strength(np.log(strengths), np.array(losses))


def _strengths_to_try(objective: Objective) -> Iterator[float]:
    """Yield strengths from one that leaves almost no model to one that hardly shrinks it."""
    variances = Moments.of(objective.rows).variance / objective.scaling.scale**2
    largest_variance = variances.max() or 1.0
    weakest = WEAKEST_RIDGE * min(largest_variance, 1.0) / objective.rows.class_weights.sum()
    lasso_share = replace(objective.penalty, strength=1.0).l1
    if lasso_share:
        strength = max(_lasso_at_first_entry(objective) / lasso_share, weakest)
        weakest = WEAKEST_LASSO_SHARE * strength
        step = LASSO_STEP
    else:
        strength = STRONGEST_RIDGE * largest_variance
        step = RIDGE_STEP
    while strength >= weakest:
        yield strength
        strength /= step


def _lasso_at_first_entry(objective: Objective) -> float:
    """Return the lasso strength below which the first coefficient leaves zero."""
    intercepts_only = objective.on(objective.rows, Penalty("lasso", OVERWHELMING_LASSO))
    theta = train(intercepts_only, ROUGH_TRAINING).theta
    pull = np.abs(intercepts_only.at(theta).gradient) * OVERWHELMING_LASSO
    penalised = intercepts_only.l1 > 0
    return (pull[penalised] / intercepts_only.l1[penalised]).max()


def _best_strength(log_strengths: Floats, losses: Floats) -> float:
    """Return the lowest point of the parabola through the best loss and its two neighbours.

    The result has two digits, since cross-validation cannot tell finer differences.
    """
    best = int(losses.argmin())
    log_strength = log_strengths[best]
    if 0 < best < len(losses) - 1:
        before, here, after = losses[best - 1 : best + 2]
        spacing = log_strengths[best + 1] - log_strengths[best]
        log_strength += spacing * (before - after) / (2 * (before - 2 * here + after))
    return float(f"{np.exp(log_strength):.2g}")


def _train_stopping_early(
    objective: Objective, training: Training, fold: Fold, patience: int, watch: Watcher | None
) -> Fit:
    """Find the step with the least held-out loss, then take that many steps on all rows."""
    best_step = _step_to_stop_at(fold, training, patience)
    if best_step is None:
        return train(objective, training, watch)
    steps = count()

    def is_at_best_step(point: Point) -> bool:
        if watch:
            watch(point)
        return next(steps) >= best_step

    fit = train(objective, training, is_at_best_step)
    if fit.status != Status.OUT_OF_STEPS:
        return fit
    message = f"Stopped early at step {fit.steps}, where held-out loss is least."
    return replace(fit, message=message, stopped_early=True)


def _step_to_stop_at(fold: Fold, training: Training, patience: int) -> int | None:
    """Return the step with the least held-out loss, or None if the patience never ran out."""
    losses: list[float] = []

    def steps_since_best() -> int:
        return len(losses) - 1 - int(np.argmin(losses))

    def is_out_of_patience(point: Point) -> bool:
        losses.append(fold.loss(point.theta))
        return steps_since_best() >= patience

    train(fold.objective, training, is_out_of_patience)
    if steps_since_best() < patience:
        return None
    return max(int(np.argmin(losses)), 1)  # Step 0 is the start, which is no model.
