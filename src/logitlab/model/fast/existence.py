"""A small gradient and enough curvature prove that an unpenalised fit has found its minimum.

Every row adds curvature, so the Hessian of a sample is a floor under that of all rows. Call that
floor F, and the gradient of all rows g, both as sums. Two things follow.

1. Newton's method could gain at most g' inv(F) g / 2.
2. Along a separating direction d, each row adds to the slope |g'd| its margin times its rival's
   probability, and adds to d'Fd at most that times the margin again. So on separated data,
   g' inv(F) g is at least one over the largest squared margin that a d with d'Fd = 1 can give to
   a sampled row. A smaller value proves that there is no separation.

Where the proof fails, the exact Hessian and the test for separation must decide.
"""

from collections.abc import Iterable

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.fast.curvature import FLOAT32_LIMIT
from logitlab.model.fast.gram import gram_of
from logitlab.model.linalg import Cholesky
from logitlab.model.losses import softmax
from logitlab.model.objective import LogLoss, Point
from logitlab.model.rows import Block, Sums
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Strategy

# The floor is lower than the Hessian by the sample's share of the rows and of the pairs of classes.
# A bound that is looser than that by more than this factor hints at a misled optimiser.
LOOSEST_BOUND = 10
SAFETY = 100  # the proof must hold by this factor, since the least eigenvalue is an estimate


def proves_minimum(objective: LogLoss, sample: LogLoss, point: Point, allowed: float) -> bool:
    """Say whether a finite minimum exists, and the point's gap to it is as small as it seems."""
    commonest_class = int(objective.rows.class_weights.argmax())
    floors, row_lengths = sample.total(_floor_sums, point.theta, sample.inner, commonest_class)
    divisors = objective.scaling.divisors
    factors = [Cholesky(floor / np.outer(divisors, divisors)) for floor in floors]
    eigenvalues = np.array([factor.least_eigenvalue() for factor in factors])
    if not (eigenvalues > FLOAT32_LIMIT).all():
        return False

    gradients = (point.gradient * objective.n).reshape(-1, objective.width)
    decrement = sum(g @ factor.solve(g) for g, factor in zip(gradients, factors, strict=True))

    largest_inverse = np.max([factor.scale.max() ** 2 for factor in factors] / eigenvalues)
    # A margin may be the difference of two logits, which doubles the bound on its square.
    largest_squared_margin = 2 * max(row_lengths) * largest_inverse
    if not SAFETY * decrement * largest_squared_margin < 1:
        return False
    largest_gap = decrement / (2 * objective.n)
    sampled_share = sample.n / objective.n
    looseness = LOOSEST_BOUND * (objective.strategy.classes - 1) ** 2 / sampled_share
    return bool(largest_gap <= looseness * allowed)


def _floor_sums(
    strategy: Strategy, beta: Floats, scaling: Scaling, base_class: int, blocks: Iterable[Block]
) -> Sums:
    """Sum a floor for each logit, and list a bound on the squared length of each block's rows."""
    width = beta.shape[1]
    floors = np.zeros((len(beta), width, width))
    row_lengths = []
    for block in blocks:
        gram = gram_of(block, scaling.centre, np.float32)
        z = block.logits(beta)
        if len(z) == 1:
            weights = strategy.likelihood.variances(z)
        else:  # Of the Hessian's pairs of classes, this keeps those that hold the base class.
            p = softmax(z)
            weights = p * p[base_class]
        for floor, w in zip(floors, block.weighted(weights), strict=True):
            floor += gram(w)
        row_lengths.append(gram.longest_row(scaling.divisors))
    return floors, row_lengths
