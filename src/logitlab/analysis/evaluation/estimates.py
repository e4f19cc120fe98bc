"""An estimate is a statistic with each row's influence on it, from which its interval follows.

A row's influence is the derivative of the statistic by the row's weight. The sum of the squared
influences estimates the statistic's variance, so no resampling is needed. A difference between two
models is estimated on paired rows, or on blocks of them.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.arrays import Floats, Mask

Z_95 = 1.959963984540054  # 95% of a normal distribution lies within this many standard deviations
SHARE_ROUNDING = 1e-9  # a share this close to 0 or 1 differs from it only by rounding
LARGEST_EXPONENT = 700  # the exponential of a larger number comes close to overflowing


@dataclass(frozen=True)
class Estimate:
    """A statistic and its influences. Its `kind` says which values its interval may reach.

    A statistic of the kind "point" has no valid interval.
    """

    value: float
    influence: Floats  # (rows,)
    kind: Literal["any", "positive", "area", "share", "point"]
    trials: float = 0.0  # the denominator, if the statistic is a share
    is_trial: Floats | Mask | None = None  # how much of each row is in that denominator

    def interval(self, predictions: Predictions) -> tuple[float, float]:
        """Return the 95% interval, given the predictions from which the statistic came."""
        if self.kind == "point" or (self.kind == "positive" and self.value == 0):
            return np.nan, np.nan
        standard_error = np.sqrt(predictions.variance(self.influence)) * widening(predictions)
        if self.kind == "share":
            low, high = wilson_interval(
                self.value, self._effective_trials(standard_error, predictions)
            )
            return max(low, 0.0), min(high, 1.0)
        margin = Z_95 * standard_error
        if self.kind == "positive":
            # A loss is skewed, and its logarithm less so.
            log_margin = min(margin / self.value, LARGEST_EXPONENT)
            return self.value * np.exp(-log_margin), self.value * np.exp(log_margin)
        if self.kind == "area":
            return max(self.value - margin, 0.0), min(self.value + margin, 1.0)
        return self.value - margin, self.value + margin

    def _effective_trials(self, standard_error: float, predictions: Predictions) -> float:
        """Return the number of independent trials that would give this standard error."""
        if np.isnan(standard_error):  # The rows are those of one subject, which counts once.
            return 1.0
        is_all_or_none = not SHARE_ROUNDING < self.value < 1 - SHARE_ROUNDING
        if not is_all_or_none and standard_error > 0:
            return self.value * (1 - self.value) / standard_error**2
        if self.is_trial is None or predictions.are_counts:
            return self.trials
        # This is Kish's effective number, which does not depend on the weights' scale.
        squared_weights = predictions.weight**2 / predictions.observations
        return self.trials**2 / float(squared_weights @ self.is_trial)


def widening(predictions: Predictions) -> float:
    """Return the factor by which an interval allows for few subjects or sampling units.

    A variance from few of them is too small and is itself uncertain, which Student's t allows for.
    """
    if predictions.has_strata:  # Each stratum has had its own correction.
        return float(stdtrit(predictions.design_df, 0.975)) / Z_95
    if not predictions.has_subjects:
        return 1.0
    if (subjects := predictions.independent_observations) < 2:
        return np.nan  # One subject shows nothing of how subjects vary.
    return float(np.sqrt(subjects / (subjects - 1)) * stdtrit(subjects - 1, 0.975)) / Z_95


def wilson_interval(rate: float, trials: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a rate that was observed in this many trials."""
    centre = trials * rate + Z_95**2 / 2
    variance = max(trials * rate * (1 - rate), 0)
    spread = Z_95 * np.sqrt(variance + Z_95**2 / 4)
    denominator = trials + Z_95**2
    return (centre - spread) / denominator, (centre + spread) / denominator


def undefined(rows: int) -> Estimate:
    """Return the estimate of a statistic that cannot be computed from these rows."""
    return Estimate(np.nan, np.zeros(rows), "any")


def mean(values: Floats, weight: Floats) -> Estimate:
    """Estimate the weighted mean of one loss for each row."""
    value = float(np.average(values, weights=weight))
    return Estimate(value, (values - value) / weight.sum(), "positive")


def share(hits: Floats | Mask, trials: Floats | Mask, weight: Floats) -> Estimate:
    """Estimate the sum of the hits over the sum of the trials, if there are any trials."""
    total = float(weight @ trials)
    if total == 0:
        return undefined(len(weight))
    value = float(weight @ hits) / total
    return Estimate(value, (hits - value * trials) / total, "share", total, trials)


def ratio(observed: Mask, expected: Floats, weight: Floats) -> Estimate:
    """Estimate the number of events over the sum of their predicted probabilities."""
    quotient = share(observed, expected, weight)
    return Estimate(quotient.value, quotient.influence, "positive")


class RunningMean:
    """This averages one statistic over the classes for which it is defined, a class at a time.

    The influences of all classes together could take more memory than the data.
    """

    def __init__(self) -> None:
        self._count = 0
        self._sum: Estimate

    def add(self, estimate: Estimate) -> None:
        is_defined = np.isfinite(estimate.value)
        if self._count == 0:
            self._sum = estimate
        elif is_defined:
            self._sum = Estimate(
                value=self._sum.value + estimate.value,
                influence=self._sum.influence + estimate.influence,
                kind=estimate.kind,
                trials=self._sum.trials + estimate.trials,
            )
        if is_defined:
            self._count += 1

    def estimate(self) -> Estimate:
        if self._count <= 1:
            return self._sum
        total = self._sum
        return replace(
            total, value=total.value / self._count, influence=total.influence / self._count
        )


@dataclass(frozen=True)
class Difference:
    """A difference carries its standard error, from which a 95% t interval follows."""

    value: float
    se: float
    degrees_of_freedom: float

    @property
    def low(self) -> float:
        return self.value - self._margin

    @property
    def high(self) -> float:
        return self.value + self._margin

    @property
    def _margin(self) -> float:
        return float(stdtrit(self.degrees_of_freedom, 0.975)) * self.se


def on_blocks(value: float, blocks: Floats) -> Difference:
    """Attach to a difference the standard error of a sum over independent blocks of rows."""
    degrees_of_freedom = max(len(blocks) - 1, 1)
    se = np.std(blocks) * len(blocks) / np.sqrt(degrees_of_freedom)
    return Difference(value, float(se), degrees_of_freedom)


def on_rows(predictions: Predictions, other_losses: Floats) -> Difference:
    """Subtract another model's losses row by row. The rows of a group count as one observation."""
    estimate = mean(predictions.losses - other_losses, predictions.weight)
    return with_error(estimate.value, estimate.influence, predictions)


def with_error(value: float, influence: Floats, predictions: Predictions) -> Difference:
    """Attach to a statistic its standard error, corrected for a small sample."""
    variance = predictions.variance(influence)
    if predictions.has_strata:  # Each stratum has had its own correction.
        return Difference(value, float(np.sqrt(variance)), predictions.design_df)
    observations = predictions.independent_observations
    degrees_of_freedom = max(observations - 1, 1)
    variance *= observations / degrees_of_freedom
    return Difference(value, float(np.sqrt(variance)), degrees_of_freedom)
