"""In the multinomial likelihood, one softmax joins a logit for each class.

Only the differences between the logits matter. Adding the same number to a coefficient of every
class changes no probability, so the likelihood is flat in that direction.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.model.likelihoods import Grams
from logitlab.model.losses import log_softmax, softmax


@dataclass(frozen=True)
class Multinomial:
    classes: int

    @property
    def by_class(self) -> Floats:
        return np.eye(self.classes)

    def loss_and_slope(self, z: Floats, y: Ints) -> tuple[Floats, Floats]:
        log_p = log_softmax(z)
        is_true_class = y == np.arange(self.classes)[:, None]
        return -log_p[y, np.arange(len(y))], np.exp(log_p) - is_true_class

    def log_probabilities(self, z: Floats) -> Floats:
        return log_softmax(z)

    def variances(self, z: Floats) -> Floats:
        p = softmax(z)
        return p * (1 - p)

    def add_hessian(self, H: Floats, z: Floats, weight: Floats | float, gram: Grams) -> None:
        """The softmax's diag(p) - p p' is summed over pairs of classes, so that nothing cancels."""
        p = softmax(z)
        width = len(H) // self.classes
        by_class = H.reshape(self.classes, width, self.classes, width)
        pairs = combinations(range(self.classes), 2)
        for (i, j), pair in zip(pairs, gram.of_pairs(weight * p, p), strict=True):
            by_class[i, :, i] += pair
            by_class[j, :, j] += pair
            by_class[i, :, j] -= pair
            by_class[j, :, i] -= pair
