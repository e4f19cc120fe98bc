"""How one column becomes terms, with all that is needed learnt from the training rows."""

from typing import Literal, Self

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints
from logitlab.features.splines import quantiles, spline_basis, spline_knots
from logitlab.features.terms import Term
from logitlab.table.schema import Column, Record

OTHER, MISSING = "(other)", "(missing)"


class NumberEncoder(Record):
    kind: Literal["number"] = "number"
    column: str
    fill: float  # the median
    low: float
    high: float
    knots: list[float]
    edges: list[float]  # the deciles, by which drift is measured
    shares: list[float]  # of rows up to each edge, above the last, and missing

    @classmethod
    def learn(cls, name: str, cells: pd.Series, weight: Floats, knots: int) -> Self:
        values = cells.to_numpy()
        known = ~np.isnan(values)
        x, w = (values[known], weight[known]) if known.any() else (np.zeros(1), np.ones(1))
        low, *deciles, high = quantiles(x, w, np.arange(11) / 10).tolist()
        edges = np.unique(deciles)
        counts = np.bincount(_bins(edges, values), weight, len(edges) + 2)
        return cls(
            column=name,
            fill=deciles[4],
            low=low,
            high=high,
            knots=spline_knots(x, w, knots) if knots else [],
            edges=edges.tolist(),
            shares=(counts / counts.sum()).round(12).tolist(),
        )

    @property
    def terms(self) -> list[Term]:
        bends = range(1, len(self.knots) - 1)
        own = (self.column,)
        return [Term(self.column, own, "number")] + [
            Term(self.column + "'" * i, own, "spline") for i in bends
        ]

    def encode(self, features: pd.DataFrame) -> Floats:
        x = features[self.column].to_numpy()
        x = np.where(np.isnan(x), self.fill, x)
        return np.c_[x, spline_basis(x, self.knots)] if self.knots else x[:, None]

    def bins(self, features: pd.DataFrame) -> Ints:
        return _bins(np.array(self.edges), features[self.column].to_numpy())


def _bins(edges: Floats, values: Floats) -> Ints:
    bins = np.zeros(len(values), np.int8)
    for edge in edges:  # for so few edges, quicker than a search
        bins += values > edge
    return np.where(np.isnan(values), len(edges) + 1, bins)


class CategoryEncoder(Record):
    kind: Literal["category"] = "category"
    column: str
    levels: list[str]  # the reference first
    # The values that make up OTHER. None stands for every value that is not a level, so that the
    # model holds no rare value, which might name a person.
    pooled: list[str] | None
    shares: list[float]  # of rows in each level, and in none of them

    @classmethod
    def learn(cls, column: Column, counts: pd.Series, gaps: float, fewest: int) -> Self:
        """Pool every value with fewer than `fewest` rows, unless it is the chosen reference."""
        counts = counts[counts > 0]
        rare = [level for level in counts.index[counts < fewest] if level != column.reference]
        order = sorted(counts.drop(rare).index, key=lambda level: level != column.reference)
        rows = counts[order].to_dict() | ({OTHER: counts[rare].sum()} if rare else {})
        if gaps >= fewest or not rows:
            rows[MISSING], gaps = gaps, 0.0
        shares = np.append(list(rows.values()), gaps)
        shares = (shares / shares.sum()).round(12).tolist()
        return cls(
            column=column.name, levels=list(rows), pooled=None if rare else [], shares=shares
        )

    @property
    def terms(self) -> list[Term]:
        return [Term(f"{self.column}={v}", (self.column,), "indicator") for v in self.levels[1:]]

    def encode(self, features: pd.DataFrame) -> Floats:
        """A level that is not known gets the training shares: the average, not the reference."""
        average = np.array(self.shares[:-1]) / sum(self.shares[:-1])
        return np.vstack([np.eye(len(self.levels)), average])[:, 1:][self.bins(features)]

    def is_pooled(self, value: str) -> bool:
        return value not in self.levels if self.pooled is None else value in self.pooled

    def bins(self, features: pd.DataFrame) -> Ints:
        values = features[self.column].cat
        names = [OTHER if self.is_pooled(name) else name for name in values.categories]
        position = pd.Index(self.levels).get_indexer([*names, MISSING])
        return np.where(position < 0, len(self.levels), position)[values.codes]


class PixelEncoder(Record):
    kind: Literal["pixels"] = "pixels"
    columns: list[str]
    fills: list[float]
    low: float
    high: float

    @classmethod
    def learn(cls, pixels: pd.DataFrame) -> Self:
        fills, values = pixels.median().fillna(0.0).tolist(), pixels.to_numpy()
        low, high = np.nanmin(values), np.nanmax(values)
        return cls(columns=list(pixels), fills=fills, low=low, high=high)

    @property
    def terms(self) -> list[Term]:
        return [Term(name, (name,), "pixel") for name in self.columns]

    def encode(self, features: pd.DataFrame) -> Floats:
        values = features[self.columns].to_numpy()
        return np.where(np.isnan(values), self.fills, values)
