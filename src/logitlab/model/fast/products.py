"""These are the products with X whose plain form is slow."""

import numpy as np

from logitlab.arrays import Floats, Matrix

# NumPy holds the interpreter's lock for a product with few outputs. A stack of small products has
# many, and so lets the other threads run.
STACK = 64  # rows
SINGLE_SUM_STACK = 4 * STACK  # one sum is so little work that it needs more rows to pay


def column_sums(weights: Floats, X: Matrix) -> Floats:
    """Compute weights @ X, for weights of shape (sums, rows)."""
    if not isinstance(X, np.ndarray):
        return (X.T @ weights.T).T
    rows = STACK if len(weights) > 1 else SINGLE_SUM_STACK
    if len(X) % rows:
        return weights @ X
    stacked_weights = weights.reshape(len(weights), -1, rows).swapaxes(0, 1)
    stacked_X = X.reshape(-1, rows, X.shape[1])
    return (stacked_weights @ stacked_X).sum(axis=0)


def squared(X: Matrix) -> Matrix:
    """Square the cells of a CSR array. Unlike SciPy's `power`, this never sorts X in place."""
    return with_cells(X, X.data**2)


def with_cells(X: Matrix, values: Floats) -> Matrix:
    """Make a CSR array that stores these values in the places where X stores its own."""
    return type(X)((values, X.indices, X.indptr), shape=X.shape)
