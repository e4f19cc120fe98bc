"""The sums over blocks of rows that training spends its time in.

`beta` is (logits, 1 + columns) with the intercept first, for X in its own units.
"""

from collections.abc import Sequence

import numpy as np

from logitlab.arrays import Floats, Matrix
from logitlab.model.losses import log_softmax
from logitlab.model.rows import Block
from logitlab.model.strategies import Strategy


def logits(X: Matrix, beta: Floats) -> Floats:
    z = beta[:, 1:] @ X.T
    z += beta[:, :1]
    return z


def loss_and_gradient(
    strategy: Strategy, beta: Floats, blocks: Sequence[Block]
) -> tuple[Floats, Floats]:
    """The summed log-loss of each problem, and its gradient X'(p - y)."""
    value, gradient = np.zeros(strategy.problems), np.zeros_like(beta)
    for block in blocks:
        z = logits(block.X, beta[block.models])
        loss, slope = strategy.loss.value_and_slope(z, block.target)
        if block.weight is not None:
            loss *= block.weight
            slope *= block.weight
        value[block.models] += loss.sum(axis=1)
        gradient[block.models, 0] += slope.sum(axis=1)
        gradient[block.models, 1:] += slope @ block.X
    return value, gradient


def hessian(
    strategy: Strategy, beta: Floats, centre: Floats, blocks: Sequence[Block]
) -> tuple[Floats]:
    """X'WX for centred X, (problems, size, size), where W holds p (1 - p)."""
    width = beta.shape[1]
    size = beta.size // strategy.problems
    H = np.zeros((strategy.problems, size, size))
    for block in blocks:
        z = logits(block.X, beta[block.models])
        weight = 1.0 if block.weight is None else block.weight
        A = np.hstack([np.ones((z.shape[1], 1)), block.X - centre])
        variance = strategy.loss.variance(z) * weight
        if strategy.joint:
            # Between two classes, W holds -p_k p_l.
            p = np.exp(log_softmax(z)) * np.sqrt(weight)
            B = (p.T[:, :, None] * A[:, None, :]).reshape(-1, size)
            joint = -(B.T @ B)
            for k, w in enumerate(variance):
                own = slice(k * width, (k + 1) * width)
                joint[own, own] = (A.T * w) @ A
            H[0] += joint
        else:
            for model, w in zip(np.arange(len(H))[block.models], variance, strict=True):
                H[model] += (A.T * w) @ A
    return (H,)
