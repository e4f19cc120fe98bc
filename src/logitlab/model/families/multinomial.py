"""In the multinomial family, one softmax joins the logits of all classes."""

from itertools import combinations

import numpy as np

from logitlab.arrays import Floats, Ints, Mask
from logitlab.model.blocks import Block
from logitlab.model.families.base import ArrayFunction, Family, Grams
from logitlab.model.losses import SoftmaxLoss, log_softmax, softmax

# Curvature below this share of the largest would be lost in rounding when it is added.
LEAST_ADDED_CURVATURE = 1e-14


class Multinomial(Family):
    """Each class has a logit, and only the differences between logits matter.

    Adding the same number to a coefficient of every class changes no probability. These are the
    flat directions, in which the likelihood has neither gradient nor curvature.
    """

    loss = SoftmaxLoss()

    @property
    def problems(self) -> int:
        return 1

    @property
    def outcomes(self) -> int:
        return self.logits

    def free_parameters(self, width: int) -> slice:
        """With the first class held still, the other classes are identified."""
        return slice(width, None)

    def centre_classes(self, by_logit: Floats, movable: Mask | bool = True) -> Floats:
        return by_logit - by_logit.mean(axis=0) * movable

    def contrasts(self, of_one_logit: Floats) -> Floats:
        classes = np.eye(self.logits)
        return np.kron(classes[1:] - classes[0], of_one_logit)

    def against_first_class(self, beta: Floats, labels: list[str]) -> tuple[Floats, list[str]]:
        return beta[1:] - beta[0], labels[1:]

    @property
    def grams_a_logit(self) -> float:
        return (self.logits - 1) / 2

    def add_hessian(self, H: Floats, block: Block, z: Floats, gram: Grams) -> None:
        """The softmax's diag(p) - p p' is summed over pairs of classes, so that nothing cancels."""
        p = softmax(z)
        by_class = self._by_class(H)
        grams = gram.of_pairs(block.weighted(p), p)
        for (i, j), pair in zip(combinations(range(self.logits), 2), grams, strict=True):
            by_class[i, :, i] += pair
            by_class[j, :, j] += pair
            by_class[i, :, j] -= pair
            by_class[j, :, i] -= pair

    def curvature_floor(self, z: Floats, base_class: int) -> Floats:
        """Of the Hessian's pairs of classes, this keeps those that hold the base class."""
        p = softmax(z)
        return p * p[base_class]

    def curve_flat_directions(self, H: Floats) -> None:
        """The gradient has no part in them, so curvature there only keeps a step out of them."""
        diagonal = H[0].diagonal().reshape(self.logits, -1)
        added = np.maximum(diagonal.min(axis=0), LEAST_ADDED_CURVATURE * diagonal.max(axis=0))
        columns = np.arange(len(added))
        self._by_class(H)[:, columns, :, columns] += added[:, None, None]

    def _by_class(self, H: Floats) -> Floats:
        """View the Hessian as (class, column, class, column)."""
        width = H.shape[1] // self.logits
        return H.reshape(self.logits, width, self.logits, width)

    def zero_logit_hessian(self) -> Floats:
        return np.zeros((self.logits, self.logits))

    def add_logit_hessian(self, total: Floats, block: Block, z: Floats) -> Floats:
        p = softmax(z)
        weighted = block.weighted(p)
        pairs = weighted @ p.T
        np.fill_diagonal(pairs, 0.0)
        total += np.diag(pairs.sum(axis=1)) - pairs
        return weighted * (1.0 - p)

    def logit_variances(self, logit_hessian: Floats) -> Floats:
        return logit_hessian.diagonal()[:, None]

    def logit_solver(
        self, logit_hessian: Floats, variances: Floats, invert: ArrayFunction
    ) -> ArrayFunction:
        """The matrix is singular along (1, ..., 1), so this uses its pseudo-inverse."""
        onto_flat = np.full(logit_hessian.shape, 1 / self.logits)
        invertible = logit_hessian + onto_flat * variances.mean()
        pseudo_inverse = (np.eye(self.logits) - onto_flat) @ invert(invertible)
        return lambda gradient: pseudo_inverse @ gradient

    def rival_log_probabilities(self, z: Floats, target: Ints) -> Floats:
        log_p = log_softmax(z)
        log_p[target[0], np.arange(z.shape[1])] = np.nan
        return log_p

    def chance_of_error_exceeds(self, rivals: Floats, chance: float) -> Mask:
        return np.nansum(np.exp(rivals), axis=0, keepdims=True) > chance

    def margins(self, A: Floats, target: Ints, logit: int, directions: Floats) -> Floats:
        """A margin is the change in the true class's logit, less the change in the rival's."""
        by_class = directions.reshape(self.logits, A.shape[1], -1)
        margins = -A @ by_class[logit]
        for true_class in range(self.logits):
            members = target == true_class
            margins[members] += A[members] @ by_class[true_class]
        return margins
