"""The sigmoid, the softmax and their log-losses, computed from logits so that none overflows."""

from typing import Protocol

import numpy as np

from logitlab.arrays import Floats, Ints

LARGEST_EXPONENT = 700.0  # exp(710) is beyond float64


def log_sigmoid(z: Floats) -> Floats:
    """log(1 / (1 + exp(-z))), with the exponent kept at or below zero."""
    return np.minimum(z, 0.0) - np.log1p(np.exp(-np.abs(z)))


def sigmoid(z: Floats) -> Floats:
    """The inverse link: from log-odds to probability."""
    return np.exp(log_sigmoid(z))


def log_softmax(z: Floats) -> Floats:
    """Log-probabilities, (classes, rows). A shift of a row's logits does not change them."""
    z = z - z.max(axis=0)
    return z - np.log(np.exp(z).sum(axis=0))


class Loss(Protocol):
    """A log-loss as a function of logits. Both methods may overwrite `z`."""

    def value_and_slope(self, z: Floats, target: Ints) -> tuple[Floats, Floats]:
        """Each row's loss, (problems, rows), and its derivative by the logits."""

    def variance(self, z: Floats) -> Floats:
        """p (1 - p): the second derivative by each logit."""


class BinaryLoss:
    """One yes-or-no model for each logit. `target` is -1 for an event and +1 otherwise."""

    def value_and_slope(self, z: Floats, target: Ints) -> tuple[Floats, Floats]:
        z *= target  # now the log-odds of the wrong answer
        odds = np.exp(np.minimum(z, LARGEST_EXPONENT))
        loss = np.maximum(np.log1p(odds), z)  # past the cap, log(1 + exp(z)) is z itself
        odds /= 1.0 + odds
        odds *= target  # p - y
        return loss, odds

    def variance(self, z: Floats) -> Floats:
        odds = np.exp(-np.abs(z))
        return odds / (1.0 + odds) ** 2


class SoftmaxLoss:
    """One joint model with a logit for each class. `target` is the class number, (1, rows)."""

    def value_and_slope(self, z: Floats, target: Ints) -> tuple[Floats, Floats]:
        observed = target[0], np.arange(z.shape[1])
        z -= z.max(axis=0)
        own = z[observed]
        p = np.exp(z, out=z)
        p[observed] = 0.0
        others = p.sum(axis=0)
        p[observed] = -others  # p - 1 would lose the digits of a row that is nearly certain
        total = (others + np.exp(own))[None]
        p *= 1.0 / total  # p - y
        return np.log(total) - own, p

    def variance(self, z: Floats) -> Floats:
        p = np.exp(log_softmax(z))
        return p * (1.0 - p)
