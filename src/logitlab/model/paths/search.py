"""The search walks along a grid of strengths until the least held-out loss is bracketed."""

from collections.abc import Callable

import numpy as np

LossAt = Callable[[int], float]  # gives the held-out loss at a position in the grid
Losses = dict[int, float]  # by position, for neighbouring positions

# A walk ends when the held-out loss is this many times its lowest value.
SLIGHT_RISE = 1.002
CLEAR_RISE = 1.03
# With many rows, a smooth curve's rise is sure long before that: when it is this much summed
# log-loss, and also more than the rough fits' tolerance could explain.
SURE_LOSS = 10.0
LEAST_RISE = 1.0003


def walk_from_strongest(loss_at: LossAt, positions: int) -> Losses:
    """Walk a rough curve, such as a lasso's, where a slight rise must be seen twice in a row."""
    losses: list[float] = []
    for position in range(positions):
        losses.append(loss_at(position))
        lowest = min(losses)
        if min(losses[-2:]) > SLIGHT_RISE * lowest or losses[-1] > CLEAR_RISE * lowest:
            break
    return dict(enumerate(losses))


def walk_both_ways(loss_at: LossAt, positions: int, first: int) -> Losses:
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


def best_strength(strengths: list[float], losses: Losses) -> float:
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
