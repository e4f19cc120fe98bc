"""The normal approximation to a smoothed fit says what would be lost without a block of terms.

To drop a block is to learn that its coefficients are zero. The others then follow by the usual rule
for a conditional normal distribution, so nothing has to be fitted again.
"""

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats
from logitlab.model.linalg import Cholesky
from logitlab.model.smoothing import Smoothed, descend

TOLERANCE = 1e-6  # of the objective; a closer minimum changes no evidence


class Elimination:
    """As in `Posterior`, the classes are taken as independent, and so are a wide block's terms."""

    def __init__(self, objective: Smoothed, theta: Floats) -> None:
        *_, minimum = descend(objective, theta, TOLERANCE)
        self.prior = prior = objective.prior
        strategy = objective.strategy
        self.free_logits = strategy.classes - 1
        self.beta = minimum.theta.reshape(strategy.logits, -1)
        matrices, self.diagonals = objective.evidence(minimum.theta)
        joint = [block.precision for block in prior.blocks if block.shapes is not None]
        self.precision = sparse.block_diag([np.zeros((1, 1)), *joint], "csr")
        self.means = self.beta[:, prior.is_joint]
        self.covariances = [Cholesky(m + self.precision.toarray()).inverse() for m in matrices]

    def evidence_for(self, index: int) -> float:
        """Return the logarithm of a block's Bayes factor, which is the Savage-Dickey ratio.

        Two copies of a column share their effect, and the prior alone would favour keeping both.
        So the evidence is never more than the log-likelihood that the block adds.
        """
        block, place = self.prior.blocks[index], self.prior.places[index]
        if block.shapes is None:
            precisions = self.diagonals[:, place] + block.precision
            narrowing = np.log(precisions / block.precision).sum(axis=1).mean()
            distance = np.sum(self.beta[:, place] ** 2 * precisions)
            return float(distance - self.free_logits * narrowing) / 2
        own = self._joint_place(index)
        distance = added_penalty = 0.0
        narrowings = []
        for mean, covariance in zip(self.means, self.covariances, strict=True):
            factor = Cholesky(covariance[own, own])
            pull = factor.solve(mean[own])
            without = mean - pull @ covariance[own]
            distance += pull @ mean[own]
            added_penalty += without @ (self.precision @ without) - mean @ (self.precision @ mean)
            narrowings.append(-factor.log_determinant())
        narrowing = np.mean(narrowings) + Cholesky(block.covariance).log_determinant()
        return float(distance - max(self.free_logits * narrowing, added_penalty)) / 2

    def drop(self, index: int) -> None:
        if self.prior.blocks[index].shapes is None:
            return
        own = self._joint_place(index)
        for mean, covariance in zip(self.means, self.covariances, strict=True):
            slopes = Cholesky(covariance[own, own]).solve(covariance[:, own])
            mean -= slopes @ mean[own]
            covariance -= slopes @ covariance[own]

    def _joint_place(self, index: int) -> slice:
        start = np.count_nonzero(self.prior.is_joint[: self.prior.places[index].start])
        return slice(start, start + self.prior.blocks[index].width)
