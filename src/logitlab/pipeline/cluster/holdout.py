"""On a cluster, whether a row is held out follows from that row alone."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from logitlab.analysis.fitting.splits import UNITS_FOR_ONE_TESTED
from logitlab.arrays import Floats
from logitlab.data.table import Table

Side = Literal["train", "test"]
MOST_HELD_OUT_PROBABILITIES = 4_000_000  # They all come back to one machine to be scored.


@dataclass(frozen=True)
class Holdout:
    share: float
    seed: int
    last_training_time: float | None  # None unless the holdout is by time

    @classmethod
    def of(cls, sample: Table, share: float, seed: int) -> Self:
        """Plan a holdout of this share of all rows, or of less if that would be too many."""
        most_rows = MOST_HELD_OUT_PROBABILITIES / len(sample.schema.classes)
        share = min(share, most_rows / sample.read_log.rows_read)
        if not sample.has_time:
            return cls(share, seed, None)
        return cls(share, seed, np.quantile(sample.rows["time"], 1 - share, method="lower"))

    def weights(self, table: Table, side: Side) -> Floats:
        """Return the weight that each row of any piece of the data has on one side."""
        draw = self._uniform_draws(table)
        if self.last_training_time is None:
            in_test = draw < self.share
            in_training = ~in_test
        else:
            in_test = table.rows["time"].to_numpy() > self.last_training_time
            in_training = ~in_test
            if table.schema.group:
                # No worker knows which subjects have rows on both sides, so each is given one.
                is_tested_subject = draw < 1 / UNITS_FOR_ONE_TESTED
                in_test &= is_tested_subject
                in_training &= ~is_tested_subject
        return table.weight * (in_training if side == "train" else in_test)

    def _uniform_draws(self, table: Table) -> Floats:
        """Return for each row a number from 0 to 1 that depends only on its unit and the seed."""
        salt = pd.util.hash_array(np.array([self.seed]))
        return pd.util.hash_array(table.unit.view(np.uint64) ^ salt) / 2.0**64
