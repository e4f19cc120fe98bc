"""Newton's step divides the gradient by the Hessian. These rough Hessians cost much less.

Each is called with a gradient, and returns minus the step that it suggests. They change only the
number of steps, never the minimum.
"""

from collections.abc import Iterable
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.model.fast.gram import gram_of
from logitlab.model.fast.products import column_sums, squared
from logitlab.model.linalg import TINY, Cholesky
from logitlab.model.losses import softmax
from logitlab.model.objective import LogLoss, Solver
from logitlab.model.rows import Block, Sums
from logitlab.model.strategies import Strategy

FLOAT32_LIMIT = 1e-5  # the least eigenvalue that float32 can be trusted with
LEAST_VARIANCE = 1e-12  # below this share of the squared mean, a variance is rounding error
# Beside the variances of sparse data, the correlations of this many full columns cost little.
MOST_CORRELATED_COLUMNS = 100
CORRELATED_ROWS = 2000  # enough to show those correlations roughly
CORRELATION_SHRINKAGE = 1e-3  # towards none, so that collinear columns ask for no endless step


def in_float32(objective: LogLoss, theta: Floats) -> Solver:
    """Sum the exact Hessian in float32, which costs half. A nearly singular one needs more."""
    factor = Cholesky(objective.definite_hessian(theta, np.float32))
    return factor.solve if _float32_suffices(factor) else objective.curvature(theta)


def _float32_suffices(factor: Cholesky) -> bool:
    return factor.least_eigenvalue() > FLOAT32_LIMIT


class Shared:
    """This solves with a rough Hessian, in which all logits share one covariance of the columns.

    Each row adds to the true Hessian a Kronecker product of two matrices: the second derivatives
    by the logits, and the outer product of the row with itself. The rough Hessian averages each
    matrix over the rows before it takes the product, so that each can be inverted by itself.

    With `diagonal`, only the columns' variances are kept, which is all that wide data can afford.
    That suits the levels of a category, which share no row. The few numbers beside them are often
    correlated, so they keep their correlations.
    """

    def __init__(self, objective: LogLoss, theta: Floats, diagonal: bool) -> None:
        self.width = objective.width
        self.diagonal = diagonal
        self.averages = _Averages(objective, theta, None if diagonal else np.float32)
        if diagonal:
            self.correlated, self.correlations = _correlations_of_numbers(objective)
            self.divide_by_columns = self._column_solver(objective)
        else:
            factor = Cholesky(self.averages.covariance(objective))
            if not _float32_suffices(factor):
                self.averages = _Averages(objective, theta, np.float64)
                factor = Cholesky(self.averages.covariance(objective))
            self.divide_by_columns = factor.solve
        self.inverse_by_logits = self.averages.inverse_by_logits()

    def with_ridge_of(self, objective: LogLoss) -> Self:
        """Give the same rows' curvature under another ridge, which takes no pass over them."""
        other = copy(self)
        other.divide_by_columns = self._column_solver(objective)
        return other

    def __call__(self, gradient: Floats) -> Floats:
        """Centred columns are uncorrelated with the intercept, so the two are solved apart."""
        centres = self.averages.centres
        step = self.inverse_by_logits @ gradient.reshape(-1, self.width)
        by_centred_column = step[:, 1:] - step[:, :1] * centres
        step[:, 1:] = self.divide_by_columns(by_centred_column)
        # The intercept takes back the shift that the coefficients' step makes at the centres.
        step[:, 0] -= np.vecdot(step[:, 1:], centres)
        return step.reshape(gradient.shape)

    def _column_solver(self, objective: LogLoss) -> Solver:
        if not self.diagonal:
            return Cholesky(self.averages.covariance(objective)).solve
        ridge = self.averages.ridge(objective)
        variances = self.averages.variances()
        reciprocals = 1 / np.where(variances + ridge > TINY, variances + ridge, 1.0)
        columns = self.correlated
        if not len(columns):
            return lambda gradient: reciprocals * gradient
        spreads = np.sqrt(variances[columns])
        covariance = self.correlations * np.outer(spreads, spreads)
        inverse = Cholesky(covariance + ridge * np.eye(len(columns))).inverse()

        def solve(gradient: Floats) -> Floats:
            step = reciprocals * gradient
            step[:, columns] = gradient[:, columns] @ inverse
            return step

        return solve


class _Averages:
    """These are the averages that make the rough Hessian, from one pass over the rows.

    A row counts by its p (1 - p), so the columns are centred where the curvature is. With a
    `dtype`, the pass serves `covariance`. Without one, it serves `variances`.
    """

    def __init__(self, objective: LogLoss, theta: Floats, dtype: DTypeLike | None) -> None:
        origin = objective.inner.centre
        logit_hessian, sums, squares = objective.total(_shared_sums, theta, origin, dtype)
        weight = logit_hessian.trace() + TINY
        self.logit_hessian = logit_hessian / objective.n
        self.logit_variance = weight / objective.n / len(logit_hessian)
        self.scale = objective.inner.scale
        self.means = sums / weight - origin
        self.mean_squares = squares / weight
        self.centres = self.means / self.scale

    def inverse_by_logits(self) -> Floats:
        """A softmax's matrix is singular along (1, ..., 1), so it gets its pseudo-inverse."""
        count = len(self.logit_hessian)
        if count == 1:
            return np.array([[1 / self.logit_variance]])
        onto_flat = np.full((count, count), 1 / count)
        invertible = self.logit_hessian + onto_flat * self.logit_variance
        return (np.eye(count) - onto_flat) @ Cholesky(invertible).inverse()

    def ridge(self, objective: LogLoss) -> float:
        """The columns' matrix is multiplied by the logits' one, so the ridge is divided by it."""
        return objective.penalty.l2 / self.logit_variance

    def variances(self) -> Floats:
        """Give the variance of each standardised column."""
        variances = np.maximum(self.mean_squares - self.means**2, LEAST_VARIANCE * self.means**2)
        return variances / self.scale**2

    def covariance(self, objective: LogLoss) -> Floats:
        """Give the covariance of the standardised columns, with the ridge on its diagonal."""
        covariance = self.mean_squares[1:, 1:] - np.outer(self.means, self.means)
        covariance /= np.outer(self.scale, self.scale)
        covariance[np.diag_indices_from(covariance)] += self.ridge(objective)
        return covariance


def _correlations_of_numbers(objective: LogLoss) -> tuple[Ints, Floats]:
    """Choose the full columns of sparse rows, and give their correlations in a sample.

    A lasso gets none, since its step must go downhill in each coefficient by itself.
    """
    rows = objective.rows
    columns = np.flatnonzero(rows.is_full if rows.is_sparse and objective.l1 is None else [])
    if not 1 < len(columns) <= MOST_CORRELATED_COLUMNS:
        return np.empty(0, int), np.empty((0, 0))
    numbers = rows.sample(CORRELATED_ROWS).X[:, columns].toarray()
    numbers -= numbers.mean(axis=0)
    numbers /= np.linalg.norm(numbers, axis=0) + TINY
    correlations = (1 - CORRELATION_SHRINKAGE) * (numbers.T @ numbers)
    np.fill_diagonal(correlations, 1.0)
    return columns, correlations


class ByClass:
    """This solves with a rough Hessian of a softmax, in which each class's own block is exact.

    A class is in doubt in its own region of the rows, so one covariance fits no class well. The
    blocks between classes, which are most of the exact Hessian's cost, are not computed. Once each
    class's columns are whitened, the classes are taken to be related as their logits are.
    """

    def __init__(self, objective: LogLoss, theta: Floats) -> None:
        logit_hessian, factors = _class_factors(objective, theta, np.float32)
        if not all(_float32_suffices(factor) for factor in factors):
            logit_hessian, factors = _class_factors(objective, theta, np.float64)
        self.whitening = np.array([factor.whitening_matrix() for factor in factors])
        spreads = np.sqrt(logit_hessian.diagonal() + TINY)
        correlations = logit_hessian / np.outer(spreads, spreads)
        # They are singular along the spreads, which stand for raising all logits alike.
        flat = spreads / np.linalg.norm(spreads)
        self.among_classes = Cholesky(correlations + np.outer(flat, flat)).inverse()

    def __call__(self, gradient: Floats) -> Floats:
        by_class = gradient.reshape(len(self.whitening), -1)
        by_class = by_class - by_class.mean(axis=0)
        whitened = (self.whitening @ by_class[:, :, None])[:, :, 0]
        mixed = self.among_classes @ whitened
        step = (mixed[:, None, :] @ self.whitening)[:, 0, :]
        return (step - step.mean(axis=0)).ravel()


def _class_factors(
    objective: LogLoss, theta: Floats, dtype: DTypeLike
) -> tuple[Floats, list[Cholesky]]:
    """Give the second derivatives by the logits, and factorise each class's block."""
    logit_hessian, blocks = objective.total(_sums_by_class, theta, objective.inner.centre, dtype)
    divisors = objective.scaling.divisors
    blocks /= objective.n * np.outer(divisors, divisors)
    blocks += np.diag(objective.l2[: objective.width])
    return logit_hessian, [Cholesky(block) for block in blocks]


def _shared_sums(
    strategy: Strategy,
    beta: Floats,
    centre: Floats,
    dtype: DTypeLike | None,
    blocks: Iterable[Block],
) -> Sums:
    """Sum three things, in which each row counts by its p (1 - p).

    They are the second derivatives by the logits, the columns, and the squares of the centred
    columns. With a `dtype` the squares are a whole Gram matrix in that precision. Without one there
    is a single number for each column.
    """
    columns = len(centre)
    logit_hessian = np.zeros((len(beta), len(beta)))
    sums = np.zeros(columns)
    squares = np.zeros(columns if dtype is None else (1 + columns, 1 + columns))
    for block in blocks:
        row_weights = _add_logit_hessian(logit_hessian, strategy, beta, block).sum(axis=0)
        (block_sums,) = column_sums(row_weights[None], block.X)
        sums += block_sums
        if dtype is not None:
            squares += gram_of(block, centre, dtype)(row_weights)
        elif sparse.issparse(block.X):
            squares += _sparse_squares(block.X, centre, row_weights, block_sums)
        else:
            squares += row_weights @ (block.X - centre) ** 2
    return logit_hessian, sums, squares


def _sums_by_class(
    strategy: Strategy, beta: Floats, centre: Floats, dtype: DTypeLike, blocks: Iterable[Block]
) -> Sums:
    """Sum the second derivatives by the logits, and each class's own block of the Hessian."""
    logit_hessian = np.zeros((len(beta), len(beta)))
    by_class = np.zeros((*beta.shape, beta.shape[1]))
    for block in blocks:
        variances = _add_logit_hessian(logit_hessian, strategy, beta, block)
        gram = gram_of(block, centre, dtype)
        for hessian, variance in zip(by_class, variances, strict=True):
            hessian += gram(variance)
    return logit_hessian, by_class


def _add_logit_hessian(total: Floats, strategy: Strategy, beta: Floats, block: Block) -> Floats:
    """Add a block's second derivatives by the logits, and return its weighted p (1 - p)."""
    z = block.logits(beta)
    if len(z) == 1:
        variances = block.weighted(strategy.likelihood.variances(z))
        total += variances.sum()
        return variances
    p = softmax(z)
    weighted = block.weighted(p)
    pairs = weighted @ p.T
    np.fill_diagonal(pairs, 0.0)
    total += np.diag(pairs.sum(axis=1)) - pairs
    return weighted * (1.0 - p)


def _sparse_squares(X: Matrix, centre: Floats, weights: Floats, sums: Floats) -> Floats:
    """Sum w (x - c) ** 2 as w x ** 2 - c (2 w x - c w), which keeps X sparse."""
    return squared(X).T @ weights - centre * (2 * sums - centre * weights.sum())
