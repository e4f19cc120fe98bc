"""These statistics describe a whole fit, and compare it with the model that has no predictors."""

import numpy as np
from scipy.special import chdtrc, xlogy

from logitlab.arrays import Floats
from logitlab.model.objective import Objective


def fit_statistics(objective: Objective, theta: Floats, parameters: int) -> dict[str, float]:
    """Give the log-likelihood and, if theta maximises it, the statistics that rest on that."""
    counts = objective.rows.class_weights
    n = counts.sum()
    log_likelihood = -n * objective.unpenalised_value(theta)[0]
    if not objective.maximises_likelihood:
        return {"log_likelihood": log_likelihood}

    # The null model gives every row the classes' shares, which takes only the intercepts.
    null_log_likelihood = xlogy(counts, counts / n).sum()
    null_parameters = len(counts) - 1
    chi2 = max(2 * (log_likelihood - null_log_likelihood), 0.0)
    degrees_of_freedom = parameters - null_parameters
    cox_snell = -np.expm1(-chi2 / n)
    highest_cox_snell = -np.expm1(2 * null_log_likelihood / n)
    return {
        "log_likelihood": log_likelihood,
        "aic": 2 * (parameters - log_likelihood),
        "bic": parameters * np.log(n) - 2 * log_likelihood,
        "lr_chi2": chi2,
        "lr_df": degrees_of_freedom,
        "lr_p": chdtrc(degrees_of_freedom, chi2),
        "r2_mcfadden": 1 - log_likelihood / null_log_likelihood,
        "r2_cox_snell": cox_snell,
        "r2_nagelkerke": cox_snell / highest_cox_snell,
    }
