"""Firth's (1993) penalised likelihood has finite estimates even on separated data."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from logitlab.arrays import Floats, Ints
from logitlab.errors import UserError
from logitlab.model.blocks import Block
from logitlab.model.linalg import Cholesky, independent_columns
from logitlab.model.losses import sigmoid
from logitlab.model.objective import Objective, Point
from logitlab.model.penalties import Penalty
from logitlab.model.rows import AnyRows
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import EVERY, Strategy

MOST_COLUMNS = 1000  # every evaluation inverts a matrix of this size
# Each parameter adds this much rounding error to the log-determinant, times the condition number.
DETERMINANT_ROUNDING = 1e-14


def objective_for(rows: AnyRows, penalty: Penalty, scaling: Scaling) -> Objective:
    """Make the objective that this penalty needs."""
    if penalty.reduces_bias:
        return FirthObjective(rows, penalty, scaling)
    return Objective(rows, penalty, scaling)


def firth_applies(classes: int, columns: int) -> bool:
    return classes == 2 and columns <= MOST_COLUMNS


class FirthObjective(Objective):
    """This is the mean log-loss, less log det(X'WX) / 2 for each unit of weight."""

    is_sum_over_rows = False  # the determinant joins all rows
    hessian_is_exact = False
    maximises_likelihood = False
    suits_wald_tests = False  # where this method is needed, the likelihood is far from quadratic

    def __init__(self, rows: AnyRows, penalty: Penalty, scaling: Scaling) -> None:
        if not firth_applies(rows.strategy.classes, rows.columns):
            raise UserError(
                f"penalty=firth is for two classes and up to {MOST_COLUMNS:,} terms, and here are "
                f"{rows.strategy.classes} and {rows.columns:,}. Use penalty=ridge."
            )
        super().__init__(rows, penalty, scaling)
        self._weight = self.total_weight[0, 0]
        # An aliased column would make the determinant zero whatever the coefficients.
        information = self.information(self.zero())
        independent = np.flatnonzero(independent_columns(information))
        self._unaliased = np.ix_(independent, independent)
        least_eigenvalue = Cholesky(information[self._unaliased]).least_eigenvalue()
        self.noise = DETERMINANT_ROUNDING * self.size / (least_eigenvalue * self._weight)

    @property
    def profiling_work(self) -> float:
        """Every evaluation also builds and inverts the information."""
        return super().profiling_work * (self.size / 3)

    def on(self, rows: AnyRows, penalty: Penalty | None = None) -> Objective:
        return objective_for(rows, penalty or self.penalty, self.scaling)

    def at(self, theta: Floats) -> Point:
        unpenalised = super().at(theta)
        log_determinant, slope, _ = self._penalty_terms(theta, with_curvature=False)
        value = unpenalised.value - log_determinant / (2 * self._weight)
        return Point(theta, value, unpenalised.gradient + slope)

    def log_loss(self, point: Point) -> None:
        """A point does not record how much of its value is the determinant's."""

    def hessian(
        self, theta: Floats, columns: slice | Ints = EVERY, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Approximate the Hessian by counting each row 1 + h times, where h is its leverage."""
        _, _, curvature = self._penalty_terms(theta, with_curvature=True)
        return (self.information(theta) + curvature)[None]

    def _penalty_terms(self, theta: Floats, with_curvature: bool) -> tuple[float, Floats, Floats]:
        """Compute log det(X'WX), and the penalty's gradient and approximate Hessian."""
        factor = Cholesky(self._weight * self.information(theta)[self._unaliased])
        inverse = np.zeros((self.size, self.size))
        inverse[self._unaliased] = factor.inverse()
        slope, curvature = self.total(_leverage_sums, theta, self.inner, inverse, with_curvature)
        return factor.log_determinant(), slope / self._weight, curvature / self._weight


def _leverage_sums(
    strategy: Strategy,
    beta: Floats,
    scaling: Scaling,
    inverse_information: Floats,
    with_curvature: bool,
    blocks: Iterable[Block],
) -> tuple[Floats, Floats]:
    """Firth's penalty acts as if each row gained h / 2 events and h / 2 non-events."""
    slope = np.zeros(len(inverse_information))
    curvature = np.zeros_like(inverse_information)
    for block in blocks:
        (z,) = strategy.family.block_logits(beta, block)
        A = scaling.standardised(block.X)
        variance = strategy.loss.variance(z)
        leverage = block.weighted(variance) * np.vecdot(A @ inverse_information, A)
        slope += (leverage * (sigmoid(z) - 0.5)) @ A
        if with_curvature:
            curvature += (A.T * (leverage * variance)) @ A
    return slope, curvature
