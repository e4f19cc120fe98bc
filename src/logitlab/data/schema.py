"""The type of each column. It is decided once, on the training file, and stored in the model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from logitlab.arrays import Ints
from logitlab.data.cells import Cells
from logitlab.data.dates import read_dates
from logitlab.data.labels import MISSING_AMONG_NUMBERS, as_labels, as_text, match_names
from logitlab.data.numbers import read_numbers
from logitlab.errors import UserError, quoted


class Record(BaseModel):
    """A value that is stored as JSON and checked when it is read back."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Column(Record):
    name: str
    kind: Literal["number", "pixel", "date", "category", "text"]
    levels: list[str] = []
    reference: str | None = None
    unit: str = ""
    dayfirst: bool | None = None


@dataclass(frozen=True)
class Typed:
    features: pd.DataFrame
    strays: dict[str, pd.Series]  # by column, the cells that should have been numbers or dates


class Schema(Record):
    target: str
    classes: list[str]  # of two classes, the event is the second
    others: list[str] = []  # the labels that make up the first class, if there are several
    columns: list[Column]
    missing: list[str]
    weight: str | None = None
    group: str | None = None

    def typed(self, cells: Cells) -> Typed:
        """The predictors as floats, categories and text. Columns are matched by name."""
        found = match_names((column.name for column in self.columns), cells.frame)
        if absent := [column.name for column in self.columns if column.name not in found]:
            raise UserError(
                f"{cells.source} has no column {quoted(absent)}, which the model needs."
            )
        typed, strays = {}, {}
        for column in self.columns:
            own = cells.frame[found[column.name]]
            if column.kind == "category":
                typed[column.name] = as_labels(own, column.levels, self.missing)
                continue
            if column.kind == "text":
                typed[column.name] = as_text(own).array
                continue
            if column.kind == "date":
                own = as_text(own)
                values = read_dates(own, column.dayfirst)
                blank = own.str.strip().str.lower().isin([*MISSING_AMONG_NUMBERS, *self.missing])
                stray = np.isnan(values) & ~blank.to_numpy()
            else:
                numbers = read_numbers(own, cells.decimal, self.missing, column.unit)
                values, stray = numbers.values, numbers.stray
            typed[column.name] = values
            if stray.any():
                strays[column.name] = as_text(own[stray]).str.strip()
        return Typed(pd.DataFrame(typed, cells.frame.index), strays)

    def outcomes(self, cells: Cells) -> Ints:
        """Each row's position in `classes`, and -1 where the target is missing."""
        found = match_names([self.target], cells.frame)
        if not found:
            raise UserError(f'{cells.source} has no column "{self.target}", which is the target.')
        known = [*self.others, self.classes[1]] if self.others else self.classes
        labels = as_labels(cells.frame[found[self.target]], known, self.missing)
        if len(labels.categories) > len(known):
            raise UserError(
                f'{cells.source}: column "{self.target}" has '
                f"{quoted(labels.categories[len(known) :])}, and the model knows {quoted(known)}."
            )
        codes = labels.codes.astype(np.int64)
        return np.where(codes < 0, -1, codes == len(self.others)) if self.others else codes
