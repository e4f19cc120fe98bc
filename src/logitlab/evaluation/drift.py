"""Whether new rows are spread over each column as the training rows were."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from logitlab.scoring.model import Model

ALPHA = 0.01  # for all columns together
LEAST_SHIFT = 0.1  # in a large batch, a smaller share of rows moved is real but harmless


class Drift:
    """Counts rows by decile or level, a piece of the file at a time."""

    def __init__(self, model: Model) -> None:
        self.encoders, self.trained_on = model.recipe.by_column, sum(model.class_counts)
        self.counts = {name: np.zeros(len(e.shares)) for name, e in self.encoders.items()}

    def add(self, features: pd.DataFrame) -> None:
        for name, counts in self.counts.items():
            counts += np.bincount(self.encoders[name].bins(features), minlength=len(counts))

    def drifted(self) -> dict[str, float]:
        """Each column that fails a G-test, with the share of rows that have moved."""
        shifts = {}
        for name, new in self.counts.items():
            shares = np.array(self.encoders[name].shares)
            seen = np.array([shares * self.trained_on, new])[:, (shares + new) > 0]
            expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
            p = chdtrc(max(seen.shape[1] - 1, 1), max(2 * xlogy(seen, seen / expected).sum(), 0))
            shift = np.abs(new / new.sum() - shares).sum() / 2
            if p < ALPHA / len(self.counts) and shift > LEAST_SHIFT:
                shifts[name] = shift
        return dict(sorted(shifts.items(), key=lambda item: -item[1]))
