"""Standardising needs no copy of X: the centre and scale are folded into the coefficients."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Matrix, dense
from logitlab.errors import UserError
from logitlab.model.fast.products import squared, with_cells
from logitlab.model.fast.split_matrix import SplitMatrix
from logitlab.model.rows import AnyRows, Block, Sums

NOT_FINITE = "X contains NaN or infinity, or values too large to square."
BULK_ROWS = 64  # enough for a rough median and quartiles, which change no answer
ROUGH_ROWS = 5000  # enough for rough means and variances
ROWS_A_ROUGH_ROW = 4  # with fewer, a sample would save little
# A mean this many interquartile ranges from the median has been dragged there by an outlier.
DRAGGED_MEAN = 100
# A centre this many spreads from zero would cost the Hessian six digits if it were folded in.
FAR_FROM_ZERO = 1e3
CELLS_IN_CACHE = 200_000  # the moments read each cell six times, so it must stay close at hand
FOLD = 32  # this many short rows are read as one
LONG_ROW = 1000  # cells, from which folding gains nothing
VARIANCE_ROUNDING = 1e-7  # a variance within this share of its upper bound has reached it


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
        """Give the scale of each parameter of a logit, the intercept first."""
        return np.append(1.0, self.scale)

    @cached_property
    def _centres(self) -> Floats:
        return np.append(0.0, self.centre)

    def standardised(self, X: Matrix) -> Floats:
        """Give these rows as the optimiser sees them: a dense copy behind a column of ones."""
        return np.c_[np.ones(X.shape[0]), (dense(X) - self.centre) / self.scale]

    def applied_to(self, rows: AnyRows) -> tuple[AnyRows, "Scaling"]:
        """Return the rows as the kernels read them, and the scaling that is then left to do."""
        if not self.has_offsets:
            return rows, self
        # Centring a column that is mostly zeros would fill it.
        offsets = self.centre * rows.is_full if rows.is_sparse else self.centre
        return rows.centred(offsets), replace(self, centre=self.centre - offsets)

    def to_units(self, theta: Floats) -> Floats:
        """Give the intercept and coefficients for X as it is, (logits, 1 + columns)."""
        beta = theta.reshape(-1, len(self.divisors)) / self.divisors
        beta[:, 0] -= np.vecdot(beta, self._centres)
        return beta

    def from_units(self, beta: Floats) -> Floats:
        """Undo `to_units`."""
        intercept = beta[:, :1] + (beta[:, 1:] * self.centre).sum(axis=1, keepdims=True)
        return np.hstack([intercept, beta[:, 1:] * self.scale])

    def gradient(self, by_beta: Floats) -> Floats:
        """Turn derivatives by `to_units(theta)` into derivatives by theta, by the chain rule."""
        return (by_beta - by_beta[:, :1] * self._centres) / self.divisors


@dataclass(frozen=True)
class Moments:
    """These summarise each column of X. The median and spread are rough, from a few rows."""

    mean: Floats
    variance: Floats
    low: Floats
    high: Floats
    is_sparse: bool
    median: Floats
    spread: Floats  # the interquartile range

    @classmethod
    def of(cls, rows: AnyRows) -> "Moments":
        """Summarise in one pass. Squares are summed about the median, to keep their digits."""
        median, spread = _median_and_spread(rows)
        sums, squares, lows, highs = rows.total(partial(_moment_sums, median))
        if not np.isfinite(squares).all():
            raise UserError(NOT_FINITE)
        total_weight = rows.class_weights.sum()
        mean_above_median = sums / total_weight
        return cls(
            mean=median + mean_above_median,
            variance=np.maximum(squares / total_weight - mean_above_median**2, 0.0),
            low=np.min(lows, axis=0),
            high=np.max(highs, axis=0),
            is_sparse=rows.is_sparse,
            median=median,
            spread=spread,
        )

    @classmethod
    def roughly(cls, rows: AnyRows) -> "Moments":
        """Summarise a sample of many rows, unless a column is so rare that the sample misses it."""
        if rows.count < ROWS_A_ROUGH_ROW * ROUGH_ROWS:
            return cls.of(rows)
        of_sample = cls.of(rows.sample(ROUGH_ROWS))
        return of_sample if (of_sample.low < of_sample.high).all() else cls.of(rows)

    def standard_scale(self) -> Floats:
        """Give the standard deviation, or the range for a column of two values.

        Standardising a rare indicator would all but remove its penalty. The variance reaches
        (high - mean) (mean - low) only if no value lies in between (Bhatia and Davis, 2000).
        """
        upper_bound = (self.high - self.mean) * (self.mean - self.low)
        has_two_values = self.variance >= (1 - VARIANCE_ROUNDING) * upper_bound
        scale = np.where(has_two_values, self.high - self.low, np.sqrt(self.variance))
        return np.where(scale > 0, scale, 1.0)

    def scaling(self, scale: Floats) -> Scaling:
        """Centre each column on its mean, or on its median if an outlier has dragged the mean.

        About such a mean, nearly all of the column would be constant, like the intercept.
        """
        gap = np.abs(self.mean - self.median)
        is_dragged = (self.spread > 0) & (gap > DRAGGED_MEAN * self.spread)
        centre = np.where(is_dragged, self.median, self.mean)
        is_far = np.abs(centre) > FAR_FROM_ZERO * np.sqrt(self.variance)
        return Scaling(centre, scale, has_offsets=bool(is_far.any()))


def centring(rows: AnyRows) -> Scaling:
    """Leave the columns at their own scale, and centre them roughly, which costs no pass.

    The intercept is free, so the choice of a centre changes no answer.
    """
    median, spread = _median_and_spread(rows)
    is_far = np.abs(median) > FAR_FROM_ZERO * np.where(spread > 0, spread, 1.0)
    return Scaling(median, np.ones(rows.columns), has_offsets=bool(is_far.any()))


def _moment_sums(origin: Floats, blocks: Iterable[Block]) -> Sums:
    """Sum the columns and their squares about `origin`, and list each block's extremes."""
    sums = np.zeros(len(origin))
    squares = np.zeros(len(origin))
    lows = []
    highs = []
    for block in blocks:
        X = block.X
        weights = block.weighted(np.ones(X.shape[0]))
        if sparse.issparse(X):
            moments = _split_moments(block.split or SplitMatrix(X), weights, origin)
        else:
            moments = _dense_moments(X, weights, origin)
        sums += moments[0]
        squares += moments[1]
        lows.append(moments[2])
        highs.append(moments[3])
    return sums, squares, lows, highs


def _split_moments(split: SplitMatrix, weights: Floats, origin: Floats) -> Floats:
    """Full columns are summarised as dense ones, which takes a fraction of the time."""
    moments = np.array(_sparse_moments(split.rest, weights, origin))
    of_full = _dense_moments(split.full, weights, np.append(0.0, origin[split.is_full]))
    moments[:, split.is_full] = of_full[:, 1:]
    return moments


def _dense_moments(X: Floats, weights: Floats, origin: Floats) -> Floats:
    """Give four rows: the sums, the sums of squares, the lowest and the highest values."""
    at_once = max(1, CELLS_IN_CACHE // max(X.shape[1], 1) // FOLD) * FOLD
    cuts = (slice(row, row + at_once) for row in range(0, len(X), at_once))
    parts = [_moments_in_cache(X[cut], weights[cut], origin) for cut in cuts]
    sums, squares, lows, highs = np.swapaxes(parts, 0, 1)
    return np.array([sums.sum(axis=0), squares.sum(axis=0), lows.min(axis=0), highs.max(axis=0)])


def _moments_in_cache(X: Floats, weights: Floats, origin: Floats) -> Sums:
    """NumPy pays for each row that it starts, so several short rows are read as one long one."""
    can_fold = X.flags.c_contiguous and len(X) % FOLD == 0 and X.shape[1] < LONG_ROW
    fold = FOLD if can_fold else 1
    folded = X.reshape(len(X) // fold, fold * X.shape[1])
    low = folded.min(axis=0).reshape(fold, X.shape[1]).min(axis=0)
    high = folded.max(axis=0).reshape(fold, X.shape[1]).max(axis=0)
    deviations = (folded - np.tile(origin, fold)).reshape(X.shape)
    sums = weights @ deviations
    deviations *= deviations
    return sums, weights @ deviations, low, high


def _sparse_moments(X: Matrix, weights: Floats, origin: Floats) -> Sums:
    """The stored cells are summed first, and then the zeros that are not stored."""
    if not X.has_canonical_format:  # A cell may be stored in several pieces.
        X = X.copy()
        X.sum_duplicates()
    has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
    low = np.where(has_zeros, 0.0, np.inf)
    high = np.where(has_zeros, 0.0, -np.inf)
    np.minimum.at(low, X.indices, X.data)
    np.maximum.at(high, X.indices, X.data)
    deviations = with_cells(X, X.data - origin[X.indices])
    stored_weight = with_cells(X, np.ones(X.size)).T @ weights
    weight_of_zeros = np.where(has_zeros, weights.sum() - stored_weight, 0.0)
    sums = deviations.T @ weights - weight_of_zeros * origin
    squares = squared(deviations).T @ weights + weight_of_zeros * origin**2
    return sums, squares, low, high


def _median_and_spread(rows: AnyRows) -> tuple[Floats, Floats]:
    """Give the median of a few rows and the range of their middle half.

    Both are zero for a column of a sparse X that is mostly zeros.
    """
    X = rows.sample(BULK_ROWS).X
    columns = np.flatnonzero(rows.is_full) if rows.is_sparse else slice(None)
    ordered = np.sort(dense(X[:, columns]), axis=0)
    if not np.isfinite(ordered).all():
        raise UserError(NOT_FINITE)
    count = len(ordered)
    median = np.zeros(rows.columns)
    spread = np.zeros(rows.columns)
    median[columns] = ordered[count // 2]
    spread[columns] = ordered[count * 3 // 4] - ordered[count // 4]
    return median, spread
