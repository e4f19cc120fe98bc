"""Standardisation without a copy of X: the centre and scale are folded into the coefficients."""

from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Floats


@dataclass(frozen=True)
class Scaling:
    """The optimiser and the penalty see (X - centre) / scale, behind a column of ones."""

    centre: Floats
    scale: Floats

    def to_units(self, theta: Floats) -> Floats:
        """Intercept and coefficients for X as it is, (logits, 1 + columns)."""
        beta = theta.reshape(-1, 1 + len(self.scale)).copy()
        beta[:, 1:] /= self.scale
        beta[:, 0] -= (beta[:, 1:] * self.centre).sum(axis=1)
        return beta

    def from_units(self, beta: Floats) -> Floats:
        intercept = beta[:, :1] + (beta[:, 1:] * self.centre).sum(axis=1, keepdims=True)
        return np.hstack([intercept, beta[:, 1:] * self.scale])

    def gradient(self, by_beta: Floats) -> Floats:
        """The chain rule: derivatives by theta from derivatives by `to_units(theta)`."""
        by_theta = by_beta.copy()
        by_theta[:, 1:] -= by_beta[:, :1] * self.centre
        by_theta[:, 1:] /= self.scale
        return by_theta
