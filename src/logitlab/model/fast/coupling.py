"""Pairwise coupling turns the answers of one-vs-one's models into probabilities of the classes.

This is the second method of Wu, Lin and Weng (2004). With r_ij the probability of class i against
class j, p minimises sum((r_ji p_i - r_ij p_j) ** 2) = 2 p'Qp subject to sum(p) = 1. So Qp is
constant, and (Q + 1) p is too.
"""

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.losses import LARGEST_EXPONENT

CELLS_AT_ONCE = 2**17  # each row needs a matrix, and this many cells stay in the cache
# On a smaller matrix, LAPACK spends more time on starting than on the arithmetic.
FEWEST_CLASSES_FOR_LAPACK = 50


def coupled(z: Floats, classes: int) -> Floats:
    """Turn the log-odds of each pair's later class, (pairs, rows), into (classes, rows)."""
    rows_at_once = max(1, CELLS_AT_ONCE // classes**2)
    starts = range(0, max(z.shape[1], 1), rows_at_once)
    matrices = (_matrices(z[:, start : start + rows_at_once], classes) for start in starts)
    p = np.hstack([_solve_each(A) for A in matrices])
    return p / p.sum(axis=0)


def _matrices(z: Floats, classes: int) -> Floats:
    """Give Q + 1 for each row, as (classes, classes, rows)."""
    earlier, later = np.triu_indices(classes, 1)
    odds = np.exp(np.clip(z, -LARGEST_EXPONENT, LARGEST_EXPONENT))
    of_earlier = 1.0 / (1.0 + odds)
    of_later = odds * of_earlier
    r = np.zeros((classes, classes, z.shape[1]))
    r[later, earlier] = of_later
    r[earlier, later] = of_earlier
    diagonal = np.arange(classes)
    A = r  # reused, since fresh memory costs more than this arithmetic
    A[diagonal, diagonal] = 1.0 + (r * r).sum(axis=0)
    A[later, earlier] = A[earlier, later] = 1.0 - of_later * of_earlier
    return A


def _solve_each(A: Floats) -> Floats:
    """Solve A x = 1 for positive definite matrices that lie along the last axis, overwriting A.

    Gaussian elimination needs no pivoting on such matrices, so all can take each step together.
    """
    if len(A) >= FEWEST_CLASSES_FOR_LAPACK:
        return np.linalg.solve(A.T, np.ones(len(A))).T
    x = np.ones(A.shape[1:])
    for j in range(len(A) - 1):
        below = slice(j + 1, None)
        factors = A[below, j] / A[j, j]
        A[below, below] -= factors[:, None] * A[j, below]
        x[below] -= factors * x[j]
    for j in reversed(range(len(A))):
        x[j] /= A[j, j]
        x[:j] -= A[:j, j] * x[j]
    return x
