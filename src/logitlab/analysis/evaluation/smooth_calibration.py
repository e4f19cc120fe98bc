"""A smooth calibration curve is a logistic regression of the outcome on a spline of the logit."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
from scipy.special import logit

from logitlab.analysis.evaluation.calibration import CalibrationCurve, forecasts
from logitlab.analysis.evaluation.estimates import Z_95
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.arrays import Floats, Mask
from logitlab.features.splines import spline_basis, spline_knots
from logitlab.model.losses import sigmoid
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import centring
from logitlab.model.strategies import Binary
from logitlab.model.threads import one_blas_thread
from logitlab.model.training import Status, train

POINTS = 100
DRAWN_SHARES = (0.005, 0.995)  # Beyond these quantiles, a few rows would decide the curve.
MOST_REPEATS = 5  # More repeats predict the same rows again, and hardly move the curve.
MOST_ROWS_FOR_KNOTS = 20_000  # evenly spaced; more would not move the knots visibly
SUREST = 1e-9  # A probability is kept this far from 0 and 1, so that its logit is finite.
# These are the fewest rows of the rarer outcome for a curve, and for one with a second bend.
FEWEST_OUTCOMES = 15
OUTCOMES_FOR_FOUR_KNOTS = 100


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
    predicted = np.linspace(sigmoid(lowest), sigmoid(highest), POINTS)
    with one_blas_thread():
        fits = [_fit(repeat, knots, logit(predicted)) for repeat in used]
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
    probability, came_true = forecasts(predictions)
    return logit(probability.clip(SUREST, 1 - SUREST)), came_true


def _fit(predictions: Predictions, knots: list[float], at: Floats) -> tuple[Floats, Floats] | None:
    """Return the observed log-odds at these predicted ones, and their standard errors."""
    log_odds, came_true = _log_odds_and_outcomes(predictions)
    weight = predictions.weight
    terms = _terms(log_odds, knots)
    rows = Rows(np.ascontiguousarray(terms[1:].T), came_true.astype(int), weight, Binary(2))
    objective = Objective(rows, Penalty("none"), centring(rows))
    fit = train(objective, Training())
    if fit.status != Status.CONVERGED:
        return None
    beta = objective.scaling.to_units(fit.theta)[0]

    p = sigmoid(beta @ terms)
    model_covariance = np.linalg.pinv((terms * (weight * p * (1 - p))) @ terms.T, hermitian=True)
    influence = model_covariance @ (terms * (came_true - p))
    # One more step of Newton's method settles the last digits.
    beta = beta + influence @ weight
    points = _terms(at, knots)
    # The sandwich allows for subjects and sampling weights, but is too small where events are few.
    variances = [
        (points * (covariance @ points)).sum(axis=0)
        for covariance in (model_covariance, predictions.covariance(influence))
    ]
    return beta @ points, np.sqrt(np.max(variances, axis=0))


def _terms(log_odds: Floats, knots: list[float]) -> Floats:
    """Return a constant, the log-odds and their spline terms, shaped (terms, rows)."""
    line = [np.ones(len(log_odds)), log_odds]
    if not knots:
        return np.array(line)
    return np.vstack([*line, spline_basis(log_odds, knots).T])
