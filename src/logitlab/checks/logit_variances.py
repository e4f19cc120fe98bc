"""Find how uncertain each row's logits are. This is most of the work of the `influence` check."""

from functools import cached_property

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.blocks import Block
from logitlab.model.kernels.gram import gram_of, products_of_pairs
from logitlab.model.scaling import Scaling

# From this many logits on, it pays to multiply the pairs of terms once for all pairs of classes.
MANY_LOGITS = 10


class LogitVariances:
    """This computes x' C x for each row x, where C is the covariance of two classes' parameters."""

    def __init__(self, covariance: Floats, scaling: Scaling) -> None:
        self.covariance = covariance
        self.scaling = scaling
        self.width = len(scaling.divisors)
        self.K = len(covariance) // self.width
        self.by_class = covariance.reshape(self.K, self.width, self.K, self.width)

    def of(self, block: Block) -> Floats:
        """Return the covariances of the rows' K logits, with shape (rows, K, K)."""
        if self.K == 1:
            divisors = self.scaling.divisors
            unscaled = self.covariance / np.outer(divisors, divisors)
            return gram_of(block, self.scaling.centre).quadratic_forms(unscaled)[:, None, None]
        scaled = self.scaling.standardised(block.X)
        if self.K >= MANY_LOGITS:
            triangles = products_of_pairs(scaled.T).T @ self._by_pairs
        else:
            triangles = np.hstack([self._with_later_classes(scaled, k) for k in range(self.K)])
        # The result is symmetric, so only its upper triangle was computed.
        earlier, later = np.triu_indices(self.K)
        places = np.empty((self.K, self.K), int)
        places[earlier, later] = np.arange(len(earlier))
        places[later, earlier] = np.arange(len(earlier))
        return triangles.take(places, axis=1)

    def _with_later_classes(self, scaled: Floats, k: int) -> Floats:
        products = scaled @ self.by_class[k, :, k:].reshape(self.width, -1)
        return np.vecdot(products.reshape(len(scaled), -1, self.width), scaled[:, None])

    @cached_property
    def _by_pairs(self) -> Floats:
        """Return the factor of each pair of terms, with a column for each pair of classes."""
        earlier, later = np.triu_indices(self.K)
        first, second = np.triu_indices(self.width)
        matrices = self.by_class[earlier, :, later]
        factors = matrices[:, first, second] + matrices[:, second, first] * (first != second)
        return factors.T
