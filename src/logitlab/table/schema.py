"""The type of each column. It is decided once, on the training file, and stored in the model."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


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


class Schema(Record):
    target: str
    classes: list[str]  # of two classes, the event is the second
    others: list[str] = []  # the labels that make up the first class, if there are several
    columns: list[Column]
    missing: list[str]
    weight: str | None = None
    group: str | None = None
