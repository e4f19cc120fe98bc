"""Firth's (1993) penalised likelihood, whose estimates are finite even on separated data."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from logitlab.arrays import Floats, Ints, dense
from logitlab.errors import UserError
from logitlab.model.linalg import Cholesky, independent_columns
from logitlab.model.losses import sigmoid
from logitlab.model.objective import Objective, Point
from logitlab.model.penalties import Penalty
from logitlab.model.products import logits
from logitlab.model.rows import AnyRows, Block
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import EVERY, Strategy

MOST_COLUMNS = 1000


def firth_applies(classes: int, columns: int) -> bool:
    return classes == 2 and columns <= MOST_COLUMNS


class FirthObjective(Objective):
    """The mean log-loss, less log det(X'WX) / 2 for each unit of weight."""

    def __init__(self, rows: AnyRows, penalty: Penalty, scaling: Scaling) -> None:
        if not firth_applies(rows.strategy.classes, rows.columns):
            raise UserError(
                f"penalty=firth is for two classes and up to {MOST_COLUMNS:,} terms, and here are "
                f"{rows.strategy.classes} and {rows.columns:,}. Use penalty=ridge."
            )
        super().__init__(rows, penalty, scaling)
        # An aliased column would make the determinant zero whatever the coefficients.
        information = self.information(self.zero())
        self.kept = np.flatnonzero(independent_columns(information))
        least = Cholesky(information[np.ix_(self.kept, self.kept)]).least_eigenvalue()
        self.noise = 1e-14 * self.size / (least * self.total_weight[0, 0])  # of the determinant

    def information(self, theta: Floats) -> Floats:
        return super().hessian(theta)[0]

    def at(self, theta: Floats) -> Point:
        plain = super().at(theta)
        log_det, slope, _ = self._terms(theta, with_curvature=False)
        value = plain.value - log_det / (2 * self.total_weight[0])
        return Point(theta, value, plain.gradient + slope)

    def hessian(
        self, theta: Floats, columns: slice | Ints = EVERY, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Approximate: each row counts 1 + h times, where h is its leverage."""
        return (self.information(theta) + self._terms(theta, with_curvature=True)[2])[None]

    def _terms(self, theta: Floats, with_curvature: bool) -> tuple[float, Floats, Floats]:
        total, kept = self.total_weight[0, 0], np.ix_(self.kept, self.kept)
        factor = Cholesky(total * self.information(theta)[kept])
        inverse = np.zeros((self.size, self.size))
        inverse[kept] = factor.inverse()
        slope, curvature = self.total(_leverage_sums, theta, self.inner, inverse, with_curvature)
        return factor.log_determinant(), slope / total, curvature / total


def _leverage_sums(
    strategy: Strategy,
    beta: Floats,
    scaling: Scaling,
    inverse: Floats,
    with_curvature: bool,
    blocks: Iterable[Block],
) -> tuple[Floats, Floats]:
    slope, curvature = np.zeros(len(inverse)), np.zeros_like(inverse)
    for block in blocks:
        (z,) = logits(block.X, beta)
        A = np.c_[np.ones(len(z)), (dense(block.X) - scaling.centre) / scaling.scale]
        variance = strategy.loss.variance(z)
        leverage = block.weighted(variance) * np.vecdot(A @ inverse, A)
        slope += (leverage * (sigmoid(z) - 0.5)) @ A
        if with_curvature:
            curvature += (A.T * (leverage * variance)) @ A
    return slope, curvature


def objective_for(rows: AnyRows, penalty: Penalty, scaling: Scaling) -> Objective:
    return (FirthObjective if penalty.name == "firth" else Objective)(rows, penalty, scaling)
