"""Every Hessian is built from weighted Gram matrices, X' diag(w) X."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import blas

from logitlab.arrays import Floats, Ints, dense
from logitlab.model.fast.split_matrix import SplitMatrix
from logitlab.model.rows import Block, Sums
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Strategy

EVERY = slice(None)  # selects all columns
SMALL = 200_000  # cells up to which a dense product is quicker than a sparse one
# From this many sets of weights on, it pays to multiply each pair of columns once for all sets.
MANY_WEIGHTS = 40
PRODUCTS_AT_ONCE = 400_000  # few enough to stay in the cache
FEWEST_ROWS_AT_ONCE = 64  # BLAS is slow on fewer
# From this many logits on, it pays to multiply the pairs of terms once for all pairs of classes.
MANY_LOGITS = 10


def summed_hessian(
    strategy: Strategy,
    beta: Floats,
    centre: Floats,
    columns: slice | Ints,
    dtype: DTypeLike,
    blocks: Iterable[Block],
) -> Sums:
    """Sum the log-loss's Hessian for the intercepts and the chosen columns, which are centred."""
    centre = centre[columns]
    chosen = None if isinstance(columns, slice) else columns
    size = len(beta) * (1 + len(centre))
    H = np.zeros((size, size))
    for block in blocks:
        gram = gram_of(block, centre, dtype, chosen)
        strategy.likelihood.add_hessian(H, block.logits(beta), block.weights, gram)
    return (H,)


class Gram(ABC):
    """This computes with A, which is X - centre behind a column of ones."""

    @abstractmethod
    def __call__(self, w: Floats) -> Floats:
        """Compute A' diag(w) A, for weights that are not negative."""

    @abstractmethod
    def quadratic_forms(self, M: Floats) -> Floats:
        """Compute a'Ma for each row a of A. M must be symmetric."""

    @abstractmethod
    def longest_row(self, divisors: Floats) -> float:
        """Give an upper bound on the squared length of any row of A / divisors."""

    def of_pairs(self, left: Floats, right: Floats) -> Floats:
        """Stack the Gram matrices for the weights left[i] * right[j], for each i < j in order."""
        pairs = zip(*np.triu_indices(len(left), 1), strict=True)
        return np.array([self(left[i] * right[j]) for i, j in pairs])


def gram_of(
    block: Block, centre: Floats, dtype: DTypeLike = np.float64, columns: Ints | None = None
) -> Gram:
    """Prepare a block's Gram matrices. `centre` is for the chosen columns, by default all."""
    X = block.X if columns is None else block.X[:, columns]
    if isinstance(X, np.ndarray) or X.shape[0] * X.shape[1] <= SMALL:
        return DenseGram.of(dense(X), centre, dtype)
    if columns is None and block.split is not None:
        return SparseGram(block.split, centre)
    return SparseGram(SplitMatrix(X), centre)


class DenseGram(Gram):
    """This keeps a copy of A, in the precision that is asked for."""

    def __init__(self, A: Floats) -> None:
        self.A = A

    @classmethod
    def of(cls, X: Floats, centre: Floats, dtype: DTypeLike = np.float64) -> "DenseGram":
        A = np.empty((len(X), 1 + len(centre)), dtype)
        A[:, 0] = 1.0
        A[:, 1:] = X
        A -= np.append(0.0, centre).astype(dtype)
        return cls(A)

    def __call__(self, w: Floats) -> Floats:
        """BLAS sees that B'B is symmetric, and computes only half of it."""
        B = self.A * np.sqrt(w).astype(self.A.dtype)[:, None]
        return B.T @ B

    def quadratic_forms(self, M: Floats) -> Floats:
        return np.vecdot(self.A @ M, self.A)

    def longest_row(self, divisors: Floats) -> float:
        scaled = self.A / divisors.astype(self.A.dtype)
        return float(np.vecdot(scaled, scaled).max())

    def of_pairs(self, left: Floats, right: Floats) -> Floats:
        """One large product, of all weights with all pairs of columns, beats many small ones."""
        rows, width = self.A.shape
        earlier, later = np.triu_indices(len(left), 1)
        first, second = np.triu_indices(width)
        at_once = PRODUCTS_AT_ONCE // max(len(first), len(earlier))
        if len(earlier) < MANY_WEIGHTS or at_once < FEWEST_ROWS_AT_ONCE:
            return super().of_pairs(left, right)
        triangles = np.zeros((len(earlier), len(first)), self.A.dtype)
        for start in range(0, rows, at_once):
            part = slice(start, start + at_once)
            weights = (left[earlier, part] * right[later, part]).astype(self.A.dtype, copy=False)
            triangles += weights @ products_of_pairs(self.A[part].T).T
        grams = np.empty((len(earlier), width, width))
        grams[:, first, second] = triangles
        grams[:, second, first] = triangles
        return grams


def products_of_pairs(vectors: Floats) -> Floats:
    """Multiply each vector by itself and by each later one, in the order of `np.triu_indices`."""
    vectors = np.ascontiguousarray(vectors)
    count, length = vectors.shape
    products = np.empty((count * (count + 1) // 2, length), vectors.dtype)
    start = 0
    for i, vector in enumerate(vectors):
        stop = start + count - i
        np.multiply(vector, vectors[i:], out=products[start:stop])
        start = stop
    return products


class SparseGram(Gram):
    """This centres the full columns at once. Centring the rest would make them dense.

    So it computes with U, in which the rest are not centred. A is U less `shift` in each row.
    """

    def __init__(self, split: SplitMatrix, centre: Floats) -> None:
        self.split = split
        self.full = DenseGram(split.full - np.append(0.0, centre[split.is_full]))
        self.full_places = split.full_places
        self.shift = np.append(0.0, np.where(split.is_full, 0.0, centre))

    def __call__(self, w: Floats) -> Floats:
        places = self.full_places
        weighted = self.full.A * w[:, None]
        rest_by_full = self.split.rest.T @ weighted
        full_by_full = self.full.A.T @ weighted
        half = self.split.half_gram_of_rest(w)
        half[1:, places] = rest_by_full
        half[np.ix_(places, places)] = full_by_full / 2
        # With u = U'w, the shift s takes away s u' + u s' - sum(w) s s'. BLAS does it in place.
        sums = half[0] + half[:, 0] - half[0, 0] * self.shift
        half = blas.dger(-1.0, self.shift, sums, a=half.T, overwrite_a=True)
        return np.add(half, half.T, order="C")

    def quadratic_forms(self, M: Floats) -> Floats:
        places = self.full_places
        rest = self.split.rest
        forms = self.full.quadratic_forms(M[np.ix_(places, places)])
        forms += 2 * np.vecdot(rest @ M[1:, places], self.full.A)
        forms += self.split.quadratic_forms_of_rest(M)
        shifted = M @ self.shift
        forms -= 2 * (self.full.A @ shifted[places] + rest @ shifted[1:])
        return forms + self.shift @ shifted

    def longest_row(self, divisors: Floats) -> float:
        """The square of a difference is at most twice the sum of the two squares."""
        of_rest = (self.split.squares_of_rest @ divisors[1:] ** -2).max()
        of_shift = np.sum((self.shift / divisors) ** 2)
        return self.full.longest_row(divisors[self.full_places]) + 2 * float(of_rest + of_shift)


class LogitCovariances:
    """This computes x' C x for each row x, where C is the covariance of two classes' parameters."""

    def __init__(self, covariance: Floats, scaling: Scaling) -> None:
        self.covariance = covariance
        self.scaling = scaling
        self.width = len(scaling.divisors)
        self.K = len(covariance) // self.width
        self.by_class = covariance.reshape(self.K, self.width, self.K, self.width)

    def of(self, block: Block) -> Floats:
        """Return the covariances of the rows' K logits, with shape (rows, K, K)."""
        if self.K == 1:
            gram = gram_of(block, self.scaling.centre)
            return gram.quadratic_forms(self._unscaled)[:, None, None]
        scaled = self.scaling.standardised(block.X)
        if self.K >= MANY_LOGITS:
            triangles = products_of_pairs(scaled.T).T @ self._by_pairs
        else:
            triangles = np.hstack([self._with_later_classes(scaled, k) for k in range(self.K)])
        # The result is symmetric, so only its upper triangle was computed.
        earlier, later = np.triu_indices(self.K)
        places = np.empty((self.K, self.K), int)
        places[earlier, later] = np.arange(len(earlier))
        places[later, earlier] = np.arange(len(earlier))
        return triangles.take(places, axis=1)

    @cached_property
    def _unscaled(self) -> Floats:
        return self.covariance / np.outer(self.scaling.divisors, self.scaling.divisors)

    def _with_later_classes(self, scaled: Floats, k: int) -> Floats:
        products = scaled @ self.by_class[k, :, k:].reshape(self.width, -1)
        return np.vecdot(products.reshape(len(scaled), -1, self.width), scaled[:, None])

    @cached_property
    def _by_pairs(self) -> Floats:
        """Return the factor of each pair of terms, with a column for each pair of classes."""
        earlier, later = np.triu_indices(self.K)
        first, second = np.triu_indices(self.width)
        matrices = self.by_class[earlier, :, later]
        factors = matrices[:, first, second] + matrices[:, second, first] * (first != second)
        return factors.T
