"""These kernels sum the log-loss and its first and second derivatives."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from logitlab.arrays import Floats, Ints
from logitlab.model.blocks import Block
from logitlab.model.kernels.gram import gram_of
from logitlab.model.products import column_sums
from logitlab.model.strategies import Strategy


def loss_and_gradient(
    strategy: Strategy, beta: Floats, blocks: Iterable[Block]
) -> tuple[Floats, Floats]:
    """Sum the log-loss of each problem, and its gradient X'(p - y)."""
    family = strategy.family
    value = np.zeros(family.problems)
    gradient = np.zeros(beta.shape)
    for block in blocks:
        z = family.block_logits(beta, block)
        loss, slope = family.loss.value_and_slope(z, block.target)
        slope = block.weighted(slope)
        # np.add.reduce is np.sum without its overhead, which a mini-batch would feel.
        value[block.models] += np.add.reduce(block.weighted(loss), axis=1)
        by_intercept = np.add.reduce(slope, axis=1, keepdims=True)
        by_column = column_sums(slope, block.X)
        gradient[block.models] += np.concatenate((by_intercept, by_column), axis=1)
    return value, gradient


def hessian(
    strategy: Strategy,
    beta: Floats,
    centre: Floats,
    columns: slice | Ints,
    dtype: DTypeLike,
    blocks: Iterable[Block],
) -> tuple[Floats]:
    """Sum X'WX for the intercept and the chosen columns, as (problems, size, size)."""
    family = strategy.family
    centre = centre[columns]
    chosen = None if isinstance(columns, slice) else columns
    H = family.zero_hessian(1 + len(centre))
    for block in blocks:
        z = family.block_logits(beta, block)
        family.add_hessian(H, block, z, gram_of(block, centre, dtype, chosen))
    return (H,)
