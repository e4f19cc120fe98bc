"""Solving with Hessians, which may be badly scaled or singular."""

import numpy as np
from scipy.linalg import lapack

from logitlab.arrays import Floats, Mask

ALIASED = 1e-11  # a column of which the others explain all but this share is their combination


class Cholesky:
    """A factor of a positive semi-definite matrix, scaled to a unit diagonal.

    Aliased columns make a Hessian singular. The gradient has no part in those directions, so a
    trace of damping leaves the step as it is.
    """

    def __init__(self, matrix: Floats) -> None:
        diagonal = matrix.diagonal()
        self.scale = 1.0 / np.sqrt(np.where(diagonal > 1e-300, diagonal, 1.0))
        for damping in (1e-14, 1e-12, 1e-10, 1e-7, 1e-4, 1e-2, 1.0):
            scaled = matrix * self.scale
            scaled *= self.scale[:, None]
            scaled.flat[:: len(scaled) + 1] = 1.0 + damping
            self.factor, failed = lapack.dpotrf(scaled.T, lower=True, overwrite_a=True)
            if not failed:
                break
        self.damping = damping

    def solve(self, vectors: Floats) -> Floats:
        """For one vector, or for each row."""
        return self.scale * lapack.dpotrs(self.factor, (self.scale * vectors).T, lower=True)[0].T

    def inverse(self) -> Floats:
        lower = lapack.dpotri(self.factor, lower=True)[0]
        return (lower + np.tril(lower, -1).T) * self.scale * self.scale[:, None]

    def log_determinant(self) -> float:
        return float(2 * np.log(self.factor.diagonal() / self.scale).sum())

    def least_eigenvalue(self) -> float:
        """Roughly, and of the scaled matrix: one over the largest variance inflation."""
        least = float(lapack.dpocon(self.factor, 1.0, uplo="L")[0])
        return least if least > 2 * self.damping else 1e-16


def independent_columns(gram: Floats) -> Mask:
    """The columns that are no combination of earlier ones: Cholesky's method, skipping those."""
    keep, L = np.zeros(len(gram), bool), np.zeros_like(gram)
    for j in range(len(gram)):
        unexplained = gram[j:, j] - L[j:, :j] @ L[j, :j]
        if unexplained[0] > ALIASED * gram[j, j]:
            keep[j], L[j:, j] = True, unexplained / np.sqrt(unexplained[0])
    return keep
