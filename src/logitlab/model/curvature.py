"""Newton's step divides the gradient by the Hessian. Here are two ways to do that.

`Exact` uses the Hessian itself. `Shared` uses a rough one that costs much less. Each is called
with a gradient, (problems, size), and returns minus the step that it suggests.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from logitlab.arrays import Floats
from logitlab.model.kernels.shared import shared_sums
from logitlab.model.linalg import TINY, Cholesky
from logitlab.model.objective import Objective

Solver = Callable[[Floats], Floats]
MOST_PARAMETERS = 4000  # of one problem's exact Hessian, which then takes 128 MB
FLOAT32_LIMIT = 1e-5  # the least eigenvalue that float32 can be trusted with
LEAST_VARIANCE = 1e-12  # below this share of the squared mean, a variance is rounding error


def fits_exactly(objective: Objective) -> bool:
    """Say whether the exact Hessians of all problems fit in memory together."""
    return objective.size**2 * objective.strategy.problems <= MOST_PARAMETERS**2


class Exact:
    """This solves with the Hessian at theta.

    With `rough`, the Hessian is summed in float32, which costs half. That serves unless it is
    nearly singular, and then it is summed again in float64.
    """

    def __init__(self, objective: Objective, theta: Floats, rough: bool = False) -> None:
        if rough:
            self.factors = _hessian_factors(objective, theta, np.float32)
            if all(_float32_suffices(factor) for factor in self.factors):
                return
        self.factors = _hessian_factors(objective, theta, np.float64)

    def __call__(self, gradient: Floats) -> Floats:
        by_problem = zip(self.factors, gradient, strict=True)
        return np.array([factor.solve(slope) for factor, slope in by_problem])


def _hessian_factors(objective: Objective, theta: Floats, dtype: DTypeLike) -> list[Cholesky]:
    """Factorise the Hessian of each problem."""
    H = objective.hessian(theta, dtype=dtype)
    objective.family.curve_flat_directions(H)
    return [Cholesky(matrix) for matrix in H]


def _float32_suffices(factor: Cholesky) -> bool:
    return factor.least_eigenvalue() > FLOAT32_LIMIT


class Shared:
    """This solves with a rough Hessian, in which all logits share one covariance of the columns.

    Each row adds to the true Hessian a Kronecker product of two matrices: the second derivatives
    by the logits, and the outer product of the row with itself. The rough Hessian averages each
    matrix over the rows before it takes the product, so that each can be inverted by itself.

    With `diagonal`, only the columns' variances are kept, which is all that wide data can afford.
    """

    def __init__(self, objective: Objective, theta: Floats, diagonal: bool) -> None:
        self.width = objective.width
        if diagonal:
            averages = _Averages(objective, theta, dtype=None)
            self.divide_by_columns = _variance_solver(averages)
        else:
            averages = _Averages(objective, theta, np.float32)
            factor = Cholesky(averages.covariance())
            if not _float32_suffices(factor):
                averages = _Averages(objective, theta, np.float64)
                factor = Cholesky(averages.covariance())
            self.divide_by_columns = _covariance_solver(factor)
        self.centres = averages.centres
        self.divide_by_logits = objective.family.logit_solver(
            averages.logit_hessian, averages.logit_variances, _inverse
        )

    def __call__(self, gradient: Floats) -> Floats:
        """Centred columns are uncorrelated with the intercept, so the two are solved apart."""
        by_logit = self.divide_by_logits(gradient.reshape(-1, self.width))
        by_intercept = by_logit[:, :1]
        by_centred_column = by_logit[:, 1:] - by_intercept * self.centres
        step = np.empty_like(by_logit)
        step[:, 1:] = self.divide_by_columns(by_centred_column)
        # The intercept takes back the shift that the coefficients' step makes at the centres.
        step[:, 0] = by_intercept[:, 0] - np.vecdot(step[:, 1:], self.centres)
        return step.reshape(gradient.shape)


class _Averages:
    """These are the averages that make the rough Hessian, from one pass over the rows.

    A row counts by its p (1 - p), so the columns are centred where the curvature is. With a
    `dtype`, the pass serves `covariance`. Without one, it serves `variances`.
    """

    def __init__(self, objective: Objective, theta: Floats, dtype: DTypeLike | None) -> None:
        family = objective.family
        origin = objective.inner.centre
        logit_hessian, column_sums, squares = objective.total(shared_sums, theta, origin, dtype)
        weight_by_logit = family.logit_variances(logit_hessian) + TINY
        weight = weight_by_logit.sum()

        self.logit_hessian = logit_hessian / objective.total_weight
        self.logit_variances = weight_by_logit / objective.total_weight

        means_by_logit = column_sums / weight_by_logit - origin
        self.scale = objective.inner.scale
        self.means = weight_by_logit[:, 0] @ means_by_logit / weight
        self.mean_squares = squares / weight
        self.centres = family.column_centres(means_by_logit, self.means) / self.scale
        # The columns' matrix is multiplied by the logits' one, so the ridge is divided by it.
        self.ridge = objective.l2[:, 1].mean() / self.logit_variances.mean()

    def variances(self) -> Floats:
        """Give the variance of each standardised column, with the ridge added."""
        variances = np.maximum(self.mean_squares - self.means**2, LEAST_VARIANCE * self.means**2)
        return variances / self.scale**2 + self.ridge

    def covariance(self) -> Floats:
        """Give the covariance of the standardised columns, with the ridge on its diagonal."""
        covariance = self.mean_squares[1:, 1:] - np.outer(self.means, self.means)
        covariance /= np.outer(self.scale, self.scale)
        covariance[np.diag_indices_from(covariance)] += self.ridge
        return covariance


def _variance_solver(averages: _Averages) -> Solver:
    variances = averages.variances()
    reciprocals = 1 / np.where(variances > TINY, variances, 1.0)
    return lambda gradient: reciprocals * gradient


def _covariance_solver(factor: Cholesky) -> Solver:
    inverse = factor.inverse()
    return lambda gradient: gradient @ inverse


def _inverse(matrix: Floats) -> Floats:
    return Cholesky(matrix).inverse()
