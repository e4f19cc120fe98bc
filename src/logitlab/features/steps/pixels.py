"""Each pixel of an image enters the model as one term."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from logitlab.arrays import Floats
from logitlab.data.schema import Column
from logitlab.features.flags import Flag, TrainingRange, imputed
from logitlab.features.step import Columns, Step, StepInputs, StepsByColumn, Term
from logitlab.features.stored import require

NAME_IN_FLAGS = "pixels"  # a flag for each pixel would be too many to read


class Pixels(Step):
    """All pixel columns form one step, because they share one scale and are read as one block."""

    order = 40
    column_kinds = ("pixel",)

    kind: str = "pixels"
    columns: list[str]
    fills: list[float]  # each pixel's median, which fills its gaps
    range: TrainingRange

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        require(len(self.fills) == len(self.columns), "each pixel needs one fill")
        return self

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        names = [column.name for column in inputs.columns(cls.column_kinds)]
        if not names:
            return
        pixels = inputs.table.features[names]
        values = pixels.to_numpy()
        yield cls(
            columns=names,
            fills=pixels.median().fillna(0.0).tolist(),
            range=TrainingRange(low=float(np.nanmin(values)), high=float(np.nanmax(values))),
        )

    @property
    def column_names(self) -> Sequence[str]:
        return self.columns

    @property
    def terms(self) -> list[Term]:
        return [Term(name, (name,), "pixel") for name in self.columns]

    def transform(self, columns: Columns) -> Floats:
        values = columns.original[self.columns].to_numpy()
        return np.where(np.isnan(values), self.fills, values)

    def flags(self, columns: Columns) -> Iterator[Flag]:
        values = columns.original[self.columns].to_numpy()
        yield imputed(NAME_IN_FLAGS, np.isnan(values).any(axis=1))
        yield self.range.flag(NAME_IN_FLAGS, values)

    def check(self, columns: Mapping[str, Column], earlier: StepsByColumn) -> None:
        names = [name for name, column in columns.items() if column.kind in self.column_kinds]
        require(self.columns == names, "the pixels step does not list the pixel columns in order")


STEP = Pixels
