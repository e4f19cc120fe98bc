"""The two products with X, dense or sparse, that every pass is made of."""

import numpy as np

from logitlab.arrays import Floats, Matrix

# Dense products are made as stacks of small ones. BLAS then skips repacking X, and NumPy, which
# holds the interpreter's lock for a product with few outputs, lets the other threads run.
STACK = 64


def logits(X: Matrix, beta: Floats) -> Floats:
    """(logits, rows), from a `beta` of (logits, 1 + columns) with the intercept first."""
    if not isinstance(X, np.ndarray):
        z = np.ascontiguousarray((X @ beta[:, 1:].T).T)
    elif len(beta) == 1 or len(X) % STACK:
        z = beta[:, 1:] @ X.T
    else:
        z = np.empty((len(beta), len(X)))
        stacked = X.reshape(-1, STACK, X.shape[1])
        np.matmul(beta[:, 1:], stacked.mT, out=z.reshape(len(z), -1, STACK).swapaxes(0, 1))
    z += beta[:, :1]
    return z


def column_sums(weights: Floats, X: Matrix) -> Floats:
    """weights @ X, for weights of shape (sums, rows)."""
    if not isinstance(X, np.ndarray):
        return (X.T @ weights.T).T
    rows = STACK if len(weights) > 1 else 4 * STACK
    if len(X) % rows:
        return weights @ X
    stacked = weights.reshape(len(weights), -1, rows).swapaxes(0, 1)
    return (stacked @ X.reshape(-1, rows, X.shape[1])).sum(axis=0)
