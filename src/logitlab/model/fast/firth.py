"""Firth's objective on few rows is held as one matrix, and has its exact Hessian.

That makes the thousands of steps of profile intervals quick.
"""

from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import lapack

from logitlab.arrays import Floats, Ints
from logitlab.model.fast.gram import EVERY, products_of_pairs
from logitlab.model.firth import Firth
from logitlab.model.linalg import Cholesky, is_positive_definite
from logitlab.model.objective import Point
from logitlab.model.penalties import Penalty
from logitlab.model.rows import AnyRows, Rows
from logitlab.model.scaling import Scaling

# The exact Hessian multiplies each pair of cells in every row. Where that is too many products,
# there are usually rows enough for the approximate Hessian to be close.
MOST_PRODUCTS = 5e6
# The objective is not convex. Where its Hessian is not positive definite, it is mixed with the
# approximate one, and gets the first of these shares that makes the mixture so.
EXACT_SHARES = (1.0, 0.9, 0.7, 0.4)


def suits_small_firth(rows: AnyRows) -> bool:
    is_small = rows.count * (1 + rows.columns) ** 2 <= MOST_PRODUCTS
    return is_small and isinstance(rows, Rows) and rows.strategy.classes == 2


class SmallFirth(Firth):
    """This has the exact Hessian. Its matrices are (terms, rows), with the intercept first."""

    hessian_is_exact = True

    def __init__(self, rows: AnyRows, penalty: Penalty, scaling: Scaling) -> None:
        assert isinstance(rows, Rows)
        super().__init__(rows, penalty, scaling)
        self._A = np.ascontiguousarray(scaling.standardised(rows.X).T)
        self._unaliased_A = self._A[self._independent]
        self._y = rows.y
        self._offset = 0.0 if rows.offset is None else rows.offset
        self._likelihood = self.strategy.likelihood
        self._counts = np.ones(rows.count) if rows.weight is None else rows.weight

    def at(self, theta: Floats) -> Point:
        z = theta @ self._A + self._offset
        factor, _, leverage = self._hat(z)
        penalty_slope = leverage * np.tanh(z / 2) / 2  # This is h (p - 1/2).
        loss, loss_slope = self._likelihood.loss_and_slope(z[None], self._y)
        value = self._counts @ loss - factor.log_determinant() / 2
        gradient = self._A @ (self._counts * loss_slope[0] + penalty_slope)
        return Point(theta, float(value) / self.n, gradient / self.n)

    def hessian(
        self, theta: Floats, columns: slice | Ints = EVERY, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Add to the approximate Hessian the two terms by which the leverages move with theta.

        A row's variance v changes with its logit at the rate v (1 - 2p). That changes the row's
        own leverage. It also changes X'WX, and so the leverages of all rows.
        """
        A = self._A
        z = theta @ A + self._offset
        _, whitened, leverage = self._hat(z)
        approximate = (A * ((self._counts + leverage) * self._likelihood.variances(z))) @ A.T
        changing = A * np.tanh(-z / 2)  # This is A (1 - 2p).
        within_rows = (changing * (leverage / 2)) @ changing.T
        # These are the slopes of X'WX by each parameter, where X'WX is the identity. Each pair of
        # columns is listed once, and stands on both sides of the diagonal.
        slopes = changing @ products_of_pairs(whitened).T
        between_rows = (slopes * self._pair_shares) @ slopes.T
        for share in EXACT_SHARES:
            mixture = approximate + share * (between_rows - within_rows)
            if is_positive_definite(mixture[self._unaliased]):
                return mixture / self.n
        return approximate / self.n

    @cached_property
    def _pair_shares(self) -> Floats:
        first, second = np.triu_indices(len(self._independent))
        return np.where(first == second, 0.5, 1.0)

    def _hat(self, z: Floats) -> tuple[Cholesky, Floats, Floats]:
        """Give the factor of X'WX, a matrix Q for which Q'Q is the hat matrix, and its diagonal."""
        weighted = self._unaliased_A * np.sqrt(self._counts * self._likelihood.variances(z))
        factor = Cholesky(weighted @ weighted.T)
        inverse_root, _ = lapack.dtrtri(factor.factor, lower=True)
        whitened = (inverse_root * factor.scale) @ weighted
        return factor, whitened, np.einsum("ij,ij->j", whitened, whitened)
