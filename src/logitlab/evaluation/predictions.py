"""Predicted probabilities beside the truth, with what is needed to score them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints, Mask
from logitlab.table.table import Table

BLOCKS = 40


@dataclass(frozen=True)
class Predictions:
    """`rows` has a table's y, weight, unit and whole; the `repeat` and `fold` that predicted the
    row; and, under the bootstrap, the weight with which it was `drawn` for training.
    """

    log_p: Floats  # (classes, rows)
    rows: pd.DataFrame

    @classmethod
    def of(cls, log_p: Floats, table: Table, **more: Any) -> "Predictions":
        rows = table.rows[["y", "weight", "unit", "whole"]]
        return cls(log_p, rows.assign(**{"repeat": 0, "fold": 0, "drawn": 0.0} | more))

    @classmethod
    def joined(cls, parts: list["Predictions"]) -> "Predictions":
        return cls(np.hstack([p.log_p for p in parts]), pd.concat([p.rows for p in parts]))

    @cached_property
    def y(self) -> Ints:
        return self.rows["y"].to_numpy()

    @cached_property
    def weight(self) -> Floats:
        return self.rows["weight"].to_numpy()

    @cached_property
    def losses(self) -> Floats:
        return -self.log_p[self.y, np.arange(len(self.y))]

    def log_odds(self, k: int) -> Floats:
        return self.log_p[k] - np.logaddexp.reduce(np.delete(self.log_p, k, axis=0), axis=0)

    def where(self, keep: Mask | pd.Series) -> "Predictions":
        return Predictions(self.log_p[:, np.asarray(keep)], self.rows[np.asarray(keep)])

    def repeats(self) -> Iterator["Predictions"]:
        for positions in self.rows.groupby("repeat").indices.values():
            yield Predictions(self.log_p[:, positions], self.rows.iloc[positions])

    def held_out(self) -> "Predictions":
        return self.where(self.rows["drawn"] == 0)

    def as_drawn(self) -> "Predictions":
        drawn = self.where(self.rows["drawn"] > 0)
        return replace(drawn, rows=drawn.rows.assign(weight=drawn.rows["drawn"]))

    def variance(self, influence: Floats) -> float:
        """Of a statistic that each observation moves by `influence`. A unit's rows move as one."""
        whole, moved = self.rows["whole"].to_numpy(), self.weight * influence
        return float(
            (moved * influence)[~whole].sum() + (np.bincount(self._units, moved * whole) ** 2).sum()
        )

    @cached_property
    def _units(self) -> Ints:
        return pd.factorize(self.rows["unit"])[0]

    def block_losses(self) -> Floats:
        """The log-loss as a sum over independent blocks of units.

        Two runs on the same folds can be compared block by block, and no row need be kept.
        """
        block = np.where(self.rows["whole"], self._units, np.arange(len(self.y))) % BLOCKS
        return np.bincount(block, self.weight * self.losses) / self.weight.sum()
