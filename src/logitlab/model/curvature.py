"""Stand-ins for the inverse Hessian, from exact and dear to rough and cheap.

Each is called with a gradient, (problems, size), and returns minus the step that it suggests.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from logitlab.arrays import Floats
from logitlab.model.kernels import Gram
from logitlab.model.linalg import Cholesky
from logitlab.model.losses import log_softmax
from logitlab.model.objective import Objective
from logitlab.model.products import column_sums, logits
from logitlab.model.rows import Block, Sums
from logitlab.model.strategies import Strategy

Solver = Callable[[Floats], Floats]
MOST_PARAMETERS = 4000  # of one problem's exact Hessian, which then takes 128 MB
FLOAT32_LIMIT = 1e-5  # the least eigenvalue that float32 can be trusted with
TINY = 1e-300


def fits_exactly(objective: Objective) -> bool:
    return objective.size**2 * objective.strategy.problems <= MOST_PARAMETERS**2


class Exact:
    """The Hessian itself. In float32 it costs half, and serves unless it is nearly singular."""

    def __init__(self, objective: Objective, theta: Floats, rough: bool = False) -> None:
        if rough:
            self.factors = self._factors(objective, objective.hessian(theta, dtype=np.float32))
            if all(factor.least_eigenvalue() > FLOAT32_LIMIT for factor in self.factors):
                return
        self.factors = self._factors(objective, objective.hessian(theta))

    def __call__(self, gradient: Floats) -> Floats:
        return np.array([f.solve(g) for f, g in zip(self.factors, gradient, strict=True)])

    @staticmethod
    def _factors(objective: Objective, H: Floats) -> list[Cholesky]:
        if objective.strategy.joint:
            # Adding the same to every class changes no probability. The gradient has no part in
            # those directions, so curvature there only keeps the step out of them.
            classes, own = objective.strategy.classes, np.arange(objective.width)
            diagonal = H[0].diagonal().reshape(classes, -1)
            least = np.maximum(diagonal.min(axis=0), 1e-14 * diagonal.max(axis=0))
            H.reshape(classes, len(own), classes, -1)[:, own, :, own] += least[:, None, None]
        return [Cholesky(matrix) for matrix in H]


class Shared:
    """One covariance of the columns, shared by all logits: Kronecker's product with the classes'.

    With `diagonal`, only the columns' variances are kept, which is all that wide data can afford.
    Either way the columns are centred where the curvature is, which frees the intercept of them.
    """

    def __init__(self, objective: Objective, theta: Floats, diagonal: bool) -> None:
        self.objective = objective
        if not self._learn(theta, None if diagonal else np.float32):
            self._learn(theta, np.float64)

    def _learn(self, theta: Floats, dtype: DTypeLike | None) -> bool:
        """Returns whether the precision was enough. With no `dtype`, only the diagonal is kept."""
        objective, scaling = self.objective, self.objective.inner
        between, sums, squares = objective.total(_shared_sums, theta, scaling.centre, dtype)
        joint = objective.strategy.joint
        weights = (between.diagonal() if joint else between)[:, None] + TINY
        total = weights.sum()
        centres = sums / weights - scaling.centre
        mean = weights[:, 0] @ centres / total
        self.centres = (mean if joint else centres) / scaling.scale
        self.weights = weights / objective.total_weight
        ridge = objective.l2[:, 1].mean() / self.weights.mean()
        if joint:  # the pseudo-inverse: nothing is to move along (1, ..., 1)
            flat = np.full(between.shape, 1 / len(between))
            lifted = between / objective.total_weight + flat * self.weights.mean()
            self.classes = (np.eye(len(flat)) - flat) @ Cholesky(lifted).inverse()
        if dtype is None:
            variance = np.maximum(squares / total - mean**2, 1e-12 * mean**2)
            variance = variance / scaling.scale**2 + ridge
            self.solve: Solver = partial(np.multiply, 1 / np.where(variance > TINY, variance, 1.0))
            return True
        covariance = squares[1:, 1:] / total - np.outer(mean, mean)
        covariance /= np.outer(scaling.scale, scaling.scale)
        covariance.flat[:: len(mean) + 1] += ridge
        factor = Cholesky(covariance)
        inverse = factor.inverse()
        self.solve = lambda gradient: gradient @ inverse
        return factor.least_eigenvalue() > FLOAT32_LIMIT

    def __call__(self, gradient: Floats) -> Floats:
        g = gradient.reshape(-1, self.objective.width)
        g = self.classes @ g if self.objective.strategy.joint else g / self.weights
        step = np.empty_like(g)
        step[:, 1:] = self.solve(g[:, 1:] - g[:, :1] * self.centres)
        step[:, 0] = g[:, 0] - np.vecdot(step[:, 1:], self.centres)
        return step.reshape(gradient.shape)


def _shared_sums(
    strategy: Strategy,
    beta: Floats,
    centre: Floats,
    dtype: DTypeLike | None,
    blocks: Iterable[Block],
) -> Sums:
    between = np.zeros((len(beta),) * (2 if strategy.joint else 1))
    sums = np.zeros_like(beta[:, 1:])
    squares = np.zeros(len(centre) if dtype is None else (1 + len(centre),) * 2)
    for block in blocks:
        X, z = block.X, logits(block.X, beta[block.models])
        variance = block.weighted(strategy.loss.variance(z))
        if strategy.joint:
            p = np.exp(log_softmax(z))
            pairs = block.weighted(p) @ p.T
            np.fill_diagonal(pairs, 0.0)
            between += np.diag(pairs.sum(axis=1)) - pairs
        else:
            between[block.models] += variance.sum(axis=1)
        sums[block.models] += (own := column_sums(variance, X))
        w = variance.sum(axis=0)
        if dtype is not None:
            squares += Gram(X, centre, dtype)(w)
        elif sparse.issparse(X):
            squared = sparse.csr_array((X.data**2, X.indices, X.indptr), shape=X.shape)
            squares += squared.T @ w - centre * (2 * own.sum(axis=0) - centre * w.sum())
        else:
            squares += w @ (X - centre) ** 2
    return between, sums, squares
