"""Logits become probabilities, and probabilities become a loss. Nothing here can overflow."""

import numpy as np

from logitlab.arrays import Floats, Ints, Matrix

LARGEST_EXPONENT = 700.0  # exp(710) is beyond float64


def logits(X: Matrix, beta: Floats, offset: Floats | None = None) -> Floats:
    """Compute the log-odds z = Xw + b, for each row [b, w] of beta.

    An offset is a known part of each row's log-odds, which has no coefficient to learn.
    """
    b, w = beta[:, :1], beta[:, 1:]
    z = np.ascontiguousarray(w @ X.T) + b
    return z if offset is None else z + offset


def sigmoid(z: Floats) -> Floats:
    """Turn log-odds into probabilities. This is the inverse of the logit link."""
    return 1 / (1 + np.exp(np.minimum(-z, LARGEST_EXPONENT)))


def log_sigmoid(z: Floats) -> Floats:
    """Compute log(sigmoid(z)), without the rounding of a probability that is nearly 0 or 1."""
    return np.minimum(z, 0.0) - np.log1p(np.exp(-np.abs(z)))


def log_loss(z: Floats, y: Ints) -> Floats:
    """Compute -log(p) where y is 1, and -log(1 - p) where y is 0. The latter is sigmoid(-z)."""
    return -log_sigmoid(np.where(y == 1, z, -z))


def softmax(z: Floats) -> Floats:
    """Turn a logit for each class into probabilities. A shift of a row's logits changes none."""
    p = np.exp(z - z.max(axis=0))
    p /= p.sum(axis=0)
    return p


def log_softmax(z: Floats) -> Floats:
    z = z - z.max(axis=0)
    return z - np.log(np.exp(z).sum(axis=0))
