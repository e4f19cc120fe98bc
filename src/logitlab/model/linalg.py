"""Solving with Hessians, which may be badly scaled or singular."""

import numpy as np
from scipy.linalg import lapack

from logitlab.arrays import Floats


class Cholesky:
    """A factor of a positive semi-definite matrix, scaled to a unit diagonal.

    Aliased columns and the softmax make a Hessian singular. The gradient has no part in those
    directions, so a trace of damping leaves the step as it is.
    """

    def __init__(self, matrix: Floats) -> None:
        diagonal = matrix.diagonal()
        self.scale = 1.0 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        for damping in (1e-14, 1e-12, 1e-10, 1e-7, 1e-4, 1e-2, 1.0):
            scaled = matrix * self.scale
            scaled *= self.scale[:, None]
            np.fill_diagonal(scaled, 1.0 + damping)
            self.factor, failed = lapack.dpotrf(scaled.T, lower=True, overwrite_a=True)
            if not failed:
                break

    def solve(self, vector: Floats) -> Floats:
        return self.scale * lapack.dpotrs(self.factor, self.scale * vector, lower=True)[0]
