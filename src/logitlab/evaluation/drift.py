"""A column has drifted when new rows are not spread over it as the training rows were."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from logitlab.arrays import Floats, Ints
from logitlab.scoring.model import Model

# This is the chance of a false alarm in any column. The columns share it equally (Bonferroni).
ALPHA = 0.01
# A large batch can prove a tiny shift. One that moves a smaller share of the rows is harmless.
SMALLEST_SHIFT = 0.1


class Drift:
    """This counts new rows in the bins of the model's profiles, a piece of the file at a time."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.counts = {
            name: np.zeros(len(profile.shares)) for name, profile in model.profiles.items()
        }

    def add(self, features: pd.DataFrame) -> None:
        """Count some more rows."""
        for name, counts in self.counts.items():
            counts += self._counts_in(name, features)

    def drifted(self) -> dict[str, float]:
        """Return the share of rows that have moved in each drifted column, the largest first."""
        training_rows = sum(self.model.class_counts)
        shifts = {}
        for name, counts in self.counts.items():
            training_shares = np.array(self.model.profiles[name].shares)
            p_value = _g_test(training_shares * training_rows, counts)
            # A row that moves leaves one bin and enters another, so the sum counts it twice.
            shift = np.abs(counts / counts.sum() - training_shares).sum() / 2
            if p_value < ALPHA / len(self.counts) and shift > SMALLEST_SHIFT:
                shifts[name] = shift
        return dict(sorted(shifts.items(), key=lambda item: -item[1]))

    def _counts_in(self, name: str, features: pd.DataFrame) -> Ints:
        spread = self.model.profiles[name].spread
        if spread is None:
            codes = self.model.recipe.level_codes(name, features)
            return np.bincount(codes, minlength=len(self.counts[name]))
        return spread.counts(features[name].to_numpy())


def _g_test(first: Floats, second: Floats) -> float:
    """Return the p-value of the hypothesis that two sets of counts have one distribution."""
    is_used = first + second > 0
    observed = np.array([first[is_used], second[is_used]])
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    statistic = 2 * xlogy(observed, observed / expected).sum()
    degrees_of_freedom = max(is_used.sum() - 1, 1)
    return chdtrc(degrees_of_freedom, max(statistic, 0))  # rounding can make it negative
