"""A sandwich at Firth's estimates is too small, so it is computed without his penalty.

On separated data that fit has no end, but it has a limit. There the separated rows have no
residuals, so a term that separates them gets no error. The other terms have finite estimates, and
their sandwich rests on the other rows.
"""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Limit:
    """This is the fit at which a sandwich is computed."""

    theta: Floats
    bread: Floats  # the inverse of the information at theta
    is_separated: Mask  # marks the contrasts that have no finite estimate


def limit_without_penalty(
    firth: Objective, theta: Floats, bread: Floats, contrasts: Floats
) -> Limit:
    """Go on from Firth's fit, which has this theta and bread, to where the likelihood leads."""
    likelihood = Objective(firth.rows, Penalty(), firth.scaling)
    fit = train(likelihood, Training(), start=theta)
    is_quasi = fit.separation is not None and fit.separation.kind == "quasi"
    if fit.status != Status.CONVERGED and not is_quasi:
        return Limit(theta, bread, np.ones(len(contrasts), bool))
    free = likelihood.free_parameters
    information = likelihood.total_weight[0, 0] * likelihood.information(fit.theta)[free, free]
    factor = Cholesky(information)
    variances = np.vecdot(factor.solve(contrasts), contrasts)
    has_grown = variances > LEAST_VARIANCE_RATIO * np.vecdot(contrasts @ bread, contrasts)
    return Limit(fit.theta, factor.inverse(), has_grown & is_quasi)
