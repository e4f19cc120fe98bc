"""With an offset, the model that has no predictors is the offset plus an intercept."""

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.model.losses import log_loss, sigmoid


def null_intercept(y: Ints, weight: Floats | None, offset: Floats) -> float:
    """Find the intercept at which the mean risk is the share of events. That fits best."""
    from scipy.optimize import brentq  # slow to import, so only on use

    share = np.average(y, weights=weight)
    log_odds = np.log(share / (1 - share))

    def excess_risk(intercept: float) -> float:
        return float(np.average(sigmoid(offset + intercept), weights=weight) - share)

    # At the first limit every risk is below the share, and at the second every risk is above it.
    return float(brentq(excess_risk, log_odds - offset.max() - 1, log_odds - offset.min() + 1))


def null_log_loss(y: Ints, weight: Floats | None, offset: Floats) -> float:
    """Return the mean log-loss of that model."""
    z = offset + null_intercept(y, weight, offset)
    return float(np.average(log_loss(z, y), weights=weight))
