"""In the binomial likelihood y is 0 or 1, and the one logit is the log-odds that it is 1."""

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.model.likelihoods import Grams
from logitlab.model.losses import log_loss, log_sigmoid, sigmoid


class Binomial:
    by_class = np.array([[0.0], [1.0]])  # The score of class 0 is held at zero.

    def loss_and_slope(self, z: Floats, y: Ints) -> tuple[Floats, Floats]:
        p = sigmoid(z)
        return log_loss(z[0], y), p - y

    def log_probabilities(self, z: Floats) -> Floats:
        return log_sigmoid(np.vstack([-z, z]))

    def variances(self, z: Floats) -> Floats:
        odds = np.exp(-np.abs(z))  # With these, p (1 - p) keeps its digits where p is near 1.
        return odds / (1 + odds) ** 2

    def add_hessian(self, H: Floats, z: Floats, weight: Floats | float, gram: Grams) -> None:
        """The Hessian is X'WX, where W holds p (1 - p)."""
        H += gram(weight * self.variances(z[0]))
