"""A recipe is the fitted list of steps that turns typed columns into a design matrix."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BeforeValidator, SerializeAsAny
from scipy import sparse

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.data.formats.threads import map_in_threads
from logitlab.data.read_log import Notice
from logitlab.data.schema import Schema
from logitlab.data.table import MOST_ROWS_TO_COPY, Table
from logitlab.errors import quoted
from logitlab.features.flags import Flag
from logitlab.features.step import Columns, Step, StepInputs, StepsByColumn, Term
from logitlab.features.steps import step_types
from logitlab.features.steps.effect import Effect, matrix_of
from logitlab.features.steps.imputation import Imputation
from logitlab.features.steps.number import Number
from logitlab.features.stored import Stored, is_increasing, require

if TYPE_CHECKING:
    from logitlab.config import FeatureSettings

# A dense matrix of fewer cells takes under 32 MB, and its products are the quicker ones.
FEWEST_CELLS_FOR_SPARSE = 4_000_000
# A stored value takes 12 bytes, and a dense cell takes 8. Below this share, CSR saves 40% or more.
MOST_STORED_SHARE = 0.4
# Only a dense matrix can be centred as it is read, which is worth up to 2 GB.
MOST_CELLS_TO_CENTRE = 250_000_000
# SciPy takes long to set up each part, so a few served rows are made dense and then converted.
MOST_CELLS_TO_CONVERT = 100_000

# A part fills a column, and the matrix is stored by rows. So it is built in bands of about this
# many cells, which stay in the processor's cache until every part has been written.
BAND_CELLS = 800_000
FEWEST_BAND_ROWS = 1024  # With fewer, slicing the parts would cost more than copying them.


def _from_stored_form(content: Any) -> Any:
    """Build the step that a stored form names. Pydantic checks anything else itself."""
    if not isinstance(content, dict):
        return content
    kinds = list(step_types())
    require(content.get("kind") in kinds, f"a step's kind must be one of {quoted(kinds, 20)}")
    return step_types()[content["kind"]].model_validate(content)


@dataclass(frozen=True)
class _PlainNumbers:
    """These neighbouring columns only have their gaps filled by a constant, and become terms.

    In a short table, to take them one by one would cost far more than to copy their cells.
    """

    names: list[str]
    fills: Floats

    def transform(self, columns: Columns) -> Floats:
        values = np.array([columns.original_numbers(name) for name in self.names]).T
        np.copyto(values, self.fills, where=np.isnan(values))
        return values


class Recipe(Stored):
    """The steps in the order in which they run, and the terms that the model leaves out."""

    steps: list[Annotated[SerializeAsAny[Step], BeforeValidator(_from_stored_form)]]
    dropped: list[int]  # the positions in `all_terms` of those that are constant or aliased
    sparse_levels: bool  # whether the indicators of categories make `matrix` sparse

    @cached_property
    def all_terms(self) -> list[Term]:
        """Every term that the steps make, including the dropped ones."""
        return [term for step in self.steps for term in step.terms]

    @cached_property
    def terms(self) -> list[Term]:
        """The terms of the model, which are the columns of `matrix`."""
        dropped = set(self.dropped)
        return [term for position, term in enumerate(self.all_terms) if position not in dropped]

    @cached_property
    def is_sparse(self) -> bool:
        """Whether `matrix` is a CSR array. That never depends on the rows which it is given."""
        return self.sparse_levels or self._has_words

    @cached_property
    def _has_words(self) -> bool:
        return any(step.is_sparse for step in self.steps)

    @cached_property
    def _only_effects(self) -> list[Effect]:
        """These are the steps that make terms, unless one of them is no effect."""
        effects = [step for step in self.steps if isinstance(step, Effect)]
        return effects if len(effects) == sum(step.makes_terms for step in self.steps) else []

    def matrix(self, features: pd.DataFrame) -> Matrix:
        """Return the design matrix, shaped (rows, terms)."""
        if effects := self._only_effects:
            return _stack_effects(effects, features)
        is_small = len(features) * len(self.all_terms) <= MOST_CELLS_TO_CONVERT
        if self._has_words or (self.is_sparse and not is_small):
            parts = self._parts(Columns(features, is_sparse=True))
            return self.without_dropped(stack_sparse(parts, len(features)))
        X = self.without_dropped(_stack_dense(self._parts(Columns(features)), len(features)))
        return sparse.csr_array(X) if self.is_sparse else X

    def _parts(self, columns: Columns) -> list[Matrix]:
        parts = []
        for run in self._runs if len(columns) <= MOST_ROWS_TO_COPY else [self.steps]:
            if isinstance(run, _PlainNumbers):
                parts.append(run.transform(columns))
            else:
                parts += [
                    each.transform(columns) for each in _run(run, columns) if each.makes_terms
                ]
        return parts

    @cached_property
    def _runs(self) -> list[list[Step] | _PlainNumbers]:
        """Divide the steps into runs of plain numbers, and runs of all other steps."""
        fills = {
            step.column: step.fill
            for step in self.steps
            if isinstance(step, Imputation) and not step.regression
        }
        # A column is not plain if it has special codes, or if any other step reads it.
        for step in self.steps:
            if not isinstance(step, Imputation) and (type(step) is not Number or step.special):
                for name in step.column_names:
                    fills.pop(name, None)
        runs: list[list[Step] | _PlainNumbers] = []
        for is_plain, run in groupby(
            self.steps, lambda step: bool(fills.keys() & step.column_names)
        ):
            if is_plain:
                names = [step.column_names[0] for step in run if step.makes_terms]
                runs.append(_PlainNumbers(names, np.array([fills[name] for name in names])))
            else:
                runs.append(list(run))
        return runs

    def without_dropped(self, X: Matrix) -> Matrix:
        """Reduce a matrix of `all_terms` to one of `terms`."""
        if not self.dropped:
            return X
        kept = np.delete(np.arange(X.shape[1]), self.dropped)
        if sparse.issparse(X):
            return X[:, kept]
        return X.take(kept, axis=1)  # unlike indexing, this keeps each row contiguous

    def with_dropped(self, coefficients: Floats) -> Floats:
        """Widen each logit's coefficients of `terms` to `all_terms`, with 0 for a dropped one."""
        wide = np.zeros((len(coefficients), len(self.all_terms)))
        wide[:, np.delete(np.arange(len(self.all_terms)), self.dropped)] = coefficients
        return wide

    def with_steps(self, steps: list[Step], schema: Schema) -> "Recipe":
        """Make a recipe of more steps, whose further terms come after the present ones."""
        steps = _in_order(steps, schema)
        return Recipe(steps=steps, dropped=self.dropped, sparse_levels=self.sparse_levels)

    def flags(self, features: pd.DataFrame) -> Iterator[Flag]:
        """Mark the rows about which a step has to guess, in the order of the steps."""
        columns = Columns(features)
        for step in _run(self.steps, columns):
            yield from step.flags(columns)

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
            _list_by_column([step], earlier)
        require(self.steps == _in_order(self.steps, schema), "the steps are out of order")
        for name in columns:
            is_used = any(step.makes_terms for step in earlier[name])
            require(is_used, f'no step makes terms from column "{name}"')
        is_valid = is_increasing([-1, *self.dropped, len(self.all_terms)])
        require(is_valid, "the dropped positions are out of order, or are not those of terms")

    @cached_property
    def _steps_by_column(self) -> StepsByColumn:
        by_column: dict[str, list[Step]] = {}
        _list_by_column(self.steps, by_column)
        return by_column

    @cached_property
    def _steps_with_levels(self) -> dict[str, Step]:
        return {step.column_names[0]: step for step in self.steps if step.known_levels()}


def _run(steps: list[Step], columns: Columns) -> Iterator[Step]:
    """Give each step when the columns are as the steps before it have left them."""
    for step in steps:
        yield step
        columns.update(step.prepare(columns))
        if step.makes_terms and len(step.column_names) == 1:
            columns.offer_main_effect(step.column_names[0], step.transform)


def learn_recipe(table: Table, settings: "FeatureSettings") -> Recipe:
    """Fit every kind of step to the training rows. No term is dropped yet."""
    steps: list[Step] = []
    earlier: dict[str, list[Step]] = {}
    inputs = StepInputs(table, settings, earlier)
    for step_type in step_types().values():
        fitted = list(step_type.fit(inputs)) if settings.form in step_type.forms else []
        steps += fitted
        _list_by_column(fitted, earlier)
    sparse_levels = _is_better_sparse(steps, len(table))
    return Recipe(steps=_in_order(steps, table.schema), dropped=[], sparse_levels=sparse_levels)


def sparse_recipe(steps: list[Step], schema: Schema) -> Recipe:
    """Make the recipe of steps that were learnt elsewhere, and whose terms are mostly zeros."""
    return Recipe(steps=_in_order(steps, schema), dropped=[], sparse_levels=True)


def size_without_words(steps: list[Step]) -> tuple[int, int]:
    """Return the number of terms, and how many of them a usual row stores if it is sparse."""
    sizes = [step.size() for step in steps if step.makes_terms and not step.is_sparse]
    return sum(terms for terms, _ in sizes), sum(stored for _, stored in sizes)


def _is_better_sparse(steps: list[Step], rows: int) -> bool:
    """Tell whether a sparse matrix would save enough memory to matter."""
    terms, stored = size_without_words(steps)
    if rows * terms <= MOST_CELLS_TO_CENTRE and any(step.is_far_from_zero() for step in steps):
        return False
    return rows * terms >= FEWEST_CELLS_FOR_SPARSE and stored <= MOST_STORED_SHARE * terms


def _list_by_column(steps: list[Step], by_column: dict[str, list[Step]]) -> None:
    """Add each step to the list of every column that it is about."""
    for step in steps:
        for name in step.column_names:
            by_column.setdefault(name, []).append(step)


def _in_order(steps: list[Step], schema: Schema) -> list[Step]:
    positions = {column.name: position for position, column in enumerate(schema.columns)}
    return sorted(steps, key=lambda step: step.place(positions))


def _stack_dense(parts: list[Floats], rows: int) -> Floats:
    """Join dense parts, each of which is shaped (rows, its terms)."""
    X = np.empty((rows, sum(part.shape[1] for part in parts)))

    def write(band: slice) -> None:
        np.concatenate(_cut(parts, band), axis=1, out=X[band])

    if parts:
        _in_bands(write, rows, X.size)
    return X


def _stack_effects(effects: list[Effect], features: pd.DataFrame) -> sparse.csr_array:
    """An effect has as many cells in every row, so each band can be encoded into its place.

    That takes a third of the time of `stack_sparse`, and half of the memory.
    """
    *starts, width = accumulate((effect.width for effect in effects), initial=0)
    shape = len(features), sum(effect.size()[1] for effect in effects)
    positions, shares = np.empty(shape, np.int32), np.empty(shape)

    def write(band: slice) -> None:
        columns = Columns(features.iloc[band])
        placings = [effect.placing(columns) for effect in effects]
        among_all = [each.positions + start for each, start in zip(placings, starts, strict=True)]
        positions[band] = np.concatenate(among_all).T
        shares[band] = np.concatenate([placing.shares for placing in placings]).T

    _in_bands(write, len(features), positions.size)
    return matrix_of(positions, shares, width)


def stack_sparse(parts: list[Matrix], rows: int) -> sparse.csr_array:
    """Join dense and CSR parts. Every cell of a dense part is stored, even if it is zero.

    `sparse.hstack` gives the same values, but copies them several times. With a million rows, that
    is a large part of a run's time and memory.
    """
    cells = sum(part.size for part in parts)
    terms = sum(part.shape[1] for part in parts)
    index_type = sparse.get_index_dtype(maxval=max(cells, terms))
    row_starts = np.arange(rows + 1, dtype=index_type)
    row_starts *= sum(part.shape[1] for part in parts if not sparse.issparse(part))
    for part in filter(sparse.issparse, parts):
        row_starts += part.indptr
    values = np.empty(cells)
    columns = np.empty(cells, index_type)
    runs = [list(run) for _, run in groupby(parts, key=sparse.issparse)]

    def write(band: slice) -> None:
        writer = _BandWriter(values, columns, band, row_starts[band].astype(np.intp))
        for run in runs:
            if sparse.issparse(run[0]):
                for part in run:
                    writer.add_sparse(part)
            else:
                writer.add_dense(np.concatenate(_cut(run, band), axis=1))

    if cells:
        _in_bands(write, rows, cells)
    return sparse.csr_array((values, columns, row_starts), shape=(rows, terms))


@dataclass
class _BandWriter:
    """This writes one band of rows into the arrays of a CSR matrix, from left to right."""

    values: Floats
    columns: Ints
    band: slice
    next_places: Ints  # for each row, where its next cell goes in those arrays
    next_column: int = 0

    def add_dense(self, block: Floats) -> None:
        """Add the band's rows of some dense parts. A window lets NumPy copy a row at a time."""
        width = block.shape[1]
        sliding_window_view(self.values, width, writeable=True)[self.next_places] = block
        columns = np.arange(self.next_column, self.next_column + width, dtype=self.columns.dtype)
        sliding_window_view(self.columns, width, writeable=True)[self.next_places] = columns
        self.next_places += width
        self.next_column += width

    def add_sparse(self, part: sparse.csr_array) -> None:
        """Add the band's rows of a part that holds all rows."""
        row_starts = part.indptr[self.band.start : self.band.stop + 1]
        lengths = np.diff(row_starts)
        cells = slice(row_starts[0], row_starts[-1])
        places = np.repeat(self.next_places - row_starts[:-1], lengths)
        places += np.arange(cells.start, cells.stop)
        self.values[places] = part.data[cells]
        self.columns[places] = part.indices[cells] + self.next_column
        self.next_places += lengths
        self.next_column += part.shape[1]


def _in_bands(write: Callable[[slice], None], rows: int, cells: int) -> None:
    """Write every band of rows. Bands share no cell, so the cores can take them in any order."""
    band_rows = max(FEWEST_BAND_ROWS, BAND_CELLS * rows // max(cells, 1))
    if rows <= band_rows:
        write(slice(0, rows))
        return
    bands = [slice(start, min(start + band_rows, rows)) for start in range(0, rows, band_rows)]
    list(map_in_threads(write, bands))


def _cut(parts: list[Floats], band: slice) -> list[Floats]:
    if band == slice(0, len(parts[0])):
        return parts
    return [part[band] for part in parts]
