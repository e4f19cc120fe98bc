"""From typed columns to a design matrix, with everything learnt from the training rows."""

from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from logitlab.arrays import Floats
from logitlab.data.schema import Column, Record
from logitlab.data.table import Table
from logitlab.errors import UserError, suggestion


class NumberEncoder(Record):
    kind: Literal["number"] = "number"
    column: str
    fill: float

    @property
    def terms(self) -> list[str]:
        return [self.column]

    def encode(self, values: pd.Series) -> Floats:
        return values.fillna(self.fill).to_numpy()[:, None]


class CategoryEncoder(Record):
    kind: Literal["category"] = "category"
    column: str
    shares: dict[str, float]  # by level, the reference first

    @property
    def terms(self) -> list[str]:
        return [f"{self.column}={level}" for level in self.shares][1:]

    def encode(self, values: pd.Series) -> Floats:
        """An unknown level gets the training shares: the average level, not the reference."""
        patterns = np.vstack([np.eye(len(self.shares)), list(self.shares.values())])
        return patterns[pd.Index(self.shares).get_indexer(values), 1:]


class Encoding(Record):
    encoders: list[Annotated[NumberEncoder | CategoryEncoder, Field(discriminator="kind")]]

    @property
    def terms(self) -> list[str]:
        return [term for encoder in self.encoders for term in encoder.terms]

    @property
    def sources(self) -> list[str]:
        """The column behind each term."""
        return [encoder.column for encoder in self.encoders for _ in encoder.terms]

    def matrix(self, features: pd.DataFrame) -> Floats:
        return np.hstack([encoder.encode(features[encoder.column]) for encoder in self.encoders])


def learn_encoding(table: Table) -> Encoding:
    varying = [c for c in table.schema.columns if table.features[c.name].nunique() > 1]
    return Encoding(encoders=[_encoder(c, table.features[c.name]) for c in varying])


def _encoder(column: Column, values: pd.Series) -> NumberEncoder | CategoryEncoder:
    if column.kind != "category":
        return NumberEncoder(column=column.name, fill=values.median())
    shares = values.astype(str).value_counts(normalize=True).sort_index().to_dict()
    if column.reference is not None and column.reference not in shares:
        hint = suggestion(column.reference, list(shares))
        raise UserError(f'Column "{column.name}" has no level "{column.reference}". {hint}')
    order = sorted(shares, key=lambda level: level != column.reference)
    return CategoryEncoder(column=column.name, shares={level: shares[level] for level in order})
