"""A dataset gives a fit its rows, wherever they are kept.

`MemoryDataset` is here, and `cluster/` has the dataset that leaves its rows in their files.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import pandas as pd

from logitlab.analysis.fitting.design import Blueprint, Design
from logitlab.analysis.fitting.result import Tick
from logitlab.analysis.fitting.splits import Split, validation_splits
from logitlab.arrays import Floats, Matrix
from logitlab.config import ComputeSettings, FeatureSettings, ValidationSettings
from logitlab.data.table import Table
from logitlab.features.recipe import Recipe
from logitlab.features.steps.text import as_word_lists
from logitlab.model.objective import LogLoss
from logitlab.model.rows import AnyRows
from logitlab.model.tuning import FoldWeights, choose_strength
from logitlab.scoring.model import Model

# The designs of all resamples are kept if they hold no more cells than this. With their tables,
# that is about 250 MB.
MOST_KEPT_CELLS = 15_000_000
CELLS_A_TERM = 50  # A term's name and steps take about as much memory as this many cells.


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

    def best_strength(self, objective: LogLoss, folds: Iterable[FoldWeights], tick: Tick) -> float:
        """Cross-validate a penalty on the table, and return the strength that suits all rows."""

    def splits(self, validation: ValidationSettings, seed: int) -> list[Split]:
        """Return the splits by which a model of these rows is validated."""

    def training_part(self, split: Split) -> "Dataset":
        """Return the split's training rows, which learn a design of their own."""

    def held_out_rows(self, split: Split, design: Design, strategy: str) -> AnyRows:
        """Return the rows that the split keeps from training, encoded by the given design."""

    def predictions(self, split: Split, model: Model) -> list[ScoredRows]:
        """Score the split's test rows, in one piece or in several."""


class _EncodedRows(NamedTuple):
    """Held-out rows are encoded for the curve of a fit, and wait here to be predicted."""

    recipe: Recipe
    X: Matrix
    rows: pd.DataFrame


@dataclass(frozen=True)
class _Resamples:
    """These are the splits that a dataset made last, and the designs that it keeps for them."""

    made_for: tuple[ValidationSettings, int]  # the settings and the seed
    splits: list[Split]
    designs: dict[Split, Design] = field(default_factory=dict)
    blueprints: dict[Split, Blueprint] = field(default_factory=dict)  # of the larger designs

    def keep(self, split: Split, design: Design) -> None:
        """Keep as much of the design as there would be room for, if each split had its like."""
        room = MOST_KEPT_CELLS / len(self.splits) - CELLS_A_TERM * len(design.terms)
        if room >= design.X.size:
            self.designs[split] = replace(design)  # A copy lacks the working arrays of a fit.
        elif room >= 0:
            self.blueprints[split] = design.blueprint()


@dataclass
class MemoryDataset:
    """This is the `Dataset` whose table holds all rows."""

    table: Table
    features: FeatureSettings
    blueprint: Blueprint | None = None  # of the design, if that has been learnt before
    _resamples: _Resamples | None = field(default=None, init=False, repr=False)
    _encoded_tests: dict[Split, _EncodedRows] = field(default_factory=dict, init=False, repr=False)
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
        if self.blueprint:
            return self.blueprint.design_of(self.table)
        return Design.learn(self.table, self.features)

    def opened(self, compute: ComputeSettings) -> AbstractContextManager[Dataset]:
        return nullcontext(self)

    def rows(self, strategy: str) -> AnyRows:
        return self.design.rows(strategy)

    def best_strength(self, objective: LogLoss, folds: Iterable[FoldWeights], tick: Tick) -> float:
        return choose_strength(objective, folds, tick)

    def splits(self, validation: ValidationSettings, seed: int) -> list[Split]:
        if self._resamples is None or self._resamples.made_for != (validation, seed):
            splits = validation_splits(self.table, validation, seed)
            self._resamples = _Resamples((validation, seed), splits)
        return self._resamples.splits

    def training_part(self, split: Split) -> "MemoryDataset":
        """What a part learns is kept, so that tuning, validation and trials learn it only once."""
        kept = self._resamples
        if kept and split in kept.designs:
            return MemoryDataset.from_design(replace(kept.designs[split]), self.features)
        self._free_large_matrix()
        part = MemoryDataset(self._table_for_parts.weighted(split.train), self.features)
        if kept and split in kept.blueprints:
            part.blueprint = kept.blueprints[split]
        elif kept and split in kept.splits:
            kept.keep(split, part.design)
        return part

    def held_out_rows(self, split: Split, design: Design, strategy: str) -> AnyRows:
        table = self._table_for_parts.weighted(split.held_out)
        rows = design.rows(strategy, table)
        if not split.is_bootstrap:  # Then these are the test rows too.
            self._encoded_tests = {split: _EncodedRows(design.recipe, rows.X, table.rows)}
        return rows

    def predictions(self, split: Split, model: Model) -> list[ScoredRows]:
        encoded = self._encoded_tests.pop(split, None)
        if encoded and encoded.recipe is model.recipe:
            return [ScoredRows(model.log_probabilities_of_matrix(encoded.X), encoded.rows)]
        return [ScoredRows.of(model, self._table_for_parts.weighted(split.test))]

    @cached_property
    def _table_for_parts(self) -> Table:
        """This is the table with its texts split into words, so that no part has to do that."""
        features = self.table.features.copy(deep=False)
        for column in self.table.schema.columns:
            if column.kind == "text":
                features[column.name] = as_word_lists(features[column.name])
        return replace(self.table, features=features)

    def _free_large_matrix(self) -> None:
        """Make room for a part's matrix. Ours is quick to make again when it is next needed."""
        if "design" in vars(self) and self.design.X.size > MOST_KEPT_CELLS:
            self.blueprint = self.design.blueprint()
            del self.design
