"""The probability from which the event is predicted."""

import numpy as np

from logitlab.arrays import Floats
from logitlab.config import DecisionSettings
from logitlab.errors import UserError
from logitlab.evaluation.predictions import Predictions
from logitlab.evaluation.ranking import Ranking


def choose_threshold(predictions: Predictions, decision: DecisionSettings) -> tuple[float, str]:
    """The threshold, and where it comes from."""
    if len(predictions.log_p) > 2:
        if decision.costs or decision.recall or decision.precision or decision.threshold != 0.5:
            raise UserError(
                "The decision settings are for two classes. With more, the likeliest is predicted. "
                "To set one class against the rest, use data.positive=CLASS."
            )
        return 0.5, "the likeliest class is predicted"
    if decision.costs:
        false_alarm, miss = decision.costs
        reason = f"a miss costs {miss / false_alarm:g} false alarms"
        return false_alarm / (false_alarm + miss), reason
    if not (decision.recall or decision.precision):
        return decision.threshold, "as set"
    threshold, reached = _searched(predictions, decision)
    if not reached:
        raise UserError(
            f"No threshold reaches a precision of {decision.precision:g}. Lower decision.precision."
        )
    goal = "recall" if decision.recall else "precision"
    return threshold, f"for a {goal} of {decision.recall or decision.precision:g}"


def unseen_thresholds(
    predictions: Predictions, decision: DecisionSettings, threshold: float
) -> float | Floats:
    """For scoring: each fold gets the threshold that the other folds would have chosen."""
    fold = predictions.rows["fold"].to_numpy()
    if not (decision.recall or decision.precision) or fold.min() == fold.max():
        return threshold
    thresholds = np.empty(len(fold))
    for k in np.unique(fold):
        thresholds[fold == k] = _searched(predictions.where(fold != k), decision)[0]
    return thresholds


def _searched(predictions: Predictions, decision: DecisionSettings) -> tuple[float, bool]:
    """The highest that gives the recall, or the lowest that gives the precision."""
    ranking = Ranking(np.exp(predictions.log_p[1]), predictions.y == 1, predictions.weight)
    if decision.recall:
        enough = np.flatnonzero(ranking.recall >= decision.recall - 1e-12)[:1]
    else:
        enough = np.flatnonzero(ranking.precision >= (decision.precision or 0) - 1e-12)[-1:]
    if not len(enough):
        return 1.0, False
    halfway = np.append(ranking.scores, 0.0)[enough[0] : enough[0] + 2].mean()  # to the next row
    return float(f"{halfway:.10g}"), True
