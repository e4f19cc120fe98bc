"""A softmax can afford a Hessian for each class long before it can afford the whole."""

import numpy as np
from numpy.typing import DTypeLike

from logitlab.arrays import Floats
from logitlab.model.curvature.exact import float32_suffices
from logitlab.model.kernels.shared import sums_by_class
from logitlab.model.linalg import TINY, Cholesky, inverse_of
from logitlab.model.objective import Objective


class ByClass:
    """This solves with a rough Hessian of a softmax, in which each class's own block is exact.

    A class is in doubt in its own region of the rows, so one covariance fits no class well. The
    blocks between classes, which are most of the exact Hessian's cost, are not computed. Once each
    class's columns are whitened, the classes are taken to be related as their logits are.
    """

    def __init__(self, objective: Objective, theta: Floats) -> None:
        self.family = objective.family
        logit_hessian, factors = _class_factors(objective, theta, np.float32)
        if not all(float32_suffices(factor) for factor in factors):
            logit_hessian, factors = _class_factors(objective, theta, np.float64)
        self.whitening = np.array([factor.whitening_matrix() for factor in factors])
        spreads = np.sqrt(logit_hessian.diagonal() + TINY)
        correlations = logit_hessian / np.outer(spreads, spreads)
        # They are singular along the spreads, which stand for raising all logits alike.
        flat = spreads / np.linalg.norm(spreads)
        self.among_classes = inverse_of(correlations + np.outer(flat, flat))

    def __call__(self, gradient: Floats) -> Floats:
        by_class = self.family.centre_classes(gradient.reshape(self.family.logits, -1))
        whitened = (self.whitening @ by_class[:, :, None])[:, :, 0]
        mixed = self.among_classes @ whitened
        step = (mixed[:, None, :] @ self.whitening)[:, 0, :]
        return self.family.centre_classes(step).reshape(gradient.shape)


def _class_factors(
    objective: Objective, theta: Floats, dtype: DTypeLike
) -> tuple[Floats, list[Cholesky]]:
    """Give the second derivatives by the logits, and factorise each class's block."""
    logit_hessian, blocks = objective.total(sums_by_class, theta, objective.inner.centre, dtype)
    divisors = objective.scaling.divisors
    blocks /= objective.total_weight * np.outer(divisors, divisors)
    blocks += np.diag(objective.l2[0, : objective.width])
    return logit_hessian, [Cholesky(block) for block in blocks]
