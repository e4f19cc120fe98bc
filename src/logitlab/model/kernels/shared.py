"""These kernels sum what the rough Hessians of `curvature` are made of."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from logitlab.arrays import Floats, Matrix
from logitlab.model.blocks import Block
from logitlab.model.kernels.gram import gram_of
from logitlab.model.products import column_sums, squared
from logitlab.model.strategies import Strategy


def shared_sums(
    strategy: Strategy,
    beta: Floats,
    centre: Floats,
    dtype: DTypeLike | None,
    blocks: Iterable[Block],
) -> tuple[Floats, Floats, Floats]:
    """Sum three things, in which each row counts by its p (1 - p).

    They are the second derivatives by the logits, the columns' sums for each problem, and the
    squares of the centred columns. With a `dtype` the squares are a whole Gram matrix in that
    precision. Without one there is a single number for each column.
    """
    family = strategy.family
    columns = len(centre)
    logit_hessian = family.zero_logit_hessian()
    sums = np.zeros((family.problems, columns))
    squares = np.zeros(columns if dtype is None else (1 + columns, 1 + columns))
    for block in blocks:
        z = family.block_logits(beta, block)
        variance = family.by_problem(family.add_logit_hessian(logit_hessian, block, z))
        block_sums = column_sums(variance, block.X)
        sums[block.models] += block_sums
        row_weights = variance.sum(axis=0)
        if dtype is not None:
            squares += gram_of(block, centre, dtype)(row_weights)
        elif sparse.issparse(block.X):
            squares += _sparse_squares(block.X, centre, row_weights, block_sums.sum(axis=0))
        else:
            squares += row_weights @ (block.X - centre) ** 2
    return logit_hessian, sums, squares


def sums_by_class(
    strategy: Strategy, beta: Floats, centre: Floats, dtype: DTypeLike, blocks: Iterable[Block]
) -> tuple[Floats, Floats]:
    """Sum the second derivatives by the logits, and each class's own block of the Hessian."""
    family = strategy.family
    width = 1 + len(centre)
    logit_hessian = family.zero_logit_hessian()
    by_class = np.zeros((family.logits, width, width))
    for block in blocks:
        z = family.block_logits(beta, block)
        variances = family.add_logit_hessian(logit_hessian, block, z)
        gram = gram_of(block, centre, dtype)
        for hessian, variance in zip(by_class, variances, strict=True):
            hessian += gram(variance)
    return logit_hessian, by_class


def _sparse_squares(X: Matrix, centre: Floats, weights: Floats, sums: Floats) -> Floats:
    """Sum w (x - c) ** 2 as w x ** 2 - c (2 w x - c w), which keeps X sparse."""
    return squared(X).T @ weights - centre * (2 * sums - centre * weights.sum())
