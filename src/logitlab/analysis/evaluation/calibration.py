"""Calibration asks whether, of the rows given a probability of 30%, about 30% are events.

A slope and an intercept answer in numbers. Two curves answer in a picture: one by groups of risk,
and a smooth one, which is a logistic regression of the outcome on a spline of the logit.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.special import log_softmax, logit

from logitlab.analysis.evaluation.estimates import (
    Z_95,
    Estimate,
    undefined,
    widening,
    wilson_interval,
)
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.arrays import Floats, Ints, Mask
from logitlab.data.table import SURVEY_DESIGN
from logitlab.features.steps.spline import spline_basis, spline_knots
from logitlab.model.fast.threads import one_blas_thread
from logitlab.model.losses import log_sigmoid, sigmoid
from logitlab.model.objective import LogLoss
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import centring
from logitlab.model.strategies import Binary
from logitlab.model.training import Status, train

LOG_ODDS_ROUNDING = 1e-9  # log-odds that are closer than this count as tied
# This ridge is too weak to move the slope. It spares the trainer a second search for separation.
NEGLIGIBLE_RIDGE = Penalty("ridge", 1e-14)
CERTAIN_LOG_ODDS = 50  # beyond these log-odds, a probability is 0 or 1 to within rounding
SMALLEST_CURVATURE = 1e-100  # prevents a division by zero when every prediction is certain
SHIFT_TOLERANCE = 1e-13  # of the calibration intercept, in log-odds
SHIFT_DECIMALS = 9  # Later ones are rounding error, which differs between processors.
MOST_SHIFT_STEPS = 5000  # An absurd logit makes a range that takes over a thousand halvings.

# A calibration curve is drawn by tenths of risk. Small data get fewer groups, because the
# observed rate of under 20 rows is mostly noise, but three are needed to show a bend.
MOST_GROUPS = 10
FEWEST_GROUPS = 3
ROWS_PER_GROUP = 20

MOST_SLOPE_STEPS = 100
MOST_HALVINGS = 50
STEP_TOLERANCE = 1e-7  # Newton's method squares the error, so the next step would be rounding.
LOSS_ROUNDING = 1e-12
# With less information for each observation, the predictions are constant or separate the classes.
LEAST_INFORMATION = 1e-12

SMOOTH_POINTS = 100
DRAWN_SHARES = (0.005, 0.995)  # Beyond these quantiles, a few rows would decide the curve.
MOST_REPEATS = 5  # More repeats predict the same rows again, and hardly move the curve.
MOST_ROWS_FOR_KNOTS = 20_000  # evenly spaced; more would not move the knots visibly
SUREST = 1e-9  # A probability is kept this far from 0 and 1, so that its logit is finite.
# These are the fewest rows of the rarer outcome for a curve, and for one with a second bend.
FEWEST_OUTCOMES = 15
OUTCOMES_FOR_FOUR_KNOTS = 100


def calibration_slope(log_odds: Floats, is_event: Mask, weight: Floats) -> Estimate:
    """Estimate the slope of a logistic regression of the outcome on the predicted log-odds.

    A slope below 1 means that the predictions are too extreme.
    """
    if not _classes_overlap(log_odds, is_event):
        return undefined(len(log_odds))
    rows = Rows(log_odds[:, None], is_event.astype(int), weight, Binary(2))
    objective = LogLoss(rows, NEGLIGIBLE_RIDGE, centring(rows))
    # Predictions that do better than even odds are seldom far from calibrated, so start at them.
    is_good_start = _loss_as_predicted(log_odds, is_event, weight) < np.log(2)
    start = objective.scaling.from_units(np.array([[0.0, 1.0]]))[0] if is_good_start else None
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


def common_slope(log_p: Floats, y: Ints, weight: Floats) -> Estimate:
    """Fit softmax(intercepts + slope * log_p) by Newton's method, and return the slope.

    `log_p` is shaped (classes, rows). With two classes, this is the usual calibration slope.
    A mean of each class's own slope would not serve. A rare or nearly separated class can have a
    slope of 50 by chance, and a wholly separated one has none.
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
    for _ in range(MOST_SLOPE_STEPS):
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


def calibration_intercept(log_odds: Floats, is_event: Mask, weight: Floats) -> Estimate:
    """Estimate the shift of all log-odds that makes the mean prediction equal the event rate.

    A shift above 0 means that the predictions are too low.
    """
    if is_event.all() or not is_event.any():
        return undefined(len(log_odds))
    from scipy.optimize import brentq  # slow to import, so only on use

    def unexpected_events(shift: float) -> float:
        return float(weight @ (is_event - sigmoid(log_odds + shift)))

    # A shift of this size makes every prediction 0, or every prediction 1.
    reach = 2 * np.abs(log_odds).max() + CERTAIN_LOG_ODDS
    # The search starts at 0, so that predictions that are certain and right get no shift.
    end = reach if unexpected_events(0.0) > 0 else -reach
    shift = brentq(unexpected_events, 0.0, end, xtol=SHIFT_TOLERANCE, maxiter=MOST_SHIFT_STEPS)
    shift = round(shift, SHIFT_DECIMALS) + 0.0
    p = sigmoid(log_odds + shift)
    curvature = weight @ (p * (1 - p)) + SMALLEST_CURVATURE
    return Estimate(float(shift), (is_event - p) / curvature, "any")


@dataclass(frozen=True)
class CalibrationCurve:
    """A curve holds the predicted and the observed rate at some points, from low risk to high."""

    predicted: Floats
    observed: Floats
    low: Floats  # the 95% interval of the observed rate
    high: Floats


def _forecasts(predictions: Predictions) -> tuple[Floats, Mask]:
    """Return each row's probability of the event, and whether that came true.

    With several classes, a row's likeliest class takes the place of the event.
    """
    p = predictions.p
    if predictions.is_binary:
        return p[1], predictions.y == 1
    return p.max(axis=0), predictions.y == p.argmax(axis=0)


def calibration_curve(predictions: Predictions) -> CalibrationCurve:
    """Compute the curve in groups of about equal size."""
    probability, came_true = _forecasts(predictions)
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
    if predictions.has_subjects:
        for position, number in enumerate(np.flatnonzero(is_filled)):
            rows = np.flatnonzero(group == number)
            of_subjects = _trials_of_subjects(predictions.take(rows), came_true[rows])
            trials[position] = min(trials[position], of_subjects)
    low, high = np.transpose(list(map(wilson_interval, observed, trials)))
    return CalibrationCurve(predicted, observed, low, high)


def _trials_of_subjects(predictions: Predictions, came_true: Mask) -> float:
    """Return how many independent trials would give as sure a rate (Korn and Graubard, 1998)."""
    weight = predictions.weight
    subjects = predictions.rows["unit"].nunique()
    if not predictions.rows["whole"].any():
        return np.inf
    if subjects == 1 or came_true.all() or not came_true.any():
        # Nothing shows how alike a subject's rows are, so each subject counts once.
        # Within strata, the variance of a constant could be zero.
        rows = predictions.rows.drop(columns=list(SURVEY_DESIGN), errors="ignore")
        unstratified = Predictions(predictions.log_p, rows)
        return 1 / unstratified.variance(np.full(len(weight), 1 / weight.sum()))
    rate = np.average(came_true, weights=weight)
    variance = predictions.variance((came_true - rate) / weight.sum()) * widening(predictions) ** 2
    return float(rate * (1 - rate) / variance) if variance else np.inf


def _risk_groups(probability: Floats, weight: Floats) -> Ints:
    """Return each row's group. Equal probabilities share a group, so some can be empty."""
    group_count = int(np.clip(len(probability) // ROWS_PER_GROUP, FEWEST_GROUPS, MOST_GROUPS))
    shares = np.linspace(0, 1, group_count + 1)[1:-1]
    edges = np.quantile(probability, shares, weights=weight, method="inverted_cdf")
    return edges.searchsorted(probability)


def smooth_calibration(repeats: Iterable[Predictions]) -> CalibrationCurve | None:
    """Fit the curve with its 95% band, to each repeat of a validation, and average the logits.

    There is no curve if an outcome is too rare, or if the predictions separate the outcomes.
    """
    used = list(islice(repeats, MOST_REPEATS))
    log_odds, came_true = _log_odds_and_outcomes(used[0])
    rarer_outcomes = np.bincount(came_true, used[0].observations, minlength=2).min()
    step = max(1, len(log_odds) // MOST_ROWS_FOR_KNOTS)
    sample = log_odds[::step]
    weight = used[0].weight[::step]
    lowest, highest = np.quantile(sample, DRAWN_SHARES, weights=weight, method="inverted_cdf")
    if rarer_outcomes < FEWEST_OUTCOMES or lowest == highest:
        return None

    # The knots go where outcomes are uncertain. Elsewhere all rows may have the same outcome.
    information = weight * sigmoid(sample) * sigmoid(-sample)
    knots = spline_knots(sample, information, 4 if rarer_outcomes >= OUTCOMES_FOR_FOUR_KNOTS else 3)
    predicted = np.linspace(sigmoid(lowest), sigmoid(highest), SMOOTH_POINTS)
    with one_blas_thread():
        fits = [_fit_smooth_curve(repeat, knots, logit(predicted)) for repeat in used]
    curves = [fit for fit in fits if fit is not None]
    if not curves:
        return None
    # Repeats share their rows, so the band of their mean is taken to be no narrower than theirs.
    observed, standard_error = np.mean(curves, axis=0)
    margin = Z_95 * standard_error
    return CalibrationCurve(
        predicted, sigmoid(observed), sigmoid(observed - margin), sigmoid(observed + margin)
    )


def _log_odds_and_outcomes(predictions: Predictions) -> tuple[Floats, Mask]:
    probability, came_true = _forecasts(predictions)
    return logit(probability.clip(SUREST, 1 - SUREST)), came_true


def _fit_smooth_curve(
    predictions: Predictions, knots: list[float], at: Floats
) -> tuple[Floats, Floats] | None:
    """Return the observed log-odds at these predicted ones, and their standard errors."""
    log_odds, came_true = _log_odds_and_outcomes(predictions)
    weight = predictions.weight
    terms = _spline_terms(log_odds, knots)
    rows = Rows(np.ascontiguousarray(terms[1:].T), came_true.astype(int), weight, Binary(2))
    objective = LogLoss(rows, Penalty("none"), centring(rows))
    fit = train(objective, Training())
    if fit.status != Status.CONVERGED:
        return None
    beta = objective.scaling.to_units(fit.theta)[0]

    p = sigmoid(beta @ terms)
    model_covariance = np.linalg.pinv((terms * (weight * p * (1 - p))) @ terms.T, hermitian=True)
    influence = model_covariance @ (terms * (came_true - p))
    # One more step of Newton's method settles the last digits.
    beta = beta + influence @ weight
    points = _spline_terms(at, knots)
    # The sandwich allows for subjects and sampling weights, but is too small where events are few.
    variances = [
        (points * (covariance @ points)).sum(axis=0)
        for covariance in (model_covariance, predictions.covariance(influence))
    ]
    return beta @ points, np.sqrt(np.max(variances, axis=0)) * widening(predictions)


def _spline_terms(log_odds: Floats, knots: list[float]) -> Floats:
    """Return a constant, the log-odds and their spline terms, shaped (terms, rows)."""
    line = [np.ones(len(log_odds)), log_odds]
    if not knots:
        return np.array(line)
    return np.vstack([*line, spline_basis(log_odds, knots).T])
