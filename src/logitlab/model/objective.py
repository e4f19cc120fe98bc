"""The function that training minimises: the weighted mean log-loss plus the penalty."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from logitlab.arrays import Floats
from logitlab.model import kernels
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Scaling


@dataclass(frozen=True)
class Point:
    theta: Floats  # (problems, size), on the standardised scale
    value: Floats  # (problems,)
    gradient: Floats  # like theta


class Objective:
    def __init__(self, rows: Rows, penalty: Penalty, scaling: Scaling) -> None:
        self.rows, self.penalty, self.scaling = rows, penalty, scaling
        self.strategy = rows.strategy
        self.shape = self.strategy.problems, -1
        self.total_weight = self.strategy.problem_weights(rows.class_weights)[:, None]
        # A one-vs-one pair has fewer rows and so a larger strength: all share scikit-learn's C.
        penalised = np.ones((self.strategy.logits, 1 + rows.columns))
        penalised[:, 0] = 0.0
        share = rows.class_weights.sum() / self.total_weight
        self.l2 = penalty.l2 * share * penalised.reshape(self.shape)

    def zero(self) -> Floats:
        return np.zeros_like(self.l2)

    def at(self, theta: Floats) -> Point:
        """The value and gradient, from one pass over the rows."""
        beta = self.scaling.to_units(theta)
        loss, slope = self.rows.total(partial(kernels.loss_and_gradient, self.strategy, beta))
        pull = self.l2 * theta
        value = loss / self.total_weight[:, 0] + 0.5 * np.vecdot(pull, theta)
        gradient = self.scaling.gradient(slope).reshape(self.shape) / self.total_weight + pull
        return Point(theta, value, gradient)

    def hessian(self, theta: Floats) -> Floats:
        """Second derivatives, (problems, size, size)."""
        beta = self.scaling.to_units(theta)
        (H,) = self.rows.total(partial(kernels.hessian, self.strategy, beta, self.scaling.centre))
        scale = np.tile(np.r_[1.0, self.scaling.scale], len(beta) // len(H))
        H /= self.total_weight[:, None] * np.outer(scale, scale)
        np.einsum("pii->pi", H)[:] += self.l2
        return H
