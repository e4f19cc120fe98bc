"""A statistic together with each observation's influence on it, from which intervals follow."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from logitlab.arrays import Floats, Mask
from logitlab.evaluation.predictions import Predictions

Z = 1.959963984540054  # for 95%


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: Floats
    kind: Literal["any", "positive", "area", "share"]
    trials: float = 0.0  # of a share

    def interval(self, predictions: Predictions) -> tuple[float, float]:
        value, se = self.value, np.sqrt(predictions.variance(self.influence))
        if self.kind == "share":
            # Wilson's interval, with as many trials as would give this standard error.
            n = value * (1 - value) / se**2 if 1e-9 < value < 1 - 1e-9 and se else self.trials
            spread = Z * np.sqrt(max(n * value * (1 - value), 0) + Z**2 / 4)
            low, high = (n * value + Z**2 / 2 + np.array([-spread, spread])) / (n + Z**2)
            return max(low, 0.0), min(high, 1.0)
        if self.kind == "positive" and value > 0:  # a loss is skewed, and its logarithm less so
            return value * np.exp(-Z * se / value), value * np.exp(min(Z * se / value, 700))
        if self.kind == "area":
            return max(value - Z * se, 0.0), min(value + Z * se, 1.0)
        return value - Z * se, value + Z * se


def undefined(rows: int) -> Estimate:
    return Estimate(np.nan, np.zeros(rows), "any")


def mean(values: Floats, weight: Floats) -> Estimate:
    value = float(np.average(values, weights=weight))
    return Estimate(value, (values - value) / weight.sum(), "positive")


def share(hits: Floats | Mask, trials: Floats | Mask, weight: Floats) -> Estimate:
    """The sum of the hits over the sum of the trials, and zero if there are no trials."""
    total = float(weight @ trials)
    value = float(weight @ hits) / total if total else 0.0
    return Estimate(value, (hits - value * trials) / (total or 1.0), "share", total)


def average(estimates: list[Estimate]) -> Estimate:
    """Over the classes for which the statistic is defined."""
    known = [estimate for estimate in estimates if np.isfinite(estimate.value)] or estimates[:1]
    value = sum(estimate.value for estimate in known) / len(known)
    influence = np.mean([estimate.influence for estimate in known], axis=0)
    return Estimate(value, influence, known[0].kind, sum(estimate.trials for estimate in known))
