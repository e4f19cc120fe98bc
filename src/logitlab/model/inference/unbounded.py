"""A sandwich needs residuals, and separated rows have none that say anything.

So a term that separates the data gets no robust error. The other terms have finite estimates even
without Firth's penalty, and their sandwich rests on the rows that are not separated.
"""

import numpy as np

from logitlab.arrays import Floats, Mask
from logitlab.model.linalg import Cholesky
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.training import Status, train

# Where a fit without the penalty ends, an unbounded coefficient has about 1e10 times the variance
# that it has under the penalty. Any other has about the same.
LEAST_VARIANCE_RATIO = 1e3


def unbounded_coefficients(
    firth: Objective, theta: Floats, bread: Floats, contrasts: Floats
) -> Mask:
    """Mark the contrasts of the free parameters that have no maximum-likelihood estimate.

    `theta` is Firth's fit, and `bread` is the inverse of the information there.
    """
    likelihood = Objective(firth.rows, Penalty(), firth.scaling)
    fit = train(likelihood, Training(), start=theta)
    if fit.status == Status.CONVERGED:
        return np.zeros(len(contrasts), bool)
    if not fit.separation or fit.separation.kind != "quasi":
        return np.ones(len(contrasts), bool)
    free = likelihood.free_parameters
    information = likelihood.total_weight[0, 0] * likelihood.information(fit.theta)[free, free]
    variances = np.vecdot(Cholesky(information).solve(contrasts), contrasts)
    return variances > LEAST_VARIANCE_RATIO * np.vecdot(contrasts @ bread, contrasts)
