"""Firth's (1993) penalised likelihood has finite estimates even on separated data.

`FirthObjective` serves rows of any number, in passes over their blocks. `SmallFirthObjective` holds
few rows as one matrix, which makes the thousands of steps of profile intervals quick.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import lapack

from logitlab.arrays import Floats, Ints
from logitlab.errors import UserError
from logitlab.model.blocks import Block
from logitlab.model.kernels.gram import gram_of, products_of_pairs
from logitlab.model.linalg import Cholesky, independent_columns, is_positive_definite
from logitlab.model.losses import BinaryLoss, sigmoid
from logitlab.model.objective import Objective, Point
from logitlab.model.penalties import Penalty
from logitlab.model.products import column_sums
from logitlab.model.rows import AnyRows, Rows
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import EVERY, Strategy

MOST_COLUMNS = 1000  # every evaluation inverts a matrix of this size
# Each parameter adds this much rounding error to the log-determinant, times the condition number.
DETERMINANT_ROUNDING = 1e-14
# The exact Hessian multiplies each pair of cells in every row. Where that is too many products,
# there are usually rows enough for the approximate Hessian to be close.
MOST_PRODUCTS = 5e6
# The objective is not convex. Where its Hessian is not positive definite, it is mixed with the
# approximate one, and gets the first of these shares that makes the mixture so.
EXACT_SHARES = (1.0, 0.9, 0.7, 0.4)


def objective_for(rows: AnyRows, penalty: Penalty, scaling: Scaling) -> Objective:
    """Make the objective that this penalty needs."""
    if not penalty.reduces_bias:
        return Objective(rows, penalty, scaling)
    if isinstance(rows, Rows) and rows.count * (1 + rows.columns) ** 2 <= MOST_PRODUCTS:
        return SmallFirthObjective(rows, penalty, scaling)
    return FirthObjective(rows, penalty, scaling)


def firth_applies(classes: int, columns: int) -> bool:
    return classes == 2 and columns <= MOST_COLUMNS


class FirthObjective(Objective):
    """This is the mean log-loss, less log det(X'WX) / 2 for each unit of weight."""

    is_sum_over_rows = False  # the determinant joins all rows
    hessian_is_exact = False
    maximises_likelihood = False
    suits_wald_tests = False  # where this method is needed, the likelihood is far from quadratic

    def __init__(self, rows: AnyRows, penalty: Penalty, scaling: Scaling) -> None:
        if not firth_applies(rows.strategy.classes, rows.columns):
            raise UserError(
                f"penalty=firth is for two classes and up to {MOST_COLUMNS:,} terms, and here are "
                f"{rows.strategy.classes} and {rows.columns:,}. Use penalty=ridge."
            )
        super().__init__(rows, penalty, scaling)
        self._weight = self.total_weight[0, 0]
        self._latest: tuple[Floats, tuple[Floats, Cholesky, Floats]] | None = None
        # An aliased column would make the determinant zero whatever the coefficients.
        information = self.information(self.zero())
        self._independent = np.flatnonzero(independent_columns(information))
        self._unaliased: Any = np.ix_(self._independent, self._independent)
        if len(self._independent) == self.size:
            self._unaliased = (EVERY, EVERY)  # which selects without a copy
        least_eigenvalue = Cholesky(information[self._unaliased]).least_eigenvalue()
        self.noise = DETERMINANT_ROUNDING * self.size / (least_eigenvalue * self._weight)

    @property
    def profiling_work(self) -> float:
        """Every evaluation also builds and inverts the information."""
        return super().profiling_work * (self.size / 3)

    def on(self, rows: AnyRows, penalty: Penalty | None = None) -> Objective:
        return objective_for(rows, penalty or self.penalty, self.scaling)

    def at(self, theta: Floats) -> Point:
        unpenalised = super().at(theta)
        _, factor, inverse = self._information_at(theta)
        (slope,) = self.total(_penalty_slope, theta, self.inner.centre, inverse)
        value = unpenalised.value - factor.log_determinant() / (2 * self._weight)
        return Point(theta, value, unpenalised.gradient + self.inner.gradient(slope) / self._weight)

    def log_loss(self, point: Point) -> None:
        """A point does not record how much of its value is the determinant's."""

    def hessian(
        self, theta: Floats, columns: slice | Ints = EVERY, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Approximate the Hessian by counting each row 1 + h times, where h is its leverage."""
        information, _, inverse = self._information_at(theta)
        (curvature,) = self.total(_leverage_curvature, theta, self.inner.centre, inverse)
        return (information + curvature / self._divisor_pairs / self._weight)[None]

    @cached_property
    def _divisor_pairs(self) -> Floats:
        return np.outer(self.scaling.divisors, self.scaling.divisors)

    def _information_at(self, theta: Floats) -> tuple[Floats, Cholesky, Floats]:
        """Give the information, the factor of X'WX, and its inverse for unscaled columns.

        The latest answer is kept, because a Hessian is asked for where a gradient just was.
        """
        latest = self._latest
        if latest is not None and np.array_equal(latest[0], theta):
            return latest[1]
        information = self.information(theta)
        factor = Cholesky(self._weight * information[self._unaliased])
        inverse = np.zeros((self.size, self.size))
        inverse[self._unaliased] = factor.inverse()
        inverse /= self._divisor_pairs
        self._latest = (theta.copy(), (information, factor, inverse))
        return information, factor, inverse


class SmallFirthObjective(FirthObjective):
    """This has the exact Hessian. Its matrices are (terms, rows), with the intercept first."""

    hessian_is_exact = True
    _loss = BinaryLoss()

    def __init__(self, rows: Rows, penalty: Penalty, scaling: Scaling) -> None:
        super().__init__(rows, penalty, scaling)
        self._A = np.ascontiguousarray(scaling.standardised(rows.X).T)
        self._unaliased_A = self._A[self._independent]
        self._target = np.where(rows.y == 1, -1.0, 1.0)
        self._counts = np.ones(rows.count) if rows.weight is None else rows.weight

    def at(self, theta: Floats) -> Point:
        z = theta[0] @ self._A
        factor, _, leverage = self._hat(z)
        penalty_slope = leverage * np.tanh(z / 2) / 2  # This is h (p - 1/2).
        loss, loss_slope = self._loss.value_and_slope(z, self._target)
        value = self._counts @ loss - factor.log_determinant() / 2
        gradient = self._A @ (self._counts * loss_slope + penalty_slope)
        return Point(theta, np.array([value / self._weight]), gradient[None] / self._weight)

    def hessian(
        self, theta: Floats, columns: slice | Ints = EVERY, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Add to the approximate Hessian the two terms by which the leverages move with theta.

        A row's variance v changes with its logit at the rate v (1 - 2p). That changes the row's
        own leverage. It also changes X'WX, and so the leverages of all rows.
        """
        A = self._A
        z = theta[0] @ A
        _, whitened, leverage = self._hat(z)
        approximate = (A * ((self._counts + leverage) * self._loss.variance(z))) @ A.T
        changing = A * np.tanh(-z / 2)  # This is A (1 - 2p).
        within_rows = (changing * (leverage / 2)) @ changing.T
        # These are the slopes of X'WX by each parameter, where X'WX is the identity. Each pair of
        # columns is listed once, and stands on both sides of the diagonal.
        slopes = changing @ products_of_pairs(whitened).T
        between_rows = (slopes * self._pair_shares) @ slopes.T
        for share in EXACT_SHARES:
            mixture = approximate + share * (between_rows - within_rows)
            if is_positive_definite(mixture[self._unaliased]):
                return mixture[None] / self._weight
        return approximate[None] / self._weight

    @cached_property
    def _pair_shares(self) -> Floats:
        first, second = np.triu_indices(len(self._independent))
        return np.where(first == second, 0.5, 1.0)

    def _hat(self, z: Floats) -> tuple[Cholesky, Floats, Floats]:
        """Give the factor of X'WX, a matrix Q for which Q'Q is the hat matrix, and its diagonal."""
        weighted = self._unaliased_A * np.sqrt(self._counts * self._loss.variance(z))
        factor = Cholesky(weighted @ weighted.T)
        inverse_root, _ = lapack.dtrtri(factor.factor, lower=True)
        whitened = (inverse_root * factor.scale) @ weighted
        return factor, whitened, np.einsum("ij,ij->j", whitened, whitened)


def _penalty_slope(
    strategy: Strategy, beta: Floats, centre: Floats, inverse: Floats, blocks: Iterable[Block]
) -> tuple[Floats]:
    """Firth's penalty acts as if each row gained h / 2 events and h / 2 non-events."""
    slope = np.zeros(beta.shape)
    for block in blocks:
        z = strategy.family.block_logits(beta, block)
        forms = gram_of(block, centre).quadratic_forms(inverse)
        leverage = block.weighted(strategy.loss.variance(z)) * forms
        residual = leverage * (sigmoid(z) - 0.5)
        slope[:, 0] += residual.sum()
        slope[:, 1:] += column_sums(residual, block.X)
    return (slope,)


def _leverage_curvature(
    strategy: Strategy, beta: Floats, centre: Floats, inverse: Floats, blocks: Iterable[Block]
) -> tuple[Floats]:
    """Sum the curvature that those events and non-events add, if the leverages stand still."""
    curvature = np.zeros_like(inverse)
    for block in blocks:
        (variance,) = strategy.loss.variance(strategy.family.block_logits(beta, block))
        gram = gram_of(block, centre)
        leverage = block.weighted(variance) * gram.quadratic_forms(inverse)
        curvature += gram(np.maximum(leverage, 0.0) * variance)
    return (curvature,)
