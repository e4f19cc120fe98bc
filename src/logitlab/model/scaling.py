"""Standardisation without a copy of X: the centre and scale are folded into the coefficients."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Matrix, dense
from logitlab.errors import UserError
from logitlab.model.products import column_sums
from logitlab.model.rows import AnyRows, Block, Sums

NOT_FINITE = "X contains NaN or infinity, or values too large to square."


@dataclass(frozen=True)
class Scaling:
    """The optimiser and the penalty see (X - centre) / scale, behind a column of ones."""

    centre: Floats
    scale: Floats
    # A column far from zero, such as a time in seconds, would lose its digits to cancellation
    # if the centre were folded in. Then each block is centred as it is read.
    has_offsets: bool = False

    @cached_property
    def divisors(self) -> Floats:
        """The scale of each parameter of a logit, the intercept first."""
        return np.append(1.0, self.scale)

    @cached_property
    def _centres(self) -> Floats:
        return np.append(0.0, self.centre)

    def standardised(self, X: Matrix) -> Floats:
        """Give these rows as the optimiser sees them: a dense copy behind a column of ones."""
        return np.c_[np.ones(X.shape[0]), (dense(X) - self.centre) / self.scale]

    def to_units(self, theta: Floats) -> Floats:
        """Intercept and coefficients for X as it is, (logits, 1 + columns)."""
        beta = theta.reshape(-1, len(self.divisors)) / self.divisors
        beta[:, 0] -= np.vecdot(beta, self._centres)
        return beta

    def from_units(self, beta: Floats) -> Floats:
        intercept = beta[:, :1] + (beta[:, 1:] * self.centre).sum(axis=1, keepdims=True)
        return np.hstack([intercept, beta[:, 1:] * self.scale])

    def gradient(self, by_beta: Floats) -> Floats:
        """The chain rule: derivatives by theta from derivatives by `to_units(theta)`."""
        return (by_beta - by_beta[:, :1] * self._centres) / self.divisors


@dataclass(frozen=True)
class Moments:
    mean: Floats
    variance: Floats
    low: Floats
    high: Floats
    is_sparse: bool
    median: Floats
    spread: Floats

    @classmethod
    def of(cls, rows: AnyRows) -> "Moments":
        median, spread = _bulk(rows)  # squares are summed about the median, to keep their digits
        sums, squares, lows, highs = rows.total(partial(_moments, median))
        if not np.isfinite(squares).all():
            raise UserError(NOT_FINITE)
        shift = sums / (total := rows.class_weights.sum())
        variance = np.maximum(squares / total - shift**2, 0.0)
        low, high = np.min(lows, axis=0), np.max(highs, axis=0)
        return cls(median + shift, variance, low, high, rows.is_sparse, median, spread)

    def standard_scale(self) -> Floats:
        """The standard deviation, or the range for a column of two values.

        Standardising a rare indicator would all but remove its penalty. The variance reaches
        (high - mean) (mean - low) only if no value lies in between (Bhatia and Davis, 2000).
        """
        two_valued = self.variance >= (1 - 1e-7) * (self.high - self.mean) * (self.mean - self.low)
        scale = np.where(two_valued, self.high - self.low, np.sqrt(self.variance))
        return np.where(scale > 0, scale, 1.0)

    def scaling(self, scale: Floats) -> Scaling:
        """About a mean that an outlier has dragged away, a column looks like the intercept."""
        dragged = (self.spread > 0) & (np.abs(self.mean - self.median) > 100 * self.spread)
        centre = np.where(dragged, self.median, self.mean)
        far = np.abs(centre) > 1e3 * np.sqrt(self.variance)
        return Scaling(centre, scale, not self.is_sparse and bool(far.any()))


def _moments(origin: Floats, blocks: Iterable[Block]) -> Sums:
    sums, squares, lows, highs = 0.0 * origin, 0.0 * origin, [], []
    for block in blocks:
        X, weight = block.X, block.weighted(np.ones(block.X.shape[0]))
        if sparse.issparse(X):
            X = X.copy()  # SciPy sorts a matrix in place to find its extremes
            lows.append(X.min(axis=0).toarray())
            highs.append(X.max(axis=0).toarray())
        else:
            lows.append(X.min(axis=0))
            highs.append(X.max(axis=0))
            X = X - origin
        sums += column_sums(weight[None], X)[0]
        squares += column_sums(weight[None], X * X)[0]
    return sums, squares, lows, highs


def centring(rows: AnyRows) -> Scaling:
    """Columns at their own scale. The intercept is free, so a rough centre changes no answer."""
    median, spread = _bulk(rows)
    far = np.abs(median) > 1e3 * np.where(spread > 0, spread, 1.0)
    return Scaling(median, np.ones(rows.columns), bool(far.any()))


def _bulk(rows: AnyRows) -> tuple[Floats, Floats]:
    """The median of a few rows, and the range of their middle half. Zeros for sparse rows."""
    if rows.is_sparse:
        return np.zeros(rows.columns), np.zeros(rows.columns)
    X = np.sort(rows.sample(64).X, axis=0)
    if not np.isfinite(X).all():
        raise UserError(NOT_FINITE)
    return X[len(X) // 2], X[len(X) * 3 // 4] - X[len(X) // 4]
