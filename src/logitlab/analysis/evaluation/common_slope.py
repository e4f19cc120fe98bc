"""Several classes share one calibration slope: the factor by which all logits should be scaled.

A mean of each class's own slope would not serve. A rare or nearly separated class can have a slope
of 50 by chance, and a wholly separated one has none. Here every row counts by what it can tell.
"""

import numpy as np
from scipy.special import log_softmax

from logitlab.analysis.evaluation.estimates import Estimate, undefined
from logitlab.arrays import Floats, Ints

MOST_STEPS = 100
MOST_HALVINGS = 50
STEP_TOLERANCE = 1e-7  # Newton's method squares the error, so the next step would be rounding.
LOSS_ROUNDING = 1e-12
# With less information for each observation, the predictions are constant or separate the classes.
LEAST_INFORMATION = 1e-12


def common_slope(log_p: Floats, y: Ints, weight: Floats) -> Estimate:
    """Fit softmax(intercepts + slope * log_p) by Newton's method, and return the slope.

    `log_p` is shaped (classes, rows). With two classes, this is the usual calibration slope.
    """
    class_weights = np.bincount(y, weight, minlength=len(log_p))
    is_present = class_weights > 0  # An absent class has an intercept of minus infinity.
    log_p = log_p[is_present]
    y = np.maximum(np.cumsum(is_present) - 1, 0)[y]
    class_weights = class_weights[is_present]
    truth = (y, np.arange(len(y)))

    def recalibrated(theta: Floats) -> tuple[float, Floats, Floats]:
        log_q = log_softmax(theta[:-1, None] + theta[-1] * log_p, axis=0)
        return -np.average(log_q[truth], weights=weight), theta, log_q

    as_predicted = np.append(np.zeros(len(log_p)), 1.0)
    without_predictors = np.append(np.log(class_weights), 0.0)
    starts = map(recalibrated, (as_predicted, without_predictors))
    loss, theta, log_q = min(starts, key=lambda start: start[0])
    for _ in range(MOST_STEPS):
        q = np.exp(log_q)
        centred = log_p - (q * log_p).sum(axis=0)
        expected = q @ weight
        # The Hessian has a block of the intercepts, their coupling to the slope, and a corner.
        inverse = np.linalg.pinv(np.diag(expected) - (q * weight) @ q.T, 1e-12, hermitian=True)
        coupling = (q * centred) @ weight
        shifts = inverse @ coupling  # how far the intercepts fall as the slope rises by 1
        information = ((q * centred**2) @ weight).sum() - coupling @ shifts
        if not information > LEAST_INFORMATION * weight.sum():
            break
        influence = (centred[truth] - shifts[y] + shifts @ q) / information
        slope_step = weight @ influence
        step = np.append(inverse @ (class_weights - expected) - shifts * slope_step, slope_step)
        if np.abs(step).max() < STEP_TOLERANCE * (1 + abs(theta[-1])):
            return Estimate(float(theta[-1] + slope_step), influence, "any")
        for halvings in range(MOST_HALVINGS):
            trial = recalibrated(theta + step / 2**halvings)
            if trial[0] <= loss + LOSS_ROUNDING:
                break
        loss, theta, log_q = trial
    return undefined(len(y))
