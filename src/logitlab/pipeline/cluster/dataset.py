"""A Dask dataset learns its design from a sample, and fits and scores all rows on workers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from logitlab.analysis.fitting.dataset import Dataset, MemoryDataset, ScoredRows
from logitlab.analysis.fitting.design import Design
from logitlab.analysis.fitting.result import Tick
from logitlab.analysis.fitting.splits import Split, last_training_time
from logitlab.config import ComputeSettings, ValidationSettings
from logitlab.data.table import Table
from logitlab.errors import UserError
from logitlab.files import fingerprint
from logitlab.model.objective import LogLoss
from logitlab.model.rows import AnyRows
from logitlab.model.tuning import FoldWeights, choose_strength
from logitlab.pipeline.cluster.pieces import Census, File, Pieces
from logitlab.pipeline.cluster.rows import ClusterRows, EncodedSelection, Holdout, Selection
from logitlab.pipeline.cluster.session import Cluster, cluster_for, map_in_order
from logitlab.scoring.model import Model


@dataclass(frozen=True)
class HoldoutSplit(Split):
    """This split of the sample carries the rule that splits all other rows in the same way."""

    holdout: Holdout = field(kw_only=True)


@dataclass(frozen=True)
class DaskDataset:
    """This is the `Dataset` whose rows stay in their files."""

    sample: MemoryDataset
    selection: Selection
    cluster: Cluster | None = None  # Only an opened dataset has one.
    allows_clustered_errors = False
    allows_profiles = False

    @classmethod
    def of(cls, sample: MemoryDataset, path: Path, read: Callable[[type[Census]], Census]) -> Self:
        """Join the sample with its folder. `read` gives what was saved beside the sample."""
        census = read(Census)
        pieces = Pieces(path, sample.table.schema, census, sample.features.missing)
        return cls(sample, Selection(pieces))

    @property
    def table(self) -> Table:
        return self.sample.table

    @property
    def design(self) -> Design:
        return self.sample.design

    @contextmanager
    def opened(self, compute: ComputeSettings) -> Iterator[Dataset]:
        with cluster_for(compute) as cluster:
            yield replace(self, cluster=cluster)

    def rows(self, strategy: str) -> AnyRows:
        return self._encoded_rows(self.selection, self.design, strategy)

    def best_strength(self, objective: LogLoss, folds: Iterable[FoldWeights], tick: Tick) -> float:
        return choose_strength(objective, folds, tick, self.selection.pieces.census.fraction)

    def splits(self, validation: ValidationSettings, seed: int) -> list[Split]:
        """Return one holdout for any kind of validation, since each fit reads all files."""
        if validation.name == "none":
            return []
        holdout = Holdout.of(self.table, validation.share, seed)
        if validation.after is not None:
            cut = last_training_time(self.table, validation.after)
            holdout = replace(holdout, last_training_time=cut)
        train = holdout.weights(self.table, "train")
        test = holdout.weights(self.table, "test")
        trains_every_class = self.table.weighted(train).class_weights.all()
        if not (test.any() and trains_every_class):
            raise UserError("The holdout leaves no rows to test, or lacks a class to train on.")
        return [HoldoutSplit(train, test, holdout=holdout)]

    def training_part(self, split: Split) -> Dataset:
        selection = replace(self._test_selection(split), side="train")
        return replace(self, sample=self.sample.training_part(split), selection=selection)

    def held_out_rows(self, split: Split, design: Design, strategy: str) -> AnyRows:
        return self._encoded_rows(self._test_selection(split), design, strategy)

    def predictions(self, split: Split, model: Model) -> list[ScoredRows]:
        selection = self._test_selection(split)
        assert self.cluster
        files = selection.pieces.files
        by_file = map_in_order(self.cluster.client, _score_file, files, selection, model)
        return [piece for pieces in by_file for piece in pieces]

    def _test_selection(self, split: Split) -> Selection:
        assert isinstance(split, HoldoutSplit)
        return Selection(self.selection.pieces, split.holdout, "test")

    def _encoded_rows(self, selection: Selection, design: Design, strategy: str) -> AnyRows:
        local = design.rows(strategy)
        assert self.cluster
        name = f"{selection.name}-{fingerprint(design.recipe.model_dump(mode='json'))}"
        scratch = self.cluster.scratch
        encoded = EncodedSelection(selection, design.recipe, local.strategy, scratch, name)
        return ClusterRows(self.cluster, encoded, local)


def _score_file(file: File, selection: Selection, model: Model) -> list[ScoredRows]:
    return [ScoredRows.of(model, table) for table in selection.tables(file)]
