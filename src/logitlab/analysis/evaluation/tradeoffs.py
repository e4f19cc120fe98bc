"""A lower threshold finds more events and raises more false alarms. This module shows how many."""

from dataclasses import dataclass

import numpy as np

from logitlab.analysis.evaluation.metrics import Scores
from logitlab.analysis.evaluation.ranking import Ranking
from logitlab.arrays import Floats

TABLE_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
SHOWN_DIGITS = 3  # Thresholds that agree in this many digits look like one in the report.
# The curve ends at 0.95, because the odds of a threshold grow without limit towards 1.
CURVE_THRESHOLDS = np.linspace(0.01, 0.95, 95)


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
