"""Firth's (1993) penalised likelihood has finite estimates even on separated data.

The penalty is half the log-determinant of the information, for any number of classes (Bull, Mak and
Greenwood, 2002). It acts as if each row gained half its leverage as a count of each class.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from logitlab.arrays import Floats, Ints
from logitlab.errors import UserError
from logitlab.model.fast.gram import EVERY, LogitCovariances, summed_hessian
from logitlab.model.linalg import Cholesky, independent_columns
from logitlab.model.objective import LogLoss, Point
from logitlab.model.penalties import Penalty
from logitlab.model.rows import AnyRows, Block, Sums, in_pieces
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Strategy

MOST_COLUMNS = 1000  # every evaluation inverts a matrix of this size
# Each parameter adds this much rounding error to the log-determinant, times the condition number.
DETERMINANT_ROUNDING = 1e-14


def firth_applies(classes: int, columns: int) -> bool:
    """Say whether `penalty=firth` can deliver a model. Odds ratios may have more classes."""
    return classes == 2 and columns <= MOST_COLUMNS


def require_firth_to_apply(penalty: Penalty, rows: AnyRows) -> None:
    if penalty.reduces_bias and not firth_applies(rows.strategy.classes, rows.columns):
        raise UserError(
            f"penalty=firth is for two classes and up to {MOST_COLUMNS:,} terms, and here are "
            f"{rows.strategy.classes} and {rows.columns:,}. Use penalty=ridge."
        )


class Firth(LogLoss):
    """This is the mean log-loss, less log det(information) / 2 for each unit of weight."""

    is_sum_over_rows = False  # the determinant joins all rows
    hessian_is_exact = False

    def __init__(self, rows: AnyRows, penalty: Penalty, scaling: Scaling) -> None:
        super().__init__(rows, penalty, scaling)
        self._latest: tuple[Floats, Cholesky, LogitCovariances] | None = None
        # An aliased column would make the determinant zero whatever the coefficients.
        information = self._free_information(self.zero())
        self._independent = np.flatnonzero(independent_columns(information))
        self._unaliased: Any = np.ix_(self._independent, self._independent)
        if len(self._independent) == len(information):
            self._unaliased = (EVERY, EVERY)  # which selects without a copy
        least_eigenvalue = Cholesky(information[self._unaliased]).least_eigenvalue()
        self.noise = DETERMINANT_ROUNDING * self.size / (least_eigenvalue * self.n)

    def at(self, theta: Floats) -> Point:
        unpenalised = super().at(theta)
        factor, covariances = self._uncertainty(theta)
        (slope,) = self.total(_penalty_slope, theta, covariances)
        value = unpenalised.value - factor.log_determinant() / (2 * self.n)
        gradient = unpenalised.gradient + self.inner.gradient(slope).ravel() / self.n
        return Point(theta, value, gradient)

    def log_loss(self, point: Point) -> None:
        """A point does not record how much of its value is the determinant's."""

    def hessian(
        self, theta: Floats, columns: slice | Ints = EVERY, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Approximate the Hessian by counting each row 1 + h times, where h is its leverage."""
        _, covariances = self._uncertainty(theta)
        (H,) = self.total(_heavier_hessian, theta, self.inner.centre, covariances)
        return self.standardised(H)

    def _free_information(self, theta: Floats) -> Floats:
        return self.n * self.information(theta)[self.free_parameters, self.free_parameters]

    def _uncertainty(self, theta: Floats) -> tuple[Cholesky, LogitCovariances]:
        """Give the factor of the information, and the covariances that follow from it.

        The latest answer is kept, because a Hessian is asked for where a gradient just was.
        """
        if self._latest is None or not np.array_equal(self._latest[0], theta):
            information = self._free_information(theta)
            factor = Cholesky(information[self._unaliased])
            covariance = np.zeros(information.shape)
            covariance[self._unaliased] = factor.inverse()
            self._latest = theta.copy(), factor, LogitCovariances(covariance, self.inner)
        return self._latest[1:]


def _leverages(
    strategy: Strategy, beta: Floats, covariances: LogitCovariances, blocks: Iterable[Block]
) -> Iterator[tuple[Block, Floats, Floats]]:
    """Yield blocks with the probability and the leverage of each class, as (classes, rows).

    A class's leverage is its probability times the variance of its fitted log-probability.
    """
    for block in blocks if strategy.classes == 2 else in_pieces(blocks, beta.size):
        p = np.exp(strategy.log_probabilities(block.logits(beta)))
        C = covariances.of(block)  # The first class's logit is held at zero, and has no part in it.
        with_mean = np.einsum("nij,jn->in", C, p[1:])
        variances = np.tile((p[1:] * with_mean).sum(axis=0), (len(p), 1))
        variances[1:] += np.einsum("nii->in", C) - 2 * with_mean
        yield block, p, p * variances


def _penalty_slope(
    strategy: Strategy, beta: Floats, covariances: LogitCovariances, blocks: Iterable[Block]
) -> Sums:
    slope = np.zeros(beta.shape)
    for block, p, leverages in _leverages(strategy, beta, covariances, blocks):
        added_counts = block.weighted(leverages) / 2
        residuals = (p * added_counts.sum(axis=0) - added_counts)[-len(beta) :]
        slope[:, 0] += residuals.sum(axis=1)
        slope[:, 1:] += residuals @ block.X
    return (slope,)


def _heavier_hessian(
    strategy: Strategy,
    beta: Floats,
    centre: Floats,
    covariances: LogitCovariances,
    blocks: Iterable[Block],
) -> Sums:
    heavier = (
        replace(block, weight=block.weighted(1 + leverages.sum(axis=0).clip(0)))
        for block, _, leverages in _leverages(strategy, beta, covariances, blocks)
    )
    return summed_hessian(strategy, beta, centre, EVERY, np.float64, heavier)
