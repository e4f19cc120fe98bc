"""The cheapest rough Hessian has one covariance of the columns, or only their variances."""

from copy import copy
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from logitlab.arrays import Floats, Ints
from logitlab.model.curvature.exact import Solver, float32_suffices
from logitlab.model.kernels.shared import shared_sums
from logitlab.model.linalg import TINY, Cholesky, inverse_of
from logitlab.model.objective import Objective

LEAST_VARIANCE = 1e-12  # below this share of the squared mean, a variance is rounding error
# Beside the variances of sparse data, the correlations of this many full columns cost little.
MOST_CORRELATED_COLUMNS = 100
CORRELATED_ROWS = 2000  # enough to show those correlations roughly
CORRELATION_SHRINKAGE = 1e-3  # towards none, so that collinear columns ask for no endless step


class Shared:
    """This solves with a rough Hessian, in which all logits share one covariance of the columns.

    Each row adds to the true Hessian a Kronecker product of two matrices: the second derivatives
    by the logits, and the outer product of the row with itself. The rough Hessian averages each
    matrix over the rows before it takes the product, so that each can be inverted by itself.

    With `diagonal`, only the columns' variances are kept, which is all that wide data can afford.
    That suits the levels of a category, which share no row. The few numbers beside them are often
    correlated, so they keep their correlations.
    """

    def __init__(self, objective: Objective, theta: Floats, diagonal: bool) -> None:
        self.width = objective.width
        self.diagonal = diagonal
        self.averages = _Averages(objective, theta, None if diagonal else np.float32)
        if diagonal:
            self.correlated, self.correlations = _correlations_of_numbers(objective)
            self.divide_by_columns = self._column_solver(objective)
        else:
            factor = Cholesky(self.averages.covariance(objective))
            if not float32_suffices(factor):
                self.averages = _Averages(objective, theta, np.float64)
                factor = Cholesky(self.averages.covariance(objective))
            self.divide_by_columns = factor.solve
        self.divide_by_logits = objective.family.logit_solver(
            self.averages.logit_hessian, self.averages.logit_variances, inverse_of
        )

    def with_ridge_of(self, objective: Objective) -> Self:
        """Give the same rows' curvature under another ridge, which takes no pass over them."""
        other = copy(self)
        other.divide_by_columns = self._column_solver(objective)
        return other

    def __call__(self, gradient: Floats) -> Floats:
        """Centred columns are uncorrelated with the intercept, so the two are solved apart."""
        centres = self.averages.centres
        step = self.divide_by_logits(gradient.reshape(-1, self.width))
        by_centred_column = step[:, 1:] - step[:, :1] * centres
        step[:, 1:] = self.divide_by_columns(by_centred_column)
        # The intercept takes back the shift that the coefficients' step makes at the centres.
        step[:, 0] -= np.vecdot(step[:, 1:], centres)
        return step.reshape(gradient.shape)

    def _column_solver(self, objective: Objective) -> Solver:
        if not self.diagonal:
            return Cholesky(self.averages.covariance(objective)).solve
        ridge = self.averages.ridge(objective)
        variances = self.averages.variances()
        reciprocals = 1 / np.where(variances + ridge > TINY, variances + ridge, 1.0)
        columns = self.correlated
        if not len(columns):
            return lambda gradient: reciprocals * gradient
        spreads = np.sqrt(variances[columns])
        covariance = self.correlations * np.outer(spreads, spreads)
        inverse = inverse_of(covariance + ridge * np.eye(len(columns)))

        def solve(gradient: Floats) -> Floats:
            step = reciprocals * gradient
            step[:, columns] = gradient[:, columns] @ inverse
            return step

        return solve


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
        weight_by_problem = family.by_problem(weight_by_logit)
        weight = weight_by_problem.sum()

        self.logit_hessian = logit_hessian / objective.total_weight
        self.logit_variances = weight_by_logit / objective.total_weight

        means_by_problem = column_sums / weight_by_problem - origin
        self.scale = objective.inner.scale
        self.means = weight_by_problem[:, 0] @ means_by_problem / weight
        self.mean_squares = squares / weight
        self.centres = means_by_problem / self.scale

    def ridge(self, objective: Objective) -> float:
        """The columns' matrix is multiplied by the logits' one, so the ridge is divided by it."""
        return float(objective.l2[:, 1].mean() / self.logit_variances.mean())

    def variances(self) -> Floats:
        """Give the variance of each standardised column."""
        variances = np.maximum(self.mean_squares - self.means**2, LEAST_VARIANCE * self.means**2)
        return variances / self.scale**2

    def covariance(self, objective: Objective) -> Floats:
        """Give the covariance of the standardised columns, with the ridge on its diagonal."""
        covariance = self.mean_squares[1:, 1:] - np.outer(self.means, self.means)
        covariance /= np.outer(self.scale, self.scale)
        covariance[np.diag_indices_from(covariance)] += self.ridge(objective)
        return covariance


def _correlations_of_numbers(objective: Objective) -> tuple[Ints, Floats]:
    """Choose the full columns of sparse rows, and give their correlations in a sample.

    A lasso gets none, since its step must go downhill in each coefficient by itself.
    """
    rows = objective.rows
    columns = np.flatnonzero(rows.is_full if rows.is_sparse and objective.is_smooth else [])
    if not 1 < len(columns) <= MOST_CORRELATED_COLUMNS:
        return np.empty(0, int), np.empty((0, 0))
    numbers = rows.sample(CORRELATED_ROWS).X[:, columns].toarray()
    numbers -= numbers.mean(axis=0)
    numbers /= np.linalg.norm(numbers, axis=0) + TINY
    correlations = (1 - CORRELATION_SHRINKAGE) * (numbers.T @ numbers)
    np.fill_diagonal(correlations, 1.0)
    return columns, correlations
