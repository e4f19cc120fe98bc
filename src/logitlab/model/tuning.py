"""Two choices are made on held-out rows: the penalty's strength, and the step at which to stop."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.model.fast.paths import Fold, LassoPath, RidgePath, in_row_space, lasso_at_first_entry
from logitlab.model.fast.threads import CORES, one_blas_thread
from logitlab.model.objective import LogLoss, Point
from logitlab.model.optimizers import Training
from logitlab.model.scaling import Moments
from logitlab.model.training import Fit, Status, Watcher, train

# The weight of each row in the fit, and its weight in the held-out part. Each is (rows,).
FoldWeights = tuple[Floats, Floats]
LossAt = Callable[[int], float]  # gives the held-out loss at a position in the grid
Losses = dict[int, float]  # by position, for neighbouring positions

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

# A walk ends when the held-out loss is this many times its lowest value.
SLIGHT_RISE = 1.002
CLEAR_RISE = 1.03
# With many rows, a smooth curve's rise is sure long before that: when it is this much summed
# log-loss, and also more than the rough fits' tolerance could explain.
SURE_LOSS = 10.0
LEAST_RISE = 1.0003


def choose_strength(
    objective: LogLoss,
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
    objective: LogLoss,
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


def share_among_folds(counts: Floats, folds: int) -> Floats:
    """Share each row's count among the folds. The result is the fractions, (folds, rows).

    The observations are taken in row order and go to the folds in turn. So a row with a count of
    one lies wholly in one fold, and the folds' sizes differ by one observation at most.
    """
    ends = counts.cumsum()
    starts = ends - counts
    offsets = np.arange(folds)[:, None]
    # NumPy's // takes ten times as long on floats.
    observations = np.floor((ends + offsets) / folds) - np.floor((starts + offsets) / folds)
    return observations / counts


def stratified_folds(y: Ints, weight: Floats | None, folds: int, seed: int) -> list[FoldWeights]:
    """Make random folds that each hold the same share of every class."""
    if weight is None:
        weight = np.ones(len(y))
    shuffled = np.random.default_rng(seed).permutation(len(y))
    by_class = np.lexsort((shuffled, y))
    counts = np.maximum(np.floor(weight[by_class]), 1.0)
    shares = share_among_folds(counts, folds)[:, np.argsort(by_class)]
    return [(np.maximum(weight - held_out, 0.0), held_out) for held_out in shares * weight]


def _best_lasso(
    objective: LogLoss, folds: Iterable[FoldWeights], tick: Callable[[], object]
) -> float:
    strengths = list(_strengths_to_try(objective, _variances(objective)))
    paths = [LassoPath(Fold(objective, *weights), strengths) for weights in folds]
    losses = _walk_from_strongest(partial(_summed_loss, paths, tick), len(strengths))
    return _best_strength(strengths, losses)


def _best_ridge(
    objective: LogLoss, folds: Iterable[FoldWeights], tick: Callable[[], object], expected: float
) -> float:
    variances = _variances(objective)
    strengths = list(_strengths_to_try(objective, variances))
    # As a prior, this ridge expects logits with a spread of about one.
    usual = (variances.sum() or 1.0) / objective.rows.class_weights.sum()
    nearest = int(np.abs(np.log(np.divide(strengths, expected or usual))).argmin())
    first = max(nearest - 1, 0)  # The stronger neighbour is needed too, and is easier to fit.
    rotated = in_row_space(objective)
    paths = [RidgePath(Fold(rotated, *weights), strengths) for weights in folds]
    losses = _walk_both_ways(partial(_summed_loss, paths, tick), len(strengths), first)
    return _best_strength(strengths, losses)


def _summed_loss(
    paths: Sequence[RidgePath | LassoPath], tick: Callable[[], object], position: int
) -> float:
    """Fit every fold at one strength. The losses are added in order, so their digits repeat."""
    objective = paths[0].fold.objective
    is_large = objective.rows.cells * objective.strategy.logits >= LEAST_WORK_FOR_THREADS
    total = 0.0
    # With a spare thread, no core is idle for the last fold. More would crowd the cache.
    with ThreadPoolExecutor(CORES + 1) as pool:
        map_folds = pool.map if is_large else map
        for loss in map_folds(lambda path: path.held_out_loss(position), paths):
            total += loss
            tick()
    return total


def _variances(objective: LogLoss) -> Floats:
    """Give the variance of each column, on the scale that the penalty sees."""
    return Moments.of(objective.rows).variance / objective.scaling.scale**2


def _strengths_to_try(objective: LogLoss, variances: Floats) -> Iterator[float]:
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


def _walk_from_strongest(loss_at: LossAt, positions: int) -> Losses:
    """Walk a rough curve, such as a lasso's, where a slight rise must be seen twice in a row."""
    losses: list[float] = []
    for position in range(positions):
        losses.append(loss_at(position))
        lowest = min(losses)
        if min(losses[-2:]) > SLIGHT_RISE * lowest or losses[-1] > CLEAR_RISE * lowest:
            break
    return dict(enumerate(losses))


def _walk_both_ways(loss_at: LossAt, positions: int, first: int) -> Losses:
    """Walk a smooth curve, such as a ridge's, until it has risen on each side of its minimum.

    `first` decides only how long the walk is. The grid and the losses do not depend on it.
    """
    losses = {first: loss_at(first)}

    def has_risen_at(position: int) -> bool:
        lowest = min(losses.values())
        limit = np.clip(lowest + SURE_LOSS, LEAST_RISE * lowest, SLIGHT_RISE * lowest)
        return bool(losses[position] > limit)

    weakest = first
    while weakest < positions - 1 and not has_risen_at(weakest):
        weakest += 1
        losses[weakest] = loss_at(weakest)
    strongest = first
    while strongest > 0 and not has_risen_at(strongest):
        strongest -= 1
        losses[strongest] = loss_at(strongest)
    return losses


def _best_strength(strengths: list[float], losses: Losses) -> float:
    """Return the lowest point of the parabola through the best loss and its two neighbours.

    The result has two digits, since cross-validation cannot tell finer differences.
    """
    best = min(sorted(losses), key=losses.__getitem__)
    log_strength = np.log(strengths[best])
    if best - 1 in losses and best + 1 in losses:
        before, here, after = losses[best - 1], losses[best], losses[best + 1]
        spacing = np.log(strengths[best + 1] / strengths[best])
        log_strength += spacing * (before - after) / (2 * (before - 2 * here + after))
    return float(f"{np.exp(log_strength):.2g}")


def _train_stopping_early(
    objective: LogLoss, training: Training, fold: Fold, patience: int, watch: Watcher | None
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
