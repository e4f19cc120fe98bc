"""A completed design joins the design's complete rows with one imputation of the others.

The complete rows stay where they are, since a large design leaves no memory for a second copy.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import sparse

from logitlab.analysis.fitting.design import Design
from logitlab.analysis.fitting.errors import ErrorModel
from logitlab.arrays import Floats, Ints, Mask, Matrix, dense
from logitlab.model.fast.threads import add
from logitlab.model.rows import BLOCK_CELLS, AnyRows, Block, Kernel, Rows, Sums, part_of


@dataclass(frozen=True)
class Completion:
    """These rows take the place of the design's incomplete ones.

    A row that counts several people comes once for each, so a position may repeat.
    """

    positions: Ints  # in the design, in rising order
    features: pd.DataFrame
    X: Matrix
    weight: Floats


@dataclass(frozen=True)
class Completed:
    """Its rows are numbered with the complete ones first, and then those of the completion."""

    design: Design
    completion: Completion
    design_rows: Rows  # the design's own, whose blocks serve every completion

    @cached_property
    def is_complete(self) -> Mask:
        is_complete = np.ones(len(self.design.table), bool)
        is_complete[self.completion.positions] = False
        return is_complete

    @cached_property
    def complete(self) -> Ints:
        return np.flatnonzero(self.is_complete)

    @cached_property
    def positions(self) -> Ints:
        """These say which row of the design each row comes from."""
        return np.append(self.complete, self.completion.positions)

    @cached_property
    def y(self) -> Ints:
        return self.design.table.y[self.positions]

    @cached_property
    def weight(self) -> Floats:
        return np.append(self.design.table.weight[self.complete], self.completion.weight)

    @cached_property
    def offset(self) -> Floats | None:
        return part_of(self.design.table.offset, self.positions)

    def with_completion(self, completion: Completion) -> "Completed":
        """Return another completion of the same rows, whose numbering is known already."""
        other = replace(self, completion=completion)
        vars(other).update(vars(self) | {"completion": completion})
        return other

    def errors(self, of_design: ErrorModel) -> ErrorModel:
        """Put the design's clusters in the order of these rows."""
        if of_design.clusters is None:
            return of_design
        return replace(of_design, clusters=of_design.clusters[self.positions])

    def take(self, rows: Ints) -> Design:
        """Copy some rows, given in rising order, into a design of their own."""
        table = self.design.table
        positions = self.positions[rows]
        part = replace(
            table,
            features=table.features.iloc[positions],
            rows=table.rows.iloc[positions].assign(weight=self.weight[rows]),
        )
        return replace(self.design, table=part, X=self.matrix(rows))

    def matrix(self, rows: Ints) -> Matrix:
        """Copy some rows of the matrix, given in rising order."""
        is_imputed = rows >= len(self.complete)
        observed = self.design.X[self.complete[rows[~is_imputed]]]
        imputed = self.completion.X[rows[is_imputed] - len(self.complete)]
        if sparse.issparse(observed):
            return sparse.vstack([observed, imputed], format="csr")
        return np.vstack([observed, dense(imputed)])

    def rows(self, weight: Floats | None = None) -> AnyRows:
        """Return the rows for a fit, with their own weights unless others are given.

        A small design is quicker to copy than to sift.
        """
        rows = _JoinedRows(self, self.weight if weight is None else weight)
        return rows if rows.cells > BLOCK_CELLS else rows.sample(rows.count)


class _JoinedRows(AnyRows):
    """A pass reads the design, with no weight on its incomplete rows, and then the completion."""

    def __init__(self, completed: Completed, weight: Floats) -> None:
        self.completed = completed
        self.weight = weight
        first_imputed = len(completed.complete)
        design_weight = np.zeros(len(completed.is_complete))
        design_weight[completed.complete] = weight[:first_imputed]
        self.observed = completed.design_rows.reweighted(design_weight)
        self.strategy = self.observed.strategy
        self.imputed = self._rows(completed.completion.X, slice(first_imputed, None))
        # An incomplete row has no weight, so it may share the number of the next row.
        self._complete_numbers = completed.is_complete.cumsum() - completed.is_complete
        self.count = len(completed.positions)
        self.columns = self.observed.columns
        self.cells = self.observed.cells * self.count // self.observed.count
        self.class_weights = self.observed.class_weights + self.imputed.class_weights
        self.is_sparse = self.observed.is_sparse
        self.mean_offset = self.observed.mean_offset

    def total(self, kernel: Kernel) -> Sums:
        self.passes += 1
        of_complete = self.observed.total(partial(self._on_complete_rows, kernel))
        return add(of_complete, self.imputed.total(partial(self._on_imputed_rows, kernel)))

    def sample(self, count: int) -> Rows:
        rows = np.linspace(0, self.count - 1, min(count, self.count)).round().astype(int)
        return self._rows(self.completed.matrix(rows), rows)

    def _rows(self, X: Matrix, rows: Ints | slice) -> Rows:
        weight = self.weight[rows]
        y = self.completed.y[rows]
        offset = part_of(self.completed.offset, rows)
        return Rows(X, y, None if (weight == 1).all() else weight, self.strategy, offset)

    def _on_complete_rows(self, kernel: Kernel, blocks: Iterable[Block]) -> Sums:
        numbers = self._complete_numbers
        return kernel(replace(block, rows=numbers[block.rows]) for block in blocks)

    def _on_imputed_rows(self, kernel: Kernel, blocks: Iterable[Block]) -> Sums:
        first = len(self.completed.complete)
        return kernel(replace(block, rows=first + block.row_numbers()) for block in blocks)
