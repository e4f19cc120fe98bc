"""A ranking shows how well a score puts the events above the other rows, and what that gains."""

from itertools import count

import numpy as np
import pandas as pd

from logitlab.analysis.evaluation.estimates import Estimate, undefined
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.arrays import Floats, Mask

TENTHS = 10
MOST_CUT_OFFS = 20


class Ranking:
    """The rows grouped by their distinct scores, from the highest score down.

    `events` and `non_events` hold the weight of the rows at each score. `hits` and `false_alarms`
    are their running sums: the weight that is flagged if that score is the threshold.
    """

    def __init__(self, score: Floats, is_event: Mask, weight: Floats) -> None:
        negated_scores, self.rank_of_row = np.unique(-score, return_inverse=True)
        self.scores = -negated_scores
        self.is_event = is_event
        self.events = np.bincount(self.rank_of_row, weight * is_event)
        self.non_events = np.bincount(self.rank_of_row, weight * ~is_event)
        self.hits = self.events.cumsum()
        self.false_alarms = self.non_events.cumsum()
        self.total_events = self.hits[-1]
        self.total_non_events = self.false_alarms[-1]

    @classmethod
    def of_class(cls, predictions: Predictions, k: int) -> "Ranking":
        """Rank the rows by their probability of class `k`, which counts as the event."""
        return cls(np.exp(predictions.log_p[k]), predictions.y == k, predictions.weight)

    @property
    def has_both_classes(self) -> bool:
        return bool(self.total_events > 0 and self.total_non_events > 0)

    @property
    def total_weight(self) -> float:
        return self.total_events + self.total_non_events

    @property
    def event_rate(self) -> float:
        return self.total_events / self.total_weight

    @property
    def recall(self) -> Floats:
        return self.hits / (self.total_events or 1.0)

    @property
    def false_alarm_rate(self) -> Floats:
        return self.false_alarms / (self.total_non_events or 1.0)

    @property
    def precision(self) -> Floats:
        return self.hits / (self.hits + self.false_alarms)

    def flagged_at(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """Return the weight of the hits and of the false alarms at each threshold."""
        scores_flagged = np.searchsorted(-self.scores, -thresholds, side="right")
        hits = np.append(0, self.hits)[scores_flagged]
        false_alarms = np.append(0, self.false_alarms)[scores_flagged]
        return hits, false_alarms

    def roc_auc(self) -> Estimate:
        """Estimate the chance that an event outranks a non-event, with a tie counted as half.

        A row's influence is its placement among the other class (DeLong et al., 1988).
        """
        if not self.has_both_classes:
            return undefined(len(self.rank_of_row))
        non_events_below = 1 - (self.false_alarms - self.non_events / 2) / self.total_non_events
        events_above = (self.hits - self.events / 2) / self.total_events
        auc = self.events @ non_events_below / self.total_events
        of_event = (non_events_below - auc) / _delong_divisor(self.total_events)
        of_non_event = (events_above - auc) / _delong_divisor(self.total_non_events)
        ranks = self.rank_of_row
        influence = np.where(self.is_event, of_event[ranks], of_non_event[ranks])
        return Estimate(auc, influence, "area")

    def ks(self) -> Estimate:
        """Estimate the Kolmogorov-Smirnov distance between the scores of events and non-events.

        The largest of many noisy gaps is too large on average, so it gets no interval.
        """
        if not self.has_both_classes:
            return undefined(len(self.rank_of_row))
        distance = np.abs(self.recall - self.false_alarm_rate).max()
        return Estimate(distance, np.zeros(len(self.rank_of_row)), "point")

    def average_precision(self) -> Estimate:
        """Estimate the mean, over the events, of the precision at each event's score."""
        if not self.has_both_classes:
            return undefined(len(self.rank_of_row))
        precision = self.precision
        value = self.events @ precision / self.total_events
        # A row also changes the precision at every event that ranks with it or below it. Any row
        # adds to the denominator there, and an event adds to the numerator too.
        events_per_flagged = self.events / (self.hits + self.false_alarms)
        through_numerator = _sum_from_here_down(events_per_flagged)
        through_denominator = _sum_from_here_down(events_per_flagged * precision)
        only_of_event = (precision - value + through_numerator)[self.rank_of_row]
        influence = self.is_event * only_of_event - through_denominator[self.rank_of_row]
        return Estimate(value, influence / self.total_events, "share", self.total_events)


def _delong_divisor(count: float) -> float:
    """Return sqrt(n (n - 1)), as in a sample variance, kept above zero for a single row."""
    return np.sqrt(count * max(count - 1, count / 2))


def _sum_from_here_down(by_rank: Floats) -> Floats:
    return by_rank[::-1].cumsum()[::-1]


def gains_table(ranking: Ranking, rows: float) -> pd.DataFrame:
    """Describe each tenth of the rows, from the highest risk down.

    Rows with equal scores have no order, so the tenths that they span share their events in
    proportion. A ranking may hold each row several times, so `rows` says how many there are.
    """
    weight = ranking.events + ranking.non_events
    weight_so_far = np.append(0, weight.cumsum())
    share_of_rows = np.arange(1, TENTHS + 1) / TENTHS
    ends = np.append(0, share_of_rows) * weight_so_far[-1]

    def mean_by_tenth(sum_by_score: Floats) -> Floats:
        running_sum = np.interp(ends, weight_so_far, np.append(0, sum_by_score.cumsum()))
        return np.diff(running_sum) / np.diff(ends)

    event_rate = mean_by_tenth(ranking.events.astype(float))
    lift = event_rate / (ranking.event_rate or np.nan)
    gain = lift.cumsum() / TENTHS
    return pd.DataFrame(
        {
            "tenth": np.arange(1, TENTHS + 1),
            "rows": rows / TENTHS,
            "events": event_rate * rows / TENTHS,
            "event_rate": event_rate,
            "mean_probability": mean_by_tenth(weight * ranking.scores),
            "share_of_rows": share_of_rows,
            "gain": gain,
            "lift": lift,
            "cumulative_lift": gain / share_of_rows,
        }
    )


def cut_off_table(points: Ranking) -> pd.DataFrame:
    """Say what follows from accepting the rows with at least so many points, at round cut-offs."""
    accepted_shares = (points.hits + points.false_alarms) / points.total_weight
    high, low = points.scores[np.searchsorted(accepted_shares, [0.02, 0.98])]
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step = next(step for step in steps if high - low < step * MOST_CUT_OFFS)
    cut_offs = np.arange(low // step * step, high + 1, step)
    events, non_events = points.flagged_at(cut_offs)
    accepted = events + non_events
    declined = np.where(cut_offs > points.scores[-1], points.total_weight - accepted, np.nan)
    columns = {
        "cut_off": cut_offs,
        "accepted": accepted / points.total_weight,
        "event_rate": events / accepted,
        "event_rate_of_declined": (points.total_events - events) / declined,
    }
    return pd.DataFrame(columns)
