"""Whether probabilities mean what they say."""

import numpy as np

from logitlab.arrays import Floats, Mask
from logitlab.evaluation.estimates import Estimate, undefined
from logitlab.model.losses import sigmoid
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import centring
from logitlab.model.strategies import Binary
from logitlab.model.training import train


def calibration_slope(z: Floats, event: Mask, weight: Floats) -> Estimate:
    """Of the outcome on the predicted log-odds. Below 1, the predictions are too extreme."""
    inside, outside = z[event], z[~event]
    if not (len(inside) and len(outside)):
        return undefined(len(z))
    if inside.min() >= outside.max() - 1e-9 or inside.max() <= outside.min() + 1e-9:  # separated
        return undefined(len(z))
    rows = Rows(z[:, None], event.astype(int), weight, Binary(2))
    objective = Objective(rows, Penalty("ridge", 1e-14), centring(rows))
    ((intercept, slope),) = objective.scaling.to_units(train(objective, Training()).theta)
    p = sigmoid(intercept + slope * z)
    curvature = weight * p * (1 - p)
    centred = z - curvature @ z / curvature.sum()
    return Estimate(slope, (event - p) * centred / (curvature @ centred**2), "any")


def calibration_intercept(z: Floats, event: Mask, weight: Floats) -> Estimate:
    """What, added to every log-odds, makes the mean prediction right. Above 0, it was too low."""
    if event.all() or not event.any():
        return undefined(len(z))
    from scipy.optimize import brentq

    reach = np.abs(z).max() + 50
    shift = brentq(
        lambda a: weight @ (event - sigmoid(z + a)), -reach, reach, xtol=1e-10, disp=False
    )
    p = sigmoid(z + shift)
    return Estimate(shift, (event - p) / (weight @ (p * (1 - p)) + 1e-100), "any")


def reliability(p: Floats, event: Mask, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Mean prediction, observed rate and weight, in up to ten groups of about equal size."""
    levels = np.linspace(0, 1, int(np.clip(len(p) // 20, 3, 10)) + 1)[1:-1]
    group = np.quantile(p, levels, weights=weight, method="inverted_cdf").searchsorted(p)
    sizes = np.bincount(group, weight).astype(float)
    predicted, observed = (np.bincount(group, weight * v)[sizes > 0] for v in (p, event))
    return predicted / sizes[sizes > 0], observed / sizes[sizes > 0], sizes[sizes > 0]
