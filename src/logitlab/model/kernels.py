"""The sums over blocks of rows that training spends its time in.

`beta` is (logits, 1 + columns) with the intercept first, for X in its own units.
"""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from logitlab.arrays import Floats, Ints, Matrix, dense
from logitlab.model.losses import log_softmax
from logitlab.model.products import column_sums, logits
from logitlab.model.rows import Block
from logitlab.model.strategies import Strategy

SMALL = 200_000  # cells up to which a dense product is quicker than a sparse one


def loss_and_gradient(
    strategy: Strategy, beta: Floats, blocks: Iterable[Block]
) -> tuple[Floats, Floats]:
    """The summed log-loss of each problem, and its gradient X'(p - y)."""
    value, gradient = np.zeros(strategy.problems), np.zeros(beta.shape)
    for block in blocks:
        z = logits(block.X, beta[block.models])
        loss, slope = map(block.weighted, strategy.loss.value_and_slope(z, block.target))
        value[block.models] += np.add.reduce(loss, axis=1)
        sums = np.add.reduce(slope, axis=1, keepdims=True), column_sums(slope, block.X)
        gradient[block.models] += np.concatenate(sums, axis=1)
    return value, gradient


class Gram:
    """A' diag(w) A for any weights w, where A is X - centre behind a column of ones."""

    def __init__(self, X: Matrix, centre: Floats, dtype: DTypeLike = np.float64) -> None:
        X = dense(X) if X.shape[0] * X.shape[1] <= SMALL else X
        self.X, self.centre = X, centre
        if isinstance(X, np.ndarray):
            self.A = np.empty((len(X), 1 + len(centre)), dtype)
            self.A[:, 0] = 1.0
            self.A[:, 1:] = X
            self.A -= np.append(0.0, centre).astype(dtype)

    def __call__(self, w: Floats) -> Floats:
        if isinstance(self.X, np.ndarray):
            B = self.A * np.sqrt(w).astype(self.A.dtype)[:, None]
            return B.T @ B
        sums = self.X.T @ w
        centred = sums - w.sum() * self.centre
        inner = (self.X.T @ (sparse.diags_array(w) @ self.X)).toarray()
        inner -= np.outer(sums, self.centre) + np.outer(self.centre, centred)
        return np.block([[w.sum(), centred], [centred[:, None], inner]])


def hessian(
    strategy: Strategy,
    beta: Floats,
    centre: Floats,
    columns: slice | Ints,
    dtype: DTypeLike,
    blocks: Iterable[Block],
) -> tuple[Floats]:
    """X'WX for the chosen columns, (problems, size, size), where W holds p (1 - p)."""
    H = zero_hessian(strategy, 1 + len(centre[columns]))
    for block in blocks:
        X = block.X if isinstance(columns, slice) else block.X[:, columns]
        z = logits(block.X, beta[block.models])
        add_hessian(H, strategy, block, z, Gram(X, centre[columns], dtype))
    return (H,)


def zero_hessian(strategy: Strategy, width: int) -> Floats:
    size = width * strategy.logits // strategy.problems
    return np.zeros((strategy.problems, size, size))


def add_hessian(H: Floats, strategy: Strategy, block: Block, z: Floats, gram: Gram) -> None:
    if not strategy.joint:
        variances = block.weighted(strategy.loss.variance(z))
        for model, variance in zip(np.arange(len(H))[block.models], variances, strict=True):
            H[model] += gram(variance)
        return
    # The softmax's diag(p) - p p' is a sum over pairs of classes, in which nothing cancels.
    p = np.exp(log_softmax(z))
    by_class = H.reshape(len(p), -1, len(p), H.shape[1] // len(p))
    for i, j in combinations(range(len(p)), 2):
        pair = gram(block.weighted(p[i] * p[j]))
        by_class[i, :, i] += pair
        by_class[j, :, j] += pair
        by_class[i, :, j] -= pair
        by_class[j, :, i] -= pair
