"""The typed table: rows as the user gave them, never imputed or scaled."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints
from logitlab.files import read_json, replacing, write_json
from logitlab.table.labels import in_order
from logitlab.table.read_log import ReadLog
from logitlab.table.schema import Schema


@dataclass(frozen=True)
class Table:
    """`features` and `rows` are indexed by row number in the file. `rows` has these columns:

    y       the position in schema.classes
    weight  how many observations the row stands for
    unit    a number shared by rows that validation keeps together: a subject's, or copies
    whole   whether the row's weight must stay in one fold
    time    only with `data.time`
    """

    source: str  # the file's name, for messages
    schema: Schema
    features: pd.DataFrame
    rows: pd.DataFrame
    read_log: ReadLog

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def y(self) -> Ints:
        return self.rows["y"].to_numpy()

    @property
    def weight(self) -> Floats:
        return self.rows["weight"].to_numpy()

    @property
    def unit(self) -> Ints:
        return self.rows["unit"].to_numpy()

    @cached_property
    def class_weights(self) -> Floats:
        return np.bincount(self.y, self.weight, len(self.schema.classes)).astype(float)

    @cached_property
    def design_effect(self) -> float:
        """How many observations are worth one independent one (Kish, 1965).

        It grows with the size of the units and with the outcome's correlation inside them.
        """
        unit = pd.factorize(self.unit)[0]
        n, units = self.weight.sum(), unit.max() + 1
        if units in (1, len(self)) or n <= units:
            return 1.0
        event = self.y == self.class_weights.argmin()
        sizes, events = np.bincount(unit, self.weight), np.bincount(unit, self.weight * event)
        within = (events - events**2 / sizes).sum() / (n - units)
        overall = events.sum() / n * (1 - events.sum() / n)
        correlation = np.clip(1 - within / overall, 0, 1) if overall else 0.0
        independent = np.where(np.bincount(unit, self.rows["whole"]), 1.0, sizes).sum()
        return float(1 + (n / independent - 1) * correlation)

    @property
    def totals(self) -> Floats:
        """Observations of each class in all rows, of which the table may be a sample."""
        census = self.read_log.census
        return np.array(census.class_weights) if census else self.class_weights

    @property
    def is_sample(self) -> bool:
        """Say whether the data have more rows than this table holds."""
        return self.fraction < 1

    @property
    def fraction(self) -> float:
        return self.read_log.census.fraction if self.read_log.census else 1.0

    @property
    def effective_counts(self) -> Floats:
        """Independent observations of each class."""
        return self.totals / self.design_effect

    def level_counts(self, name: str) -> tuple[pd.Series, float]:
        """Observations of each level of a category, and of none."""
        if self.read_log.census:
            known = pd.Series(self.read_log.census.levels[name])
            return known[in_order(known.index.difference([""]))], known.get("", 0.0)
        values = self.features[name].cat
        counts = np.bincount(values.codes.astype(int) + 1, self.weight, len(values.categories) + 1)
        return pd.Series(counts[1:], values.categories), counts[0]

    def weighted(self, weight: Floats) -> "Table":
        """The rows with a positive new weight. Every resample is made this way."""
        keep = weight > 0
        rows = self.rows[keep].assign(weight=weight[keep])
        return replace(self, features=self.features[keep], rows=rows)

    def save(self, folder: Path) -> None:
        for name, frame in ("features", self.features), ("rows", self.rows):
            with replacing(folder / f"{name}.parquet") as draft:
                frame.to_parquet(draft, index=True)
        about = {"source": self.source, "schema": self.schema.model_dump()}
        write_json(folder / "table.json", about | {"read_log": self.read_log.model_dump()})

    @classmethod
    def load(cls, folder: Path) -> "Table":
        about = read_json(folder / "table.json")
        features, rows = (pd.read_parquet(folder / f"{n}.parquet") for n in ("features", "rows"))
        schema, read_log = Schema(**about["schema"]), ReadLog(**about["read_log"])
        return cls(about["source"], schema, features, rows, read_log)
