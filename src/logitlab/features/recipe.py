"""From typed columns to a design matrix."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.config import FeatureSettings
from logitlab.errors import UserError, counted, suggestion
from logitlab.features.encoders import CategoryEncoder, NumberEncoder, PixelEncoder, Term
from logitlab.features.text import TextEncoder
from logitlab.io.names import match_names
from logitlab.table.read_log import Notice
from logitlab.table.schema import Record
from logitlab.table.table import Table

Encoder = NumberEncoder | CategoryEncoder | PixelEncoder | TextEncoder


class Recipe(Record):
    encoders: list[Annotated[Encoder, Field(discriminator="kind")]]
    interactions: list[tuple[str, str]]
    dropped: list[int]  # positions in `all_terms` of those that are constant or aliased

    @property
    def by_column(self) -> dict[str, NumberEncoder | CategoryEncoder]:
        return {
            e.column: e for e in self.encoders if isinstance(e, NumberEncoder | CategoryEncoder)
        }

    @property
    def all_terms(self) -> list[Term]:
        terms = [term for encoder in self.encoders for term in encoder.terms]
        for pair in self.interactions:
            names = product(*map(self._factor_names, pair))
            terms += [Term(":".join(both), pair, "interaction") for both in names]
        return terms

    @property
    def terms(self) -> list[Term]:
        dropped = set(self.dropped)
        return [term for i, term in enumerate(self.all_terms) if i not in dropped]

    def matrix(self, features: pd.DataFrame) -> Matrix:
        """Sparse if there is text."""
        if any(isinstance(encoder, TextEncoder) for encoder in self.encoders):
            X = sparse.hstack(list(map(sparse.csr_array, self._parts(features))), format="csr")
        else:
            X, done = np.empty((len(features), len(self.all_terms))), 0
            for part in self._parts(features):
                X[:, done : (done := done + part.shape[1])] = part
        return self.without_dropped(X)

    def levels(self, column: str) -> list[str] | None:
        """Return a category's levels, the reference first, or None for any other column."""
        return getattr(self.by_column.get(column), "levels", None)

    def level_codes(self, column: str, features: pd.DataFrame) -> Ints:
        """Return each row's position in `levels(column)`, or their number if it is in none."""
        return self.by_column[column].bins(features)

    def knots(self, column: str) -> list[float]:
        """Return the knots of a column's spline, or an empty list if it has no spline."""
        return getattr(self.by_column.get(column), "knots", [])

    def notices(self, table: Table) -> list[Notice]:
        """Return what the user should be told. A notice's advice is in `values["remedy"]`."""
        notices = []
        for encoder in self.encoders:
            if isinstance(encoder, CategoryEncoder) and encoder.pooled is None:
                counts, _ = table.level_counts(encoder.column)
                rare = counts[(counts > 0) & ~counts.index.isin(encoder.levels)]
                message = (
                    f'In column "{encoder.column}", rare levels are pooled as (other): '
                    f"{counted(len(rare), 'value')} in {counted(rare.sum(), 'row')}."
                )
                values = {"remedy": "To keep them apart, set features.min_level_rows=1."}
                columns = [encoder.column]
                notices.append(
                    Notice(check="data_quality", columns=columns, message=message, values=values)
                )
        return notices

    def without_dropped(self, X: Matrix) -> Matrix:
        if not self.dropped:
            return X
        kept = np.delete(np.arange(X.shape[1]), self.dropped)
        return X[:, kept] if sparse.issparse(X) else X.take(kept, axis=1)

    def _parts(self, features: pd.DataFrame) -> Iterator[Matrix]:
        yield from (encoder.encode(features) for encoder in self.encoders)
        for pair in self.interactions:
            a, b = (self._factor(name, features) for name in pair)
            yield (a[:, :, None] * b[:, None, :]).reshape(len(a), a.shape[1] * b.shape[1])

    def _factor(self, name: str, features: pd.DataFrame) -> Floats:
        """A number enters a product less its median, so that its offset cannot matter."""
        encoder = self.by_column[name]
        values = encoder.encode(features)
        return values[:, :1] - encoder.fill if isinstance(encoder, NumberEncoder) else values

    def _factor_names(self, name: str) -> list[str]:
        encoder = self.by_column[name]
        if isinstance(encoder, CategoryEncoder):
            return [term.name for term in encoder.terms]
        return [f"({name}{-encoder.fill:+.15g})" if encoder.fill else name]


def learn_recipe(table: Table, settings: FeatureSettings) -> Recipe:
    kinds = {column.name: column.kind for column in table.schema.columns}
    numbers = [name for name, kind in kinds.items() if kind in ("number", "date")]
    splines = [_one_of(numbers, name, "features.splines") for name in settings.splines]
    encoders: list[Encoder] = []
    for column in table.schema.columns:
        name, weight = column.name, table.weight
        if name in numbers:
            knots = settings.knots * (name in splines)
            encoders.append(NumberEncoder.learn(name, table.features[name], weight, knots))
        elif column.kind == "category":
            counts, gaps = table.level_counts(name)
            encoders.append(CategoryEncoder.learn(column, counts, gaps, settings.min_level_rows))
        elif column.kind == "text":
            texts = table.features[name]
            encoders.append(TextEncoder.learn(name, texts, weight, settings.max_words))
    if pixels := [name for name, kind in kinds.items() if kind == "pixel"]:
        encoders.append(PixelEncoder.learn(table.features[pixels]))
    factors = [name for name, kind in kinds.items() if kind not in ("pixel", "text")]
    pairs = [_pair(factors, p) for p in settings.interactions]
    return Recipe(encoders=encoders, interactions=pairs, dropped=[])


def _pair(names: list[str], text: str) -> tuple[str, str]:
    key = "features.interactions"
    first, colon, second = text.partition(":")
    if not colon:
        raise UserError(f'{key} has "{text}". Write a pair of columns as a:b.')
    return _one_of(names, first, key), _one_of(names, second, key)


def _one_of(names: list[str], name: str, key: str) -> str:
    if name not in (found := match_names([name], names)):
        raise UserError(f'{key} cannot use "{name}". {suggestion(name, names)}')
    return found[name]
