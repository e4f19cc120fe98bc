"""A sparse design is often a few columns of numbers beside many indicators of levels.

Each part has its own quick route to a Hessian, as in the tabmat library. The numbers go to BLAS.
For the indicators, X'WX is a table of the weighted counts of each pair of levels.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints, Mask, Matrix
from logitlab.model.fast.products import squared, with_cells

FULL_SHARE = 0.4  # a column that is filled in more of its rows than this is quicker as a dense one
GLANCE_ROWS = 200  # enough to tell a full column from a rare one
# The list of pairs is kept only while its memory is of the order of X's. A text has far more.
MOST_PAIRS_A_CELL = 3
CELLS_AT_ONCE = 2**20  # of a dense working array, which then takes 8 MB
BAND_COLUMNS = 200  # in one sparse product; more would repeat more cells below the diagonal
DENSE_SHARE = 0.13  # of the cells, above which BLAS makes a Gram matrix sooner


def full_columns(X: Matrix) -> Mask:
    """Mark the columns of a CSR array that are better treated as dense."""
    return np.bincount(X.indices, minlength=X.shape[1]) > FULL_SHARE * X.shape[0]


class SplitMatrix:
    """This holds a CSR array in two parts, which are made when they are first needed."""

    def __init__(self, X: Matrix) -> None:
        self.X = X

    @cached_property
    def is_full(self) -> Mask:
        stride = max(1, self.X.shape[0] // GLANCE_ROWS)
        return full_columns(self.X[::stride])

    @cached_property
    def full_places(self) -> Ints:
        """Say where the columns of `full` stand among a logit's parameters."""
        return np.flatnonzero(np.append(True, self.is_full))

    @property
    def full(self) -> Floats:
        """Give the full columns as a dense array, behind a column of ones."""
        return self._parts[0]

    @property
    def rest(self) -> Matrix:
        """Give X with its full columns emptied, so that the others keep their numbers."""
        return self._parts[1]

    @cached_property
    def squares_of_rest(self) -> Matrix:
        return squared(self.rest)

    @cached_property
    def _parts(self) -> tuple[Floats, Matrix]:
        X = self.X
        new_columns = (np.cumsum(self.is_full) * self.is_full).astype(X.indices.dtype)
        column_of_cell = new_columns.take(X.indices)
        # The rest of the cells all land in the first column, which the ones then replace.
        shape = (X.shape[0], len(self.full_places))
        full = sparse.csr_array((X.data, column_of_cell, X.indptr), shape=shape).toarray()
        full[:, 0] = 1.0
        kept = np.flatnonzero(column_of_cell == 0)
        row_starts = np.searchsorted(kept, X.indptr).astype(X.indptr.dtype)
        rest = sparse.csr_array((X.data.take(kept), X.indices.take(kept), row_starts), X.shape)
        return full, rest

    def half_gram_of_rest(self, w: Floats) -> Floats:
        """Compute a matrix that gives S' diag(w) S when its transpose is added.

        S is `rest` behind a column of zeros, which leaves room for the intercept.
        """
        S = self.rest
        if self._pairs is None:
            return _half_gram(S, w)
        width = 1 + S.shape[1]
        half = self._pairs.T @ w
        diagonal = half[:: width + 1]
        diagonal[1:] += self.squares_of_rest.T @ w / 2
        return half.reshape(width, width)

    def quadratic_forms_of_rest(self, M: Floats) -> Floats:
        """Compute s'Ms for each row s of that S. M must be symmetric."""
        S = self.rest
        if self._pairs is not None:
            return 2 * (self._pairs @ M.ravel()) + self.squares_of_rest @ M.diagonal()[1:]
        M = np.ascontiguousarray(M[1:, 1:])
        at_once = max(1, CELLS_AT_ONCE // len(M))
        parts = (S[row : row + at_once] for row in range(0, S.shape[0], at_once))
        return np.concatenate([part.multiply(part @ M).sum(axis=1) for part in parts])

    @cached_property
    def _pairs(self) -> Matrix | None:
        """List the product of each cell of `rest` with each later one in its row.

        The result is (rows, (1 + columns) ** 2), or None if there are too many pairs.
        """
        S = self.rest
        width = 1 + S.shape[1]
        lengths = np.diff(S.indptr).astype(np.int64)
        row_starts = np.append(0, np.cumsum(lengths * (lengths - 1) // 2))
        pair_count = int(row_starts[-1])
        if pair_count > MOST_PAIRS_A_CELL * self.X.size:
            return None
        next_cells = np.arange(1, S.size + 1)
        partners = np.repeat(S.indptr[1:], lengths) - next_cells
        first_pairs = np.cumsum(partners) - partners
        second = np.repeat(next_cells - first_pairs, partners)
        second += np.arange(pair_count)
        products = np.repeat(S.data, partners)
        products *= S.data.take(second)
        index_type = sparse.get_index_dtype(maxval=max(width**2, pair_count))
        positions = S.indices.astype(index_type) + 1
        places = np.repeat(positions * width, partners)
        places += positions.take(second)
        shape = (S.shape[0], width**2)
        return sparse.csr_array((products, places, row_starts.astype(index_type)), shape)


def _half_gram(S: Matrix, w: Floats) -> Floats:
    """A thin S is multiplied in bands of columns, which leave out most of the lower half."""
    if S.size > DENSE_SHARE * S.shape[0] * S.shape[1]:
        B = S.toarray() * np.sqrt(w / 2)[:, None]
        return np.pad(B.T @ B, (1, 0))
    half = np.zeros((1 + S.shape[1],) * 2)
    weighted = with_cells(S, S.data * np.repeat(w, np.diff(S.indptr))).T.tocsr()
    for start in range(0, S.shape[1], BAND_COLUMNS):
        band = (weighted[start : start + BAND_COLUMNS] @ S[:, start:]).toarray()
        band[:, :BAND_COLUMNS] /= 2  # This square has both its halves, and is mirrored too.
        half[1 + start : 1 + start + BAND_COLUMNS, 1 + start :] = band
    return half
