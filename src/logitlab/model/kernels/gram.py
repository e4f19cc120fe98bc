"""Every Hessian is built from weighted Gram matrices, X' diag(w) X."""

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from logitlab.arrays import Floats, Matrix, dense

SMALL = 200_000  # cells up to which a dense product is quicker than a sparse one


class Gram:
    """This computes A' diag(w) A for any weights w. A is X - centre behind a column of ones."""

    def __init__(self, X: Matrix, centre: Floats, dtype: DTypeLike = np.float64) -> None:
        if X.shape[0] * X.shape[1] <= SMALL:
            X = dense(X)
        self.X = X
        self.centre = centre
        if isinstance(X, np.ndarray):
            self.A = np.empty((len(X), 1 + len(centre)), dtype)
            self.A[:, 0] = 1.0
            self.A[:, 1:] = X
            self.A -= np.append(0.0, centre).astype(dtype)

    def __call__(self, w: Floats) -> Floats:
        if isinstance(self.X, np.ndarray):
            return self._of_dense(w)
        return self._of_sparse(w)

    def _of_dense(self, w: Floats) -> Floats:
        """BLAS sees that B'B is symmetric, and computes only half of it."""
        B = self.A * np.sqrt(w).astype(self.A.dtype)[:, None]
        return B.T @ B

    def _of_sparse(self, w: Floats) -> Floats:
        """Centring would make X dense, so the centre is taken out of the product afterwards."""
        sums = self.X.T @ w
        centred_sums = sums - w.sum() * self.centre
        products = (self.X.T @ (sparse.diags_array(w) @ self.X)).toarray()
        products -= np.outer(sums, self.centre) + np.outer(self.centre, centred_sums)
        return np.block([[w.sum(), centred_sums], [centred_sums[:, None], products]])
