"""A sparse design is often a few columns of numbers beside many indicators of levels.

Each part has its own quick route to a Hessian, as in the tabmat library. The numbers go to BLAS.
For the indicators, X'WX is a table of the weighted counts of each pair of levels.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints, Mask, Matrix

FULL_SHARE = 0.4  # a column that is filled in more of its rows than this is quicker as a dense one
GLANCE_ROWS = 200  # enough to tell a full column from a rare one
# The list of pairs is kept only while its memory is of the order of X's. A text has far more.
MOST_PAIRS_A_CELL = 3
CELLS_AT_ONCE = 2**20  # of a dense working array, which then takes 8 MB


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

    def gram_of_rest(self, w: Floats) -> Floats:
        """Compute S' diag(w) S, where S is `rest`."""
        if self._pairs is None:
            return (self.rest.T @ (sparse.diags_array(w) @ self.rest)).toarray()
        columns = self.X.shape[1]
        half = (self._pairs.T @ w).reshape(columns, columns)
        return half + half.T

    def quadratic_forms_of_rest(self, M: Floats) -> Floats:
        """Compute s'Ms for each row s of `rest`. M must be symmetric."""
        if self._pairs is not None:
            return 2 * (self._pairs @ M.ravel())
        at_once = max(1, CELLS_AT_ONCE // len(M))
        parts = (self.rest[row : row + at_once] for row in range(0, self.X.shape[0], at_once))
        return np.concatenate([part.multiply(part @ M).sum(axis=1) for part in parts])

    @cached_property
    def _pairs(self) -> Matrix | None:
        """List the product of each two cells in a row of `rest`, unless there are too many.

        The result is (rows, columns ** 2). Each pair is listed in one order only, and so the
        product of a cell with itself is halved.
        """
        S = self.rest
        rows, columns = S.shape
        lengths = np.diff(S.indptr).astype(np.int64)
        row_starts = np.append(0, np.cumsum(lengths * (lengths + 1) // 2))
        if row_starts[-1] > MOST_PAIRS_A_CELL * self.X.size:
            return None
        # A cell is paired with itself and with each later cell of its row.
        cells = np.arange(S.size)
        partners = np.repeat(S.indptr[1:], lengths) - cells
        with_itself = np.cumsum(partners) - partners
        second = np.arange(row_starts[-1]) - np.repeat(with_itself - cells, partners)
        products = np.repeat(S.data, partners) * S.data.take(second)
        products[with_itself] /= 2
        places = np.repeat(S.indices.astype(np.int64) * columns, partners)
        places += S.indices.take(second)
        return sparse.csr_array((products, places, row_starts), shape=(rows, columns**2))
