"""The threshold is the probability from which the event is predicted.

It is chosen here. A lower one finds more events and raises more false alarms, and the table of
thresholds and the decision curve show how many.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.evaluation.metrics import Scores
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.ranking import Ranking
from logitlab.arrays import Floats, Ints
from logitlab.config import DecisionSettings
from logitlab.errors import UserError

EVEN_ODDS = 0.5  # at this threshold, the likelier of two classes is predicted
FLAGS_NOTHING = 1.0
GOAL_ROUNDING = 1e-12  # 9 hits of 10 must reach a goal of 0.9, however the sums were rounded
STORED_DIGITS = 10  # later digits differ between processors, and would change the model's hash
THRESHOLD_FOLDS = 5  # of rows that were held out together; four fifths then choose each threshold

TABLE_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
SHOWN_DIGITS = 3  # Thresholds that agree in this many digits look like one in the report.
SHARES_FLAGGED = np.array([1, 2, *range(5, 101, 5)]) / 100
# The curve ends at 0.95, because the odds of a threshold grow without limit towards 1.
CURVE_THRESHOLDS = np.linspace(0.01, 0.95, 95)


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
    if threshold is None and decision.recall:
        raise UserError("These rows have no event, so decision.recall cannot choose a threshold.")
    if threshold is None:
        raise UserError(
            f"No threshold reaches a precision of {decision.precision:g}. Lower decision.precision."
        )
    if decision.recall:
        return ThresholdChoice(threshold, f"for a recall of {decision.recall:g}")
    return ThresholdChoice(threshold, f"for a precision of {decision.precision:g}")


def unseen_thresholds(
    predictions: Predictions, decision: DecisionSettings | None, threshold: float
) -> tuple[Predictions, float | Floats]:
    """Return the rows to score, and for each the threshold that the other folds would choose.

    A threshold that was searched for would look too good on the rows that chose it. Rows that
    were all held out together are therefore divided into folds first.
    """
    if decision is None or not _has_goal(decision):
        return predictions, threshold
    if predictions.rows["fold"].nunique() == 1:
        predictions = _in_folds(predictions)
    fold_of_row = predictions.rows["fold"].to_numpy()
    thresholds = np.full(len(fold_of_row), FLAGS_NOTHING)
    for fold in np.unique(fold_of_row):
        in_fold = fold_of_row == fold
        if in_fold.all():
            break  # A single observation leaves nothing that could choose its threshold.
        chosen = _threshold_for_goal(predictions.where(~in_fold), decision)
        if chosen is not None:
            thresholds[in_fold] = chosen
    return predictions, thresholds


def observation_counts(predictions: Predictions) -> Ints:
    """Return the number of independent observations into which each row may be divided."""
    counts = np.maximum(np.floor(predictions.weight), 1)
    return np.where(predictions.rows["whole"], 1, counts).astype(int)


def _in_folds(predictions: Predictions) -> Predictions:
    """Divide the rows into folds. A unit stays together, and a count is shared out at random."""
    rng = np.random.default_rng(0)  # The run's seed has already chosen which rows these are.
    unit = pd.factorize(predictions.rows["unit"])[0]
    if unit.max() == 0:  # Only the other rows of a lone unit can choose a row's threshold.
        unit = np.arange(len(unit))
    # Units are sorted by whether they have an event, so that each fold gets its share of those.
    has_event = np.bincount(unit, predictions.y) > 0
    order = np.lexsort((rng.permutation(len(has_event)), has_event))
    fold_of_unit = np.argsort(order) % THRESHOLD_FOLDS
    shares = np.eye(THRESHOLD_FOLDS)[fold_of_unit[unit]]  # (rows, folds)

    counts = observation_counts(predictions)
    is_divided = counts > 1
    even_chances = np.full(THRESHOLD_FOLDS, 1 / THRESHOLD_FOLDS)
    counts_by_fold = rng.multinomial(counts[is_divided], even_chances)
    shares[is_divided] = counts_by_fold / counts[is_divided, None]

    row, fold = np.nonzero(shares)
    weight = predictions.weight[row] * shares[row, fold]
    rows = predictions.rows.iloc[row].assign(weight=weight, fold=fold)
    return Predictions(predictions.log_p[:, row], rows)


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


@dataclass(frozen=True)
class ThresholdRow:
    """What happens if the event is predicted from one threshold. An undefined share is NaN."""

    threshold: float
    flagged: float  # the share of all rows
    recall: float
    precision: float
    specificity: float


def threshold_table(ranking: Ranking, model_threshold: float, scores: Scores) -> list[ThresholdRow]:
    """Tabulate the usual thresholds, with the model's own among them.

    The model's threshold may have been chosen on the ranked rows, where it would look too good.
    So its row comes from the model's `scores`, which allow for that.
    """
    as_shown = float(f"{model_threshold:.{SHOWN_DIGITS}g}")
    thresholds = np.setdiff1d(TABLE_THRESHOLDS, [as_shown])
    rows = [_row_of_scores(model_threshold, scores)]
    for threshold, hits, false_alarms in zip(
        thresholds, *ranking.flagged_at(thresholds), strict=True
    ):
        with np.errstate(invalid="ignore"):
            row = ThresholdRow(
                threshold=threshold,
                flagged=(hits + false_alarms) / ranking.total_weight,
                recall=hits / ranking.total_events,
                precision=hits / (hits + false_alarms),
                specificity=1 - false_alarms / ranking.total_non_events,
            )
        rows.append(row)
    return sorted(rows, key=lambda row: row.threshold)


def _row_of_scores(threshold: float, scores: Scores) -> ThresholdRow:
    return ThresholdRow(
        threshold=threshold,
        flagged=scores.confusion[:, 1].sum() / scores.confusion.sum(),
        recall=scores.metric("recall").value,
        precision=scores.metric("precision").value,
        specificity=scores.metric("specificity").value,
    )


def thresholds_by_share(ranking: Ranking | None) -> pd.DataFrame:
    """Make `thresholds.csv`, with the highest threshold that flags at least each share.

    Rows with equal scores are flagged together, so several shares may have one line.
    """
    names = ["threshold", "flagged", "recall", "precision", "specificity", "event_rate_not_flagged"]
    if ranking is None:
        return pd.DataFrame(columns=names)
    flagged = (ranking.hits + ranking.false_alarms) / ranking.total_weight
    ranks = np.unique(np.searchsorted(flagged, SHARES_FLAGGED - GOAL_ROUNDING))
    scores = np.append(ranking.scores, 0.0)
    missed = ranking.total_events - ranking.hits[ranks]
    cleared = ranking.total_non_events - ranking.false_alarms[ranks]
    with np.errstate(invalid="ignore"):
        columns = [
            (scores[ranks] + scores[ranks + 1]) / 2,
            flagged[ranks],
            ranking.hits[ranks] / ranking.total_events,
            ranking.precision[ranks],
            cleared / ranking.total_non_events,
            missed / (missed + cleared),
        ]
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


@dataclass(frozen=True)
class DecisionCurve:
    """The net benefit, at each threshold, of acting on the flagged rows and of acting on all."""

    thresholds: Floats
    of_model: Floats
    of_acting_on_all: Floats
    event_rate: float  # no policy can have a higher net benefit


def decision_curve(ranking: Ranking) -> DecisionCurve:
    """Compute the net benefit of Vickers and Elkin (2006).

    It is the share of hits, less the share of false alarms times the odds of the threshold.
    """
    hits, false_alarms = ranking.flagged_at(CURVE_THRESHOLDS)
    odds = CURVE_THRESHOLDS / (1 - CURVE_THRESHOLDS)
    event_rate = ranking.event_rate
    return DecisionCurve(
        thresholds=CURVE_THRESHOLDS,
        of_model=(hits - false_alarms * odds) / ranking.total_weight,
        of_acting_on_all=event_rate - (1 - event_rate) * odds,
        event_rate=event_rate,
    )
