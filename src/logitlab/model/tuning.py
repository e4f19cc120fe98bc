"""Two choices are made on held-out rows: the penalty's strength, and the step at which to stop."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.folds import FoldWeights
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers import Training
from logitlab.model.paths.fold import Fold
from logitlab.model.paths.lasso import LassoPath, lasso_at_first_entry
from logitlab.model.paths.ridge import RidgePath
from logitlab.model.paths.row_space import in_row_space
from logitlab.model.paths.search import best_strength, walk_both_ways, walk_from_strongest
from logitlab.model.scaling import Moments
from logitlab.model.threads import one_blas_thread
from logitlab.model.training import Fit, Status, Watcher, train

TUNING_FOLDS = 5
# A fold with less work (its cells times its logits) spends its time in Python, where threads queue.
LEAST_WORK_FOR_THREADS = 3e6

# A ridge of this many times the largest variance leaves the coefficients close to zero.
STRONGEST_RIDGE = 30.0
# A ridge that is worth this share of one row no longer changes the predictions.
WEAKEST_RIDGE = 1e-3
RIDGE_STEP = 10**0.5
# A lasso's path spans four powers of ten, as glmnet's does. It bends, so its steps are shorter.
WEAKEST_LASSO_SHARE = 1e-4
LASSO_STEP = 10**0.25


def choose_strength(
    objective: Objective,
    folds: Iterable[FoldWeights],
    tick: Callable[[], object] = lambda: None,
    sample_fraction: float = 1.0,
) -> float:
    """Return the strength of the objective's penalty that has the least held-out log-loss.

    If the penalty is a ridge with a strength above zero, the search begins near that strength.
    `tick` is called as fits are made. If the objective's rows are a sample, `sample_fraction` is
    their share of all rows, and the strength is converted to suit all rows.
    """
    # With n rows, the best ridge falls as 1 / n, and the best lasso as the square root of that.
    with one_blas_thread():
        if replace(objective.penalty, strength=1.0).l1:
            return _best_lasso(objective, folds, tick) * sample_fraction**0.5
        expected = objective.penalty.strength / sample_fraction
        return _best_ridge(objective, folds, tick, expected) * sample_fraction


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


def _best_lasso(
    objective: Objective, folds: Iterable[FoldWeights], tick: Callable[[], object]
) -> float:
    strengths = list(_strengths_to_try(objective, _variances(objective)))
    paths = [LassoPath(Fold(objective, *weights), strengths) for weights in folds]
    losses = walk_from_strongest(partial(_summed_loss, paths, tick), len(strengths))
    return best_strength(strengths, losses)


def _best_ridge(
    objective: Objective, folds: Iterable[FoldWeights], tick: Callable[[], object], expected: float
) -> float:
    variances = _variances(objective)
    strengths = list(_strengths_to_try(objective, variances))
    # As a prior, this ridge expects logits with a spread of about one.
    usual = (variances.sum() or 1.0) / objective.rows.class_weights.sum()
    nearest = int(np.abs(np.log(np.divide(strengths, expected or usual))).argmin())
    first = max(nearest - 1, 0)  # The stronger neighbour is needed too, and is easier to fit.
    rotated = in_row_space(objective)
    paths = [RidgePath(Fold(rotated, *weights), strengths) for weights in folds]
    losses = walk_both_ways(partial(_summed_loss, paths, tick), len(strengths), first)
    return best_strength(strengths, losses)


def _summed_loss(
    paths: Sequence[RidgePath | LassoPath], tick: Callable[[], object], position: int
) -> float:
    """Fit every fold at one strength. The losses are added in order, so their digits repeat."""
    objective = paths[0].fold.objective
    is_large = objective.rows.cells * objective.strategy.logits_a_row >= LEAST_WORK_FOR_THREADS
    total = 0.0
    # Each fold has a thread. Five folds on two threads would leave a core idle for the last one.
    with ThreadPoolExecutor(len(paths)) as pool:
        map_folds = pool.map if is_large else map
        for loss in map_folds(lambda path: path.held_out_loss(position), paths):
            total += loss
            tick()
    return total


def _variances(objective: Objective) -> Floats:
    """Give the variance of each column, on the scale that the penalty sees."""
    return Moments.of(objective.rows).variance / objective.scaling.scale**2


def _strengths_to_try(objective: Objective, variances: Floats) -> Iterator[float]:
    """Yield strengths from one that leaves almost no model to one that hardly shrinks it."""
    largest_variance = variances.max() or 1.0
    weakest = WEAKEST_RIDGE * min(largest_variance, 1.0) / objective.rows.class_weights.sum()
    lasso_share = replace(objective.penalty, strength=1.0).l1
    if lasso_share:
        strength = max(lasso_at_first_entry(objective) / lasso_share, weakest)
        weakest = WEAKEST_LASSO_SHARE * strength
        step = LASSO_STEP
    else:
        strength = STRONGEST_RIDGE * largest_variance
        step = RIDGE_STEP
    while strength >= weakest:
        yield strength
        strength /= step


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
