"""How well a score puts events above non-events."""

import numpy as np

from logitlab.arrays import Floats, Mask
from logitlab.evaluation.estimates import Estimate, undefined


class Ranking:
    """The weight of events and of others at each distinct score, from the highest down."""

    def __init__(self, score: Floats, event: Mask, weight: Floats) -> None:
        negated, self.rank = np.unique(-score, return_inverse=True)
        self.scores, self.event = -negated, event
        self.events = np.bincount(self.rank, weight * event)
        self.others = np.bincount(self.rank, weight * ~event)
        self.hits, self.alarms = self.events.cumsum(), self.others.cumsum()  # at each threshold
        self.has_both = bool(self.hits[-1] and self.alarms[-1])

    @property
    def recall(self) -> Floats:
        return self.hits / (self.hits[-1] or 1.0)

    @property
    def false_alarm_rate(self) -> Floats:
        return self.alarms / (self.alarms[-1] or 1.0)

    @property
    def precision(self) -> Floats:
        return self.hits / (self.hits + self.alarms)

    def roc_auc(self) -> Estimate:
        """A row's influence is its placement among the other class (DeLong et al., 1988)."""
        if not self.has_both:
            return undefined(len(self.rank))
        m, n = self.hits[-1], self.alarms[-1]
        beats = 1 - (self.alarms - self.others / 2) / n
        beaten_by = (self.hits - self.events / 2) / m
        auc = self.events @ beats / m
        of_event = (beats - auc) / np.sqrt(m * max(m - 1, m / 2))
        of_other = (beaten_by - auc) / np.sqrt(n * max(n - 1, n / 2))
        return Estimate(auc, np.where(self.event, of_event[self.rank], of_other[self.rank]), "area")

    def average_precision(self) -> Estimate:
        if not self.has_both:
            return undefined(len(self.rank))
        m, precision = self.hits[-1], self.precision
        value = self.events @ precision / m
        # A row also changes the precision at every event that ranks with it or below it.
        pull = self.events / (self.hits + self.alarms)
        up, down = (part[::-1].cumsum()[::-1] for part in (pull, pull * precision))
        influence = self.event * (precision - value + up)[self.rank] - down[self.rank]
        return Estimate(value, influence / m, "share", m)
