"""Choices made on held-out rows: the penalty's strength, and the step at which to stop.

Held-out rows are given as weights: how much of each row's weight is kept from the fit.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments
from logitlab.model.training import Fit, Status, Watcher, train

ROUGHLY = Training(tolerance=1e-4, epochs=300)  # close enough to rank strengths


class Fold:
    """The objective without the held-out rows, and the log-loss on them."""

    def __init__(self, objective: Objective, fitted: Floats, held_out: Floats) -> None:
        rows = objective.rows
        assert isinstance(rows, Rows)
        self.objective = objective.on(rows.reweighted(fitted))
        self.test = rows.reweighted(held_out).take(np.flatnonzero(held_out))

    def loss(self, theta: Floats) -> float:
        return self.test.summed_log_loss(self.objective.scaling.to_units(theta)[None])[0]


def cross_validated_strength(
    objective: Objective, folds: list[Fold], tick: Callable[[], object] = lambda: None
) -> float:
    """Walk from strong to weak, each fit starting from the last, until the loss clearly rises."""
    thetas = earlier = [objective.zero() for _ in folds]
    strengths, losses = [], []
    for strength in _path(objective):
        penalty = replace(objective.penalty, strength=strength)
        # A ridge path is smooth, so its last move is a good guess at its next.
        starts = thetas if penalty.l1 else [2 * a - b for a, b in zip(thetas, earlier, strict=True)]
        earlier, thetas = thetas, []
        for fold, start in zip(folds, starts, strict=True):
            own = objective.on(fold.objective.rows, penalty)
            thetas.append(train(own, ROUGHLY, start=start).theta)
            tick()
        strengths.append(strength)
        losses.append(sum(fold.loss(theta) for fold, theta in zip(folds, thetas, strict=True)))
        if min(losses[-2:]) > 1.002 * min(losses) or losses[-1] > 1.03 * min(losses):
            break
    return _lowest_point(np.log(strengths), np.array(losses))


def _path(objective: Objective) -> Iterator[float]:
    variance = (Moments.of(objective.rows).variance / objective.scaling.scale**2).max() or 1.0
    weakest = 1e-3 * min(variance, 1.0) / objective.rows.class_weights.sum()
    l1 = replace(objective.penalty, strength=1.0).l1
    strength, factor = 30.0 * variance, 10**0.5
    if l1:  # start where the first coefficient leaves zero
        flat = objective.on(objective.rows, Penalty("lasso", 1e12))
        pull = np.abs(flat.at(train(flat, ROUGHLY).theta).gradient) * 1e12
        strength = max((pull[flat.l1 > 0] / flat.l1[flat.l1 > 0]).max() / l1, weakest)
        weakest, factor = 1e-4 * strength, 10**0.25
    while strength >= weakest:
        yield strength
        strength /= factor


def _lowest_point(x: Floats, y: Floats) -> float:
    """Of the parabola through the best point and its neighbours, to two digits."""
    i = int(y.argmin())
    best = x[i]
    if 0 < i < len(y) - 1:
        before, here, after = y[i - 1 : i + 2]
        best += (x[i + 1] - x[i]) * (before - after) / (2 * (before - 2 * here + after))
    return float(f"{np.exp(best):.2g}")


def train_stopping_early(
    objective: Objective, training: Training, fold: Fold, patience: int, watch: Watcher | None
) -> Fit:
    """Find the step with the least held-out loss, then take that many steps on all rows."""
    losses: list[float] = []

    def out_of_patience(point: Point) -> bool:
        losses.append(fold.loss(point.theta))
        return len(losses) - 1 - int(np.argmin(losses)) >= patience

    train(fold.objective, training, out_of_patience)
    best, seen = int(np.argmin(losses)), iter(range(training.epochs + 1))
    if len(losses) - 1 - best < patience:
        return train(objective, training, watch)

    def at_best_step(point: Point) -> bool:
        if watch:
            watch(point)
        return next(seen) >= max(best, 1)

    fit = train(objective, training, at_best_step)
    if fit.status != Status.OUT_OF_STEPS:
        return fit
    message = f"Stopped early at step {fit.steps}, where held-out loss is least."
    return replace(fit, message=message, stopped_early=True)
