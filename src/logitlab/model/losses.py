"""The sigmoid, the softmax and their log-losses are computed from logits, so none overflows."""

from typing import Protocol

import numpy as np

from logitlab.arrays import Floats, Ints

LARGEST_EXPONENT = 700.0  # exp(710) is beyond float64


def log_sigmoid(z: Floats) -> Floats:
    """Compute log(1 / (1 + exp(-z))), with the exponent kept at or below zero."""
    return np.minimum(z, 0.0) - np.log1p(np.exp(-np.abs(z)))


def sigmoid(z: Floats) -> Floats:
    """Turn log-odds into probabilities. This is the inverse of the logit link."""
    return np.exp(log_sigmoid(z))


def log_softmax(z: Floats) -> Floats:
    """Give log-probabilities, (classes, rows). Shifting a row's logits does not change them."""
    z = z - z.max(axis=0)
    return z - np.log(np.exp(z).sum(axis=0))


def softmax(z: Floats) -> Floats:
    """Give probabilities, (classes, rows)."""
    p = z - z.max(axis=0)
    np.exp(p, out=p)
    p /= p.sum(axis=0)
    return p


class Loss(Protocol):
    """A loss is a function of the logits. `value_and_slope` overwrites `z`, to save memory."""

    def value_and_slope(self, z: Floats, target: Ints) -> tuple[Floats, Floats]:
        """Give each row's loss, (problems, rows), and its derivative by the logits."""

    def variance(self, z: Floats) -> Floats:
        """Give p (1 - p), which is the second derivative by each logit."""


class BinaryLoss:
    """Each logit is a yes-or-no model. `target` is -1 for an event and +1 otherwise."""

    def value_and_slope(self, z: Floats, target: Ints) -> tuple[Floats, Floats]:
        z *= target  # now the log-odds of the wrong answer
        odds = np.exp(np.minimum(z, LARGEST_EXPONENT))
        loss = np.maximum(np.log1p(odds), z)  # past the cap, log(1 + exp(z)) is z itself
        slope = odds  # reused, since fresh memory costs more than this arithmetic
        slope /= 1.0 + odds  # the probability of the wrong answer
        slope *= target  # p - y
        return loss, slope

    def variance(self, z: Floats) -> Floats:
        odds = np.exp(-np.abs(z))
        return odds / (1.0 + odds) ** 2


class SoftmaxLoss:
    """One model has a logit for each class. `target` is the class number, (1, rows)."""

    def value_and_slope(self, z: Floats, target: Ints) -> tuple[Floats, Floats]:
        rows = z.shape[1]
        true_class = target[0].astype(np.intp) * rows + np.arange(rows)  # places in the flat array
        z -= z.max(axis=0)
        true_logit = z.take(true_class)
        # The slope p - y is built in the memory of z, and is divided by the total last.
        slope = np.exp(z, out=z)
        slope.put(true_class, 0.0)
        rivals = slope.sum(axis=0)
        slope.put(true_class, -rivals)  # p - 1 would lose the digits of a nearly certain row
        total = (rivals + np.exp(true_logit))[None]
        slope *= 1.0 / total
        return np.log(total) - true_logit, slope

    def variance(self, z: Floats) -> Floats:
        p = softmax(z)
        return p * (1.0 - p)
