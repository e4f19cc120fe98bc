"""Firth's penalty for a softmax keeps the estimates of several separated classes finite.

The penalty is the same as for two classes: half the log-determinant of the information
(Bull, Mak and Greenwood, 2002). Only its gradient is more work.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from logitlab.arrays import Floats, Ints
from logitlab.model import kernels
from logitlab.model.blocks import Block
from logitlab.model.firth import DETERMINANT_ROUNDING
from logitlab.model.inference.pieces import in_pieces
from logitlab.model.linalg import Cholesky
from logitlab.model.objective import Objective, Point
from logitlab.model.penalties import Penalty
from logitlab.model.rows import AnyRows
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import EVERY, Strategy


class SoftmaxFirthObjective(Objective):
    """This is the mean log-loss, less log det(information) / 2 for each unit of weight."""

    is_sum_over_rows = False
    hessian_is_exact = False
    maximises_likelihood = False
    suits_wald_tests = False

    def __init__(self, rows: AnyRows, scaling: Scaling) -> None:
        super().__init__(rows, Penalty("firth"), scaling)
        least_eigenvalue = self._factor(self.zero()).least_eigenvalue()
        self.noise = DETERMINANT_ROUNDING * self.size / least_eigenvalue / self.total_weight[0, 0]

    def at(self, theta: Floats) -> Point:
        unpenalised = super().at(theta)
        factor = self._factor(theta)
        (slope,) = self.total(_penalty_slope, theta, self.inner, factor.inverse())
        value = unpenalised.value - factor.log_determinant() / (2 * self.total_weight[0])
        return Point(theta, value, unpenalised.gradient + slope / self.total_weight)

    def log_loss(self, point: Point) -> None:
        """A point does not record how much of its value is the determinant's."""

    def hessian(
        self, theta: Floats, columns: slice | Ints = EVERY, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Approximate the Hessian by giving each row more weight, in step with its leverage."""
        (H,) = self.total(_weighted_hessian, theta, self.inner, self._factor(theta).inverse())
        scales = self._parameter_scales
        return H / np.outer(scales, scales) / self.total_weight[0, 0]

    def _factor(self, theta: Floats) -> Cholesky:
        free = self.free_parameters
        return Cholesky(self.total_weight[0, 0] * self.information(theta)[free, free])


def _leverages(
    strategy: Strategy, beta: Floats, scaling: Scaling, covariance: Floats, block: Block
) -> tuple[Floats, Floats, Floats]:
    """Return a block's standardised rows, its probabilities and each class's leverage.

    A class's leverage in a row is its probability times the variance of its fitted
    log-probability. The last two results are (classes, rows).
    """
    A = scaling.standardised(block.X)
    p = np.exp(strategy.log_probabilities(strategy.family.block_logits(beta, block)))
    logits = strategy.classes - 1
    by_logit = covariance.reshape(logits, A.shape[1], logits, A.shape[1])
    # These are the covariances of each row's logits. The first class's logit is held at zero.
    C = np.zeros((strategy.classes, strategy.classes, len(A)))
    for i, j in np.ndindex(logits, logits):
        C[1 + i, 1 + j] = np.vecdot(A @ by_logit[i, :, j], A)
    with_mean = np.einsum("ijn,jn->in", C, p)
    variances = np.einsum("iin->in", C) - 2 * with_mean + (p * with_mean).sum(axis=0)
    return A, p, p * variances


def _penalty_slope(
    strategy: Strategy, beta: Floats, scaling: Scaling, covariance: Floats, blocks: Iterable[Block]
) -> tuple[Floats]:
    """The penalty acts as if each row gained half its leverage as a count of each class."""
    slope = np.zeros(beta.shape)
    for block in in_pieces(blocks, beta.size):
        A, p, leverages = _leverages(strategy, beta, scaling, covariance, block)
        added_counts = block.weighted(leverages) / 2
        slope += (p * added_counts.sum(axis=0) - added_counts) @ A
    return (slope.ravel(),)


def _weighted_hessian(
    strategy: Strategy, beta: Floats, scaling: Scaling, covariance: Floats, blocks: Iterable[Block]
) -> tuple[Floats]:
    def heavier_blocks() -> Iterator[Block]:
        for block in in_pieces(blocks, beta.size):
            _, _, leverages = _leverages(strategy, beta, scaling, covariance, block)
            yield replace(block, weight=block.weighted(1 + leverages.sum(axis=0)))

    return kernels.hessian(strategy, beta, scaling.centre, EVERY, np.float64, heavier_blocks())
