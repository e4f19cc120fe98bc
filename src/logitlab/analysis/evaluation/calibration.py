"""Calibration asks whether, of the rows given a probability of 30%, about 30% are events."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from logitlab.analysis.evaluation.estimates import Z_95, Estimate, undefined, wilson_interval
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.arrays import Floats, Ints, Mask
from logitlab.model.losses import log_sigmoid, sigmoid
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import centring
from logitlab.model.strategies import Binary
from logitlab.model.training import train

LOG_ODDS_ROUNDING = 1e-9  # log-odds that are closer than this count as tied
# This ridge is too weak to move the slope. It spares the trainer a second search for separation.
NEGLIGIBLE_RIDGE = Penalty("ridge", 1e-14)
CERTAIN_LOG_ODDS = 50  # beyond these log-odds, a probability is 0 or 1 to within rounding
SMALLEST_CURVATURE = 1e-100  # prevents a division by zero when every prediction is certain
SHIFT_TOLERANCE = 1e-11  # of the calibration intercept, in log-odds
MOST_SHIFT_STEPS = 1100  # Bisection alone narrows any range of floats in fewer steps.

# A calibration curve is drawn by tenths of risk. Small data get fewer groups, because the
# observed rate of under 20 rows is mostly noise, but three are needed to show a bend.
MOST_GROUPS = 10
FEWEST_GROUPS = 3
ROWS_PER_GROUP = 20


def calibration_slope(log_odds: Floats, is_event: Mask, weight: Floats) -> Estimate:
    """Estimate the slope of a logistic regression of the outcome on the predicted log-odds.

    A slope below 1 means that the predictions are too extreme.
    """
    if not _classes_overlap(log_odds, is_event):
        return undefined(len(log_odds))
    rows = Rows(log_odds[:, None], is_event.astype(int), weight, Binary(2))
    objective = Objective(rows, NEGLIGIBLE_RIDGE, centring(rows))
    # Predictions that do better than even odds are seldom far from calibrated, so start at them.
    is_good_start = _loss_as_predicted(log_odds, is_event, weight) < np.log(2)
    start = objective.scaling.from_units(np.array([[0.0, 1.0]])) if is_good_start else None
    fit = train(objective, Training(), start=start)
    intercept, slope = objective.scaling.to_units(fit.theta)[0]

    p = sigmoid(intercept + slope * log_odds)
    curvature = weight * p * (1 - p)
    centred = log_odds - curvature @ log_odds / curvature.sum()
    influence = (is_event - p) * centred / (curvature @ centred**2)
    # The influences add up to one more step of Newton's method, which settles the last digits.
    return Estimate(slope + weight @ influence, influence, "any")


def _loss_as_predicted(log_odds: Floats, is_event: Mask, weight: Floats) -> float:
    log_odds_of_truth = np.where(is_event, log_odds, -log_odds)
    return float(-weight @ log_sigmoid(log_odds_of_truth) / weight.sum())


def _classes_overlap(log_odds: Floats, is_event: Mask) -> bool:
    """Say whether the log-odds of the two classes overlap. If not, the slope is infinite."""
    if is_event.all() or not is_event.any():
        return False
    of_events = log_odds[is_event]
    of_non_events = log_odds[~is_event]
    events_are_above = of_events.min() >= of_non_events.max() - LOG_ODDS_ROUNDING
    events_are_below = of_events.max() <= of_non_events.min() + LOG_ODDS_ROUNDING
    return not (events_are_above or events_are_below)


def calibration_intercept(log_odds: Floats, is_event: Mask, weight: Floats) -> Estimate:
    """Estimate the shift of all log-odds that makes the mean prediction equal the event rate.

    A shift above 0 means that the predictions are too low.
    """
    if is_event.all() or not is_event.any():
        return undefined(len(log_odds))
    high = np.abs(log_odds).max() + CERTAIN_LOG_ODDS
    low = -high
    shift = 0.0
    # This is Newton's method. A step that leaves the bracket of the root gives way to bisection.
    for _ in range(MOST_SHIFT_STEPS):
        p = sigmoid(log_odds + shift)
        unexpected_events = weight @ (is_event - p)
        curvature = weight @ (p * (1 - p)) + SMALLEST_CURVATURE
        step = float(unexpected_events / curvature)
        if min(abs(step), high - low) < SHIFT_TOLERANCE:
            break
        if step > 0:
            low = shift
        else:
            high = shift
        shift = shift + step if low < shift + step < high else (low + high) / 2
    return Estimate(float(shift), (is_event - p) / curvature, "any")


@dataclass(frozen=True)
class CalibrationCurve:
    """A curve holds the predicted and the observed rate at some points, from low risk to high."""

    predicted: Floats
    observed: Floats
    low: Floats  # the 95% interval of the observed rate
    high: Floats


def forecasts(predictions: Predictions) -> tuple[Floats, Mask]:
    """Return each row's probability of the event, and whether that came true.

    With several classes, a row's likeliest class takes the place of the event.
    """
    p = predictions.p
    if predictions.is_binary:
        return p[1], predictions.y == 1
    return p.max(axis=0), predictions.y == p.argmax(axis=0)


def calibration_curve(predictions: Predictions) -> CalibrationCurve:
    """Compute the curve in groups of about equal size."""
    probability, came_true = forecasts(predictions)
    weight = predictions.weight
    group = _risk_groups(probability, weight)
    is_filled = np.bincount(group, weight) > 0
    sizes = np.bincount(group, weight)[is_filled]
    predicted = np.bincount(group, weight * probability)[is_filled] / sizes
    observed = np.bincount(group, weight * came_true)[is_filled] / sizes
    # Repeated validation predicts the same rows again, which adds no evidence.
    # Unequal sampling weights also give less evidence than their sum (Kish, 1965).
    squared_weights = np.bincount(group, weight**2 / predictions.observations)[is_filled]
    trials = sizes**2 / squared_weights / predictions.rows["repeat"].nunique()
    if _has_subjects(predictions):
        for position, number in enumerate(np.flatnonzero(is_filled)):
            rows = np.flatnonzero(group == number)
            of_subjects = _trials_of_subjects(predictions.take(rows), came_true[rows])
            trials[position] = min(trials[position], of_subjects)
    low, high = np.transpose(list(map(wilson_interval, observed, trials)))
    return CalibrationCurve(predicted, observed, low, high)


def _has_subjects(predictions: Predictions) -> bool:
    """Say whether any observations of one repeat depend on each other."""
    rows = predictions.rows
    is_dependent = rows["whole"].to_numpy() & (rows["repeat"] == rows["repeat"].iloc[0]).to_numpy()
    has_counts = (predictions.observations[is_dependent].round() > 1).any()
    return bool(has_counts or not pd.Index(rows["unit"].to_numpy()[is_dependent]).is_unique)


def _trials_of_subjects(predictions: Predictions, came_true: Mask) -> float:
    """Return how many independent trials would give as sure a rate (Korn and Graubard, 1998)."""
    weight = predictions.weight
    subjects = predictions.rows["unit"].nunique()
    if not predictions.rows["whole"].any():
        return np.inf
    if subjects == 1 or came_true.all() or not came_true.any():
        # Nothing shows how alike a subject's rows are, so each subject counts once.
        return 1 / predictions.variance(np.full(len(weight), 1 / weight.sum()))
    rate = np.average(came_true, weights=weight)
    variance = predictions.variance((came_true - rate) / weight.sum()) * subjects / (subjects - 1)
    # A variance from few subjects is itself uncertain, which Student's t allows for.
    variance *= (stdtrit(subjects - 1, 0.975) / Z_95) ** 2
    return float(rate * (1 - rate) / variance) if variance else np.inf


def _risk_groups(probability: Floats, weight: Floats) -> Ints:
    """Return each row's group. Equal probabilities share a group, so some can be empty."""
    group_count = int(np.clip(len(probability) // ROWS_PER_GROUP, FEWEST_GROUPS, MOST_GROUPS))
    shares = np.linspace(0, 1, group_count + 1)[1:-1]
    edges = np.quantile(probability, shares, weights=weight, method="inverted_cdf")
    return edges.searchsorted(probability)
