"""Estimate the paired difference between two models' log-losses on the same rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from logitlab.analysis.evaluation.estimates import mean
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.arrays import Floats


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
    observations = independent_observations(predictions)
    degrees_of_freedom = max(observations - 1, 1)
    variance = predictions.variance(estimate.influence) * observations / degrees_of_freedom
    return Difference(estimate.value, float(np.sqrt(variance)), degrees_of_freedom)


def independent_observations(predictions: Predictions) -> float:
    """Count the independent observations: each group once, and each counted row by its count."""
    rows = predictions.rows
    whole = rows["whole"]
    return float(rows["unit"][whole].nunique() + rows["weight"][~whole].sum())
