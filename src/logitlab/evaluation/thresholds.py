"""The threshold is the probability from which the event is predicted. It is chosen here."""

from typing import NamedTuple

import numpy as np

from logitlab.arrays import Floats
from logitlab.config import DecisionSettings
from logitlab.errors import UserError
from logitlab.evaluation.predictions import Predictions
from logitlab.evaluation.ranking import Ranking

EVEN_ODDS = 0.5  # at this threshold, the likelier of two classes is predicted
FLAGS_NOTHING = 1.0
GOAL_ROUNDING = 1e-12  # 9 hits of 10 must reach a goal of 0.9, however the sums were rounded
STORED_DIGITS = 10  # later digits differ between processors, and would change the model's hash


class ThresholdChoice(NamedTuple):
    value: float
    reason: str


def choose_threshold(predictions: Predictions, decision: DecisionSettings) -> ThresholdChoice:
    """Choose the threshold that the delivered model stores."""
    if not predictions.is_binary:
        if decision.costs or _has_goal(decision) or decision.threshold != EVEN_ODDS:
            raise UserError(
                "The decision settings are for two classes. With more, the likeliest is predicted. "
                "To set one class against the rest, use data.positive=CLASS."
            )
        return ThresholdChoice(EVEN_ODDS, "the likeliest class is predicted")
    if decision.costs:
        false_alarm_cost, miss_cost = decision.costs
        return ThresholdChoice(
            false_alarm_cost / (false_alarm_cost + miss_cost),
            f"a miss costs {miss_cost / false_alarm_cost:g} false alarms",
        )
    if not _has_goal(decision):
        return ThresholdChoice(decision.threshold, "as set")

    threshold = _threshold_for_goal(predictions, decision)
    if threshold is None:
        raise UserError(
            f"No threshold reaches a precision of {decision.precision:g}. Lower decision.precision."
        )
    if decision.recall:
        return ThresholdChoice(threshold, f"for a recall of {decision.recall:g}")
    return ThresholdChoice(threshold, f"for a precision of {decision.precision:g}")


def unseen_thresholds(
    predictions: Predictions, decision: DecisionSettings, threshold: float
) -> float | Floats:
    """Give each fold's rows the threshold that the other folds would have chosen.

    A threshold that was searched for would look too good on the rows that chose it.
    """
    fold_of_row = predictions.rows["fold"].to_numpy()
    folds = np.unique(fold_of_row)
    if not _has_goal(decision) or len(folds) == 1:
        return threshold
    thresholds = np.empty(len(fold_of_row))
    for fold in folds:
        chosen = _threshold_for_goal(predictions.where(fold_of_row != fold), decision)
        thresholds[fold_of_row == fold] = FLAGS_NOTHING if chosen is None else chosen
    return thresholds


def _has_goal(decision: DecisionSettings) -> bool:
    """Say whether the threshold must be searched for, to reach a recall or a precision."""
    return bool(decision.recall or decision.precision)


def _threshold_for_goal(predictions: Predictions, decision: DecisionSettings) -> float | None:
    """Find the highest threshold that gives the recall, or the lowest that gives the precision.

    The result is None if no threshold reaches the goal.
    """
    ranking = Ranking.of_class(predictions, 1)
    if decision.recall:
        reaches_goal = ranking.recall >= decision.recall - GOAL_ROUNDING
    else:
        assert decision.precision is not None
        reaches_goal = ranking.precision >= decision.precision - GOAL_ROUNDING
    ranks = np.flatnonzero(reaches_goal)
    if len(ranks) == 0:
        return None
    rank = ranks[0] if decision.recall else ranks[-1]
    # Halfway down to the next score, rounding cannot move a row across the threshold.
    scores = np.append(ranking.scores, 0.0)
    halfway = (scores[rank] + scores[rank + 1]) / 2
    return float(f"{halfway:.{STORED_DIGITS}g}")
