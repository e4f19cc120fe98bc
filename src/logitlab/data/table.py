"""The typed table: rows as the user gave them, never imputed or scaled."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints
from logitlab.config import DataSettings, FeatureSettings
from logitlab.data.reading import read_cells
from logitlab.data.schema import Schema, infer_schema, present
from logitlab.files import read_json, replacing, write_json


@dataclass(frozen=True)
class Table:
    source: str  # the file's name, for messages
    schema: Schema
    features: pd.DataFrame  # indexed by row number in the file
    y: Ints  # positions in schema.classes
    weight: Floats  # how many observations each row stands for

    def __len__(self) -> int:
        return len(self.y)

    @property
    def class_weights(self) -> Floats:
        return np.bincount(self.y, self.weight, len(self.schema.classes)).astype(float)

    def weighted(self, weight: Floats) -> "Table":
        """The rows with a positive new weight. Every resample is made this way."""
        keep = weight > 0
        return replace(self, features=self.features[keep], y=self.y[keep], weight=weight[keep])

    def save(self, folder: Path) -> None:
        with replacing(folder / "table.parquet") as draft:
            frame = self.features.set_axis(map(str, range(self.features.shape[1])), axis=1)
            frame.assign(y=self.y, weight=self.weight).to_parquet(draft, index=True)
        about = {"source": self.source, "schema": self.schema.model_dump()}
        write_json(folder / "table.json", about)

    @classmethod
    def load(cls, folder: Path) -> "Table":
        about, frame = read_json(folder / "table.json"), pd.read_parquet(folder / "table.parquet")
        schema = Schema.model_validate(about["schema"])
        y, weight = frame.pop("y").to_numpy(), frame.pop("weight").to_numpy()
        features = frame.set_axis([column.name for column in schema.columns], axis=1)
        return cls(about["source"], schema, features, y, weight)


def read_table(path: Path, data: DataSettings, features: FeatureSettings) -> Table:
    cells = read_cells(path)
    schema = infer_schema(cells, data, path.name)
    typed = schema.typed(cells, path.name)
    y = pd.Index(schema.classes).get_indexer(present(cells[data.target], data.missing))
    keep = y >= 0
    if features.missing == "drop":
        keep &= typed.notna().all(axis=1).to_numpy()
    return Table(path.name, schema, typed, y, np.ones(len(y))).weighted(keep.astype(float))
