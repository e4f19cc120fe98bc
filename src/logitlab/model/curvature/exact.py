"""The exact Hessian gives Newton's own step."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from logitlab.arrays import Floats
from logitlab.model.linalg import Cholesky
from logitlab.model.objective import Objective

Solver = Callable[[Floats], Floats]
MOST_PARAMETERS = 4000  # of one problem's exact Hessian, which then takes 128 MB
FLOAT32_LIMIT = 1e-5  # the least eigenvalue that float32 can be trusted with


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
            if all(float32_suffices(factor) for factor in self.factors):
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


def float32_suffices(factor: Cholesky) -> bool:
    return factor.least_eigenvalue() > FLOAT32_LIMIT
