"""A dataset gives a fit its rows, wherever they are kept.

`MemoryDataset` is here, and `cluster/` has the dataset that leaves its rows in their files.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import pandas as pd

from logitlab.arrays import Floats
from logitlab.config import ComputeSettings, FeatureSettings, ValidationSettings
from logitlab.fitting.curves import Tick
from logitlab.fitting.design import Design
from logitlab.fitting.splits import Split, validation_splits
from logitlab.model.folds import FoldWeights
from logitlab.model.objective import Objective
from logitlab.model.rows import AnyRows
from logitlab.model.tuning import choose_strength
from logitlab.scoring.model import Model
from logitlab.table.table import Table


class ScoredRows(NamedTuple):
    log_p: Floats  # (classes, rows)
    rows: pd.DataFrame  # the same rows, as `Table.rows` has them

    @classmethod
    def of(cls, model: Model, table: Table) -> Self:
        return cls(model.log_probabilities(table.features), table.rows)


class Dataset(Protocol):
    """These are all the questions that fitting and validation ask of the data."""

    @property
    def table(self) -> Table:
        """Return the rows that this process holds. `table.totals` counts all rows."""

    @property
    def design(self) -> Design:
        """Return the table's design, which is learnt when it is first needed."""

    @property
    def allows_clustered_errors(self) -> bool:
        """Say whether the rows of each unit can be brought together."""

    @property
    def allows_profiles(self) -> bool:
        """Say whether a pass over the rows is cheap enough for the many refits of a profile."""

    def opened(self, compute: ComputeSettings) -> AbstractContextManager["Dataset"]:
        """Give a dataset that can reach all its rows, as `rows` and `predictions` must."""

    def rows(self, strategy: str) -> AnyRows:
        """Return all rows, encoded by the design, for an objective."""

    def best_strength(
        self, objective: Objective, folds: Iterable[FoldWeights], tick: Tick
    ) -> float:
        """Cross-validate a penalty on the table, and return the strength that suits all rows."""

    def splits(self, validation: ValidationSettings, seed: int) -> list[Split]:
        """Return the splits by which a model of these rows is validated."""

    def training_part(self, split: Split) -> "Dataset":
        """Return the split's training rows, which learn a design of their own."""

    def held_out_rows(self, split: Split, design: Design, strategy: str) -> AnyRows:
        """Return the rows that the split keeps from training, encoded by the given design."""

    def predictions(self, split: Split, model: Model) -> list[ScoredRows]:
        """Score the split's test rows, in one piece or in several."""


@dataclass
class MemoryDataset:
    """This is the `Dataset` whose table holds all rows."""

    table: Table
    features: FeatureSettings
    allows_clustered_errors = True
    allows_profiles = True

    @classmethod
    def from_design(cls, design: Design, features: FeatureSettings) -> Self:
        """Return the dataset of a design that has been learnt already."""
        dataset = cls(design.table, features)
        dataset.design = design
        return dataset

    @cached_property
    def design(self) -> Design:
        return Design.learn(self.table, self.features)

    def opened(self, compute: ComputeSettings) -> AbstractContextManager[Dataset]:
        return nullcontext(self)

    def rows(self, strategy: str) -> AnyRows:
        return self.design.rows(strategy)

    def best_strength(
        self, objective: Objective, folds: Iterable[FoldWeights], tick: Tick
    ) -> float:
        return choose_strength(objective, folds, tick)

    def splits(self, validation: ValidationSettings, seed: int) -> list[Split]:
        return validation_splits(self.table, validation, seed)

    def training_part(self, split: Split) -> "MemoryDataset":
        return MemoryDataset(self.table.weighted(split.train), self.features)

    def held_out_rows(self, split: Split, design: Design, strategy: str) -> AnyRows:
        return design.rows(strategy, self.table.weighted(split.held_out))

    def predictions(self, split: Split, model: Model) -> list[ScoredRows]:
        return [ScoredRows.of(model, self.table.weighted(split.test))]
