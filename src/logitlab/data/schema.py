"""The type of each column. It is decided once, on the training file, and stored in the model."""

from typing import Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict

from logitlab.config import DataSettings
from logitlab.errors import UserError, quoted, suggestion

MISSING = ["", "NA", "N/A", "NaN", "?"]


class Record(BaseModel):
    """A value that is stored as JSON and checked when it is read back."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Column(Record):
    name: str
    kind: Literal["number", "pixel", "category"]
    reference: str | None = None


class Schema(Record):
    target: str
    classes: list[str]  # of two classes, the event is the second
    columns: list[Column]
    missing: list[str]

    def typed(self, cells: pd.DataFrame, source: str) -> pd.DataFrame:
        """The predictors as floats and categories."""
        absent = [column.name for column in self.columns if column.name not in cells]
        if absent:
            raise UserError(f"{source} lacks the columns {quoted(absent)}, which the model needs.")
        typed = {}
        for column in self.columns:
            values = present(cells[column.name], self.missing)
            numeric = column.kind != "category"
            typed[column.name] = (
                pd.to_numeric(values).astype(float) if numeric else values.astype("category")
            )
        return pd.DataFrame(typed)


def present(cells: pd.Series, missing: list[str]) -> pd.Series:
    cells = cells.str.strip()
    return cells.mask(cells.isin(MISSING + missing))


def infer_schema(cells: pd.DataFrame, data: DataSettings, source: str) -> Schema:
    named = [data.target, *(data.features or []), *data.exclude, *data.categorical, *data.reference]
    for name in named:
        if name not in cells:
            raise UserError(f'{source} has no column "{name}". {suggestion(name, list(cells))}')
    columns = []
    for name in data.features or cells:
        if name == data.target or name in data.exclude:
            continue
        values = present(cells[name], data.missing).dropna()
        if name in data.categorical or pd.to_numeric(values, errors="coerce").isna().any():
            columns.append(Column(name=name, kind="category", reference=data.reference.get(name)))
        else:
            columns.append(Column(name=name, kind="pixel" if data.pixels else "number"))
    counts = present(cells[data.target], data.missing).value_counts().sort_index()
    classes = list(counts.index)
    if len(classes) == 2:
        usual = [label for label in classes if label.lower() in {"1", "true", "yes"}]
        event = data.positive or (usual[0] if usual else counts.idxmin())
        if event not in classes:
            raise UserError(f'{source} has no class "{event}". {suggestion(event, classes)}')
        classes.sort(key=lambda label: label == event)
    return Schema(target=data.target, classes=classes, columns=columns, missing=data.missing)
