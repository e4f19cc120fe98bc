"""A recipe is the fitted list of steps that turns typed columns into a design matrix."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, SerializeAsAny
from scipy import sparse

from logitlab.arrays import Ints, Matrix
from logitlab.errors import quoted
from logitlab.features.columns import Columns
from logitlab.features.flags import Flag
from logitlab.features.step import Step, StepInputs, StepsByColumn
from logitlab.features.steps import step_types
from logitlab.features.stored import Stored, is_increasing, require
from logitlab.features.terms import Term
from logitlab.table.read_log import Notice
from logitlab.table.schema import Schema
from logitlab.table.table import Table

if TYPE_CHECKING:  # a served model has no settings
    from logitlab.config import FeatureSettings


def _from_stored_form(content: Any) -> Any:
    """Build the step that a stored form names. Pydantic checks anything else itself."""
    if not isinstance(content, dict):
        return content
    kinds = list(step_types())
    require(content.get("kind") in kinds, f"a step's kind must be one of {quoted(kinds, 20)}")
    return step_types()[content["kind"]].model_validate(content)


class Recipe(Stored):
    """The steps in the order in which they run, and the terms that the model leaves out."""

    steps: list[Annotated[SerializeAsAny[Step], BeforeValidator(_from_stored_form)]]
    dropped: list[int]  # the positions in `all_terms` of those that are constant or aliased

    @cached_property
    def all_terms(self) -> list[Term]:
        """Every term that the steps make, including the dropped ones."""
        return [term for step in self.steps for term in step.terms]

    @cached_property
    def terms(self) -> list[Term]:
        """The terms of the model, which are the columns of `matrix`."""
        dropped = set(self.dropped)
        return [term for position, term in enumerate(self.all_terms) if position not in dropped]

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Copy the recipe without its cached values, which pydantic would leave out of date."""
        copy = super().model_copy(update=update, deep=deep)
        return self.model_construct(steps=copy.steps, dropped=copy.dropped)

    def matrix(self, features: pd.DataFrame) -> Matrix:
        """Return the design matrix, shaped (rows, terms). It is sparse if any step's part is."""
        parts = (
            step.transform(columns) for step, columns in self._run(features) if step.makes_terms
        )
        if any(step.is_sparse for step in self.steps):
            X = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
            return self.without_dropped(X)
        # Each part is copied in as soon as it is made, so that only one is in memory at a time.
        X = np.empty((len(features), len(self.all_terms)))
        start = 0
        for part in parts:
            end = start + part.shape[1]
            X[:, start:end] = part
            start = end
        return self.without_dropped(X)

    def without_dropped(self, X: Matrix) -> Matrix:
        """Reduce a matrix of `all_terms` to one of `terms`."""
        if not self.dropped:
            return X
        kept = np.delete(np.arange(X.shape[1]), self.dropped)
        if sparse.issparse(X):
            return X[:, kept]
        return X.take(kept, axis=1)  # unlike indexing, this keeps each row contiguous

    def flags(self, features: pd.DataFrame) -> Iterator[Flag]:
        """Mark the rows about which a step has to guess, in the order of the steps."""
        for step, columns in self._run(features):
            yield from step.flags(columns)

    def _run(self, features: pd.DataFrame) -> Iterator[tuple[Step, Columns]]:
        """Give each step with the columns as the steps before it have left them."""
        columns = Columns(features)
        for step in self.steps:
            yield step, columns
            columns.update(step.prepare(columns))
            if step.makes_terms and len(step.column_names) == 1:
                columns.offer_main_effect(step.column_names[0], step.transform)

    def levels(self, column: str) -> list[str] | None:
        """Return a category's levels, the reference first, or None for any other column."""
        step = self._steps_with_levels.get(column)
        return step.known_levels() if step else None

    def level_codes(self, column: str, features: pd.DataFrame) -> Ints:
        """Return each row's position in `levels(column)`, or their number if it is in none."""
        return self._steps_with_levels[column].level_codes(Columns(features))

    def knots(self, column: str) -> list[float]:
        """Return the knots of a column's spline, or an empty list if it has no spline."""
        steps = self._steps_by_column.get(column, [])
        return [knot for step in steps for knot in step.known_knots()]

    def notices(self, table: Table) -> list[Notice]:
        """Return what the user should be told. A notice's advice is in `values["remedy"]`."""
        return [notice for step in self.steps for notice in step.notices(table)]

    def check(self, schema: Schema) -> None:
        """Raise a ValueError if the steps disagree with the schema or with one another."""
        columns = {column.name: column for column in schema.columns}
        earlier: dict[str, list[Step]] = defaultdict(list)
        for step in self.steps:
            step.check(columns, earlier)
            for name in step.column_names:
                earlier[name].append(step)
        require(self.steps == _in_order(self.steps, schema), "the steps are out of order")
        for name in columns:
            is_used = any(step.makes_terms for step in earlier[name])
            require(is_used, f'no step makes terms from column "{name}"')
        is_valid = is_increasing([-1, *self.dropped, len(self.all_terms)])
        require(is_valid, "the dropped positions are out of order, or are not those of terms")

    @cached_property
    def _steps_by_column(self) -> StepsByColumn:
        return _by_column(self.steps)

    @cached_property
    def _steps_with_levels(self) -> dict[str, Step]:
        return {step.column_names[0]: step for step in self.steps if step.known_levels()}


def learn_recipe(table: Table, settings: "FeatureSettings") -> Recipe:
    """Fit every kind of step to the training rows. No term is dropped yet."""
    steps: list[Step] = []
    for step_type in step_types().values():
        steps += step_type.fit(StepInputs(table, settings, earlier=_by_column(steps)))
    return Recipe(steps=_in_order(steps, table.schema), dropped=[])


def _by_column(steps: list[Step]) -> StepsByColumn:
    by_column: dict[str, list[Step]] = {}
    for step in steps:
        for name in step.column_names:
            by_column.setdefault(name, []).append(step)
    return by_column


def _in_order(steps: list[Step], schema: Schema) -> list[Step]:
    positions = {column.name: position for position, column in enumerate(schema.columns)}
    return sorted(steps, key=lambda step: step.place(positions))
