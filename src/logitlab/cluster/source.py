"""The recipe's rows, when the table is only a sample of them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from logitlab.cluster.pieces import Holdout, Pieces
from logitlab.cluster.rows import ClusterRows, File, Part, remove_scratch
from logitlab.cluster.session import connected, each
from logitlab.errors import UserError
from logitlab.evaluation.predictions import Predictions
from logitlab.evaluation.resampling import InMemory
from logitlab.fitting.design import Design
from logitlab.fitting.splits import Split
from logitlab.model.rows import AnyRows
from logitlab.scoring.model import Model

MOST_HELD_OUT = 4_000_000  # probabilities, which come back to one machine to be scored


@dataclass
class OnCluster(InMemory):
    path: Path
    client: Any = None
    scratch: str = ""

    @contextmanager
    def opened(self) -> Iterator["OnCluster"]:
        compute, scratch = self.settings.compute, f"logitlab-{uuid4().hex}"
        with connected(compute.address, compute.workers, compute.memory_limit) as client:
            try:
                yield replace(self, client=client, scratch=scratch)
            finally:
                remove_scratch(scratch)
                with suppress(OSError):
                    client.run(remove_scratch, scratch, on_error="ignore")

    def splits(self) -> list[Split]:
        if self.settings.validation.name == "none":
            return []
        train, test = (self.table.weight * side for side in self._holdout().sides(self.table))
        if not (test.any() and self.table.weighted(train).class_weights.all()):
            raise UserError("The holdout leaves no rows to test, or lacks a class to train on.")
        return [Split(train, test)]

    def training_rows(self, design: Design, split: Split | None = None) -> AnyRows:
        local = design.rows(self.settings.strategy.name)
        return ClusterRows(self.client, self._part(design, 0 if split else None), local)

    def test_rows(self, design: Design, split: Split) -> AnyRows:
        local = design.rows(self.settings.strategy.name)
        return ClusterRows(self.client, self._part(design, 1), local)

    def predictions(self, design: Design, model: Model, split: Split) -> Predictions:
        part = self._part(design, 1)
        by_file = each(self.client, _predict, part.pieces.files, part, model)
        return Predictions.joined([own for of_file in by_file for own in of_file])

    def _holdout(self) -> Holdout:
        table = self.table
        most = MOST_HELD_OUT / len(table.schema.classes) / table.read_log.rows_read
        share, time = min(self.settings.validation.share, most), table.rows.get("time")
        last = None if time is None else np.quantile(time, 1 - share, method="lower")
        return Holdout(share, self.settings.seed, last)

    def _part(self, design: Design, side: int | None) -> Part:
        assert self.table.read_log.census
        schema, census = self.table.schema, self.table.read_log.census
        pieces = Pieces(self.path, schema, census, self.settings.features.missing)
        strategy = design.rows(self.settings.strategy.name).strategy
        holdout = None if side is None else self._holdout()
        return Part(pieces, design.recipe, strategy, f"{self.scratch}/{side}", holdout, side or 0)


def _predict(file: File, part: Part, model: Model) -> list[Predictions]:
    return [Predictions.of(model.log_probabilities(t.features), t) for t in part.tables(file)]
