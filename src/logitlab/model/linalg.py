"""This is linear algebra for Hessians, which may be badly scaled or singular."""

import numpy as np
from scipy.linalg import lapack

from logitlab.arrays import Floats, Mask

TINY = 1e-300  # nearly the least positive float, which stands in for zero as a divisor
ALIASED = 1e-11  # a column of which the others explain all but this share is their combination
# These are added to the unit diagonal, in turn, until the matrix can be factorised.
DAMPINGS = (1e-14, 1e-12, 1e-10, 1e-7, 1e-4, 1e-2, 1.0)
SINGULAR = 1e-16  # the least eigenvalue that is reported for a singular matrix: rounding error


class Cholesky:
    """This factorises a positive semi-definite matrix, after scaling it to a unit diagonal.

    Aliased columns make a Hessian singular. The gradient has no part in those directions, so a
    trace of damping leaves the step as it is.
    """

    def __init__(self, matrix: Floats) -> None:
        diagonal = matrix.diagonal()
        self.scale = 1.0 / np.sqrt(np.where(diagonal > TINY, diagonal, 1.0))
        for damping in DAMPINGS:
            scaled = matrix * self.scale
            scaled *= self.scale[:, None]
            np.fill_diagonal(scaled, 1.0 + damping)
            # The transpose is the same matrix in LAPACK's order, which saves a copy.
            self.factor, failed = lapack.dpotrf(scaled.T, lower=True, overwrite_a=True)
            if not failed:
                break
        self.damping = damping

    def solve(self, vectors: Floats) -> Floats:
        """Multiply one vector, or each row of a matrix, by the inverse."""
        if not vectors.size:  # A profile of a model's only parameter leaves nothing to solve.
            return vectors
        solutions, _ = lapack.dpotrs(self.factor, (self.scale * vectors).T, lower=True)
        return self.scale * solutions.T

    def inverse(self) -> Floats:
        lower, _ = lapack.dpotri(self.factor, lower=True)
        symmetric = lower.T + lower  # LAPACK leaves zeros above the diagonal
        np.fill_diagonal(symmetric, lower.diagonal())
        symmetric *= self.scale
        symmetric *= self.scale[:, None]
        return symmetric

    def whiten(self, vectors: Floats) -> Floats:
        """Transform each row v to a row w for which w'w is v' inv(matrix) v."""
        whitened, _ = lapack.dtrtrs(self.factor, (self.scale * vectors).T, lower=True)
        return whitened.T

    def whitening_matrix(self) -> Floats:
        """Give the triangular W for which W'W is the inverse, and W v is `whiten(v)`."""
        inverse_factor, _ = lapack.dtrtri(self.factor, lower=True)
        return inverse_factor * self.scale

    def log_determinant(self) -> float:
        return float(2 * np.log(self.factor.diagonal() / self.scale).sum())

    def least_eigenvalue(self) -> float:
        """Estimate it for the scaled matrix. It is about one over the worst variance inflation."""
        estimate, _ = lapack.dpocon(self.factor, 1.0, uplo="L")
        is_only_damping = not estimate > 2 * self.damping
        return SINGULAR if is_only_damping else float(estimate)


def is_positive_definite(matrix: Floats) -> bool:
    _, failed = lapack.dpotrf(matrix, lower=True)
    return not failed


def independent_columns(gram: Floats) -> Mask:
    """Mark the columns that are no combination of earlier ones, given their Gram matrix.

    This is Cholesky's method, which skips a column if the earlier ones leave nothing of it.
    """
    factor, failed = lapack.dpotrf(gram, lower=True)
    if not failed and (factor.diagonal() ** 2 > ALIASED * gram.diagonal()).all():
        return np.ones(len(gram), bool)  # Nothing is skipped, so LAPACK has done the same work.
    is_independent = np.zeros(len(gram), bool)
    L = np.zeros_like(gram)
    for j in range(len(gram)):
        unexplained = gram[j:, j] - L[j:, :j] @ L[j, :j]
        if unexplained[0] > ALIASED * gram[j, j]:
            is_independent[j] = True
            L[j:, j] = unexplained / np.sqrt(unexplained[0])
    return is_independent
