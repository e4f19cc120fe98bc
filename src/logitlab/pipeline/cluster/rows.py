"""Workers select and encode the rows of their files, and run the same kernels as memory does.

The files' sums are then added, so a fit cannot tell these rows from rows in memory.
"""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from filelock import FileLock
from scipy import sparse

from logitlab.analysis.fitting.splits import UNITS_FOR_ONE_TESTED
from logitlab.arrays import Floats, Matrix
from logitlab.data.read_log import ReadLog
from logitlab.data.table import Table
from logitlab.features.recipe import Recipe
from logitlab.model.fast.threads import add, one_blas_thread
from logitlab.model.rows import AnyRows, Kernel, Rows, Sums
from logitlab.model.strategies import Strategy
from logitlab.pipeline.cluster.pieces import File, Pieces
from logitlab.pipeline.cluster.scratch import scratch_folder
from logitlab.pipeline.cluster.session import Cluster, map_in_order

Side = Literal["train", "test"]
MOST_HELD_OUT_PROBABILITIES = 4_000_000  # They all come back to one machine to be scored.

SumOverRows = Callable[[Rows], Sums]
MOST_BYTES_OF_KEPT_SUMS = 100_000_000  # enough for the Hessians of one fit with 2,000 terms


@dataclass(frozen=True)
class Holdout:
    """On a cluster, whether a row is held out follows from that row alone."""

    share: float
    seed: int
    last_training_time: float | None  # None unless the holdout is by time

    @classmethod
    def of(cls, sample: Table, share: float, seed: int) -> Self:
        """Plan a holdout of this share of all rows, or of less if that would be too many."""
        most_rows = MOST_HELD_OUT_PROBABILITIES / len(sample.schema.classes)
        share = min(share, most_rows / sample.read_log.rows_read)
        if not sample.has_time:
            return cls(share, seed, None)
        return cls(share, seed, np.quantile(sample.rows["time"], 1 - share, method="lower"))

    def weights(self, table: Table, side: Side) -> Floats:
        """Return the weight that each row of any piece of the data has on one side."""
        draw = self._uniform_draws(table)
        if self.last_training_time is None:
            in_test = draw < self.share
            in_training = ~in_test
        else:
            in_test = table.rows["time"].to_numpy() > self.last_training_time
            in_training = ~in_test
            if table.schema.group:
                # No worker knows which subjects have rows on both sides, so each is given one.
                is_tested_subject = draw < 1 / UNITS_FOR_ONE_TESTED
                in_test &= is_tested_subject
                in_training &= ~is_tested_subject
        return table.weight * (in_training if side == "train" else in_test)

    def _uniform_draws(self, table: Table) -> Floats:
        """Return for each row a number from 0 to 1 that depends only on its unit and the seed."""
        salt = pd.util.hash_array(np.array([self.seed]))
        return pd.util.hash_array(table.unit.view(np.uint64) ^ salt) / 2.0**64


@dataclass(frozen=True)
class Selection:
    """A selection is all rows of a folder, or one side of a holdout."""

    pieces: Pieces
    holdout: Holdout | None = None
    side: Side = "train"

    @property
    def name(self) -> str:
        return self.side if self.holdout else "all"

    def tables(self, file: File) -> Iterator[Table]:
        for table in self.pieces.tables(file, ReadLog(), for_holdout=self.holdout is not None):
            if self.holdout:
                table = table.weighted(self.holdout.weights(table, self.side))
            if len(table):
                yield table


@dataclass(frozen=True)
class EncodedSelection:
    """Each file is encoded once on each machine, to disk, so that later passes only read it."""

    selection: Selection
    recipe: Recipe
    strategy: Strategy
    scratch: str  # the name of a folder in each machine's temporary folder
    name: str  # of a folder in that one; it differs for each selection and recipe

    def rows(self, file: File) -> Iterator[Rows]:
        folder = scratch_folder(self.scratch) / self.name / str(file.rows_before)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                self._encode(file, folder)
        for outcomes_path in sorted(folder.glob("*.rows.npy")):
            y, weight = np.load(outcomes_path)
            (matrix_path,) = folder.glob(outcomes_path.name.replace("rows.npy", "X.*"))
            is_unweighted = (weight == 1).all()
            X = _load_matrix(matrix_path)
            yield Rows(X, y.astype(int), None if is_unweighted else weight, self.strategy)

    def _encode(self, file: File, folder: Path) -> None:
        """Write to a draft first, so that a worker that dies leaves no half-encoded file."""
        draft = folder.with_suffix(".draft")
        draft.mkdir(exist_ok=True)
        for number, table in enumerate(self.selection.tables(file)):
            _save_matrix(draft / f"{number:08}.X", self.recipe.matrix(table.features))
            np.save(draft / f"{number:08}.rows", [table.y, table.weight])
        draft.rename(folder)


class ClusterRows(AnyRows):
    """These rows stay in their files, and each pass over them is one task for each file."""

    def __init__(self, cluster: Cluster, encoded: EncodedSelection, local: Rows) -> None:
        """`local` is the sample, from which a fit takes its start and its first curvature."""
        self.cluster = cluster
        self.encoded = encoded
        self.local = local
        self.files = encoded.selection.pieces.files
        self.strategy = local.strategy
        self.columns = local.columns
        self.is_sparse = local.is_sparse
        self.count, self.cells, self.class_weights = self._sum_over_files(_sizes)

    def total(self, kernel: Kernel) -> Sums:
        self.passes += 1
        return self._sum_over_files(partial(Rows.total, kernel=kernel))

    def sample(self, count: int) -> Rows:
        return self.local.sample(count)

    def _sum_over_files(self, function: SumOverRows) -> Sums:
        """Make a pass, unless the same one was just made.

        The odds ratios and the delivered model often come from the same fit, in two stages.
        """
        from dask.base import tokenize  # Dask is optional, and only a cluster's rows need it.

        request = tokenize(self.encoded.name, self.strategy, function)
        known = self.cluster.sums_by_request
        if request in known:
            return pickle.loads(known[request])
        client = self.cluster.client
        by_file = map_in_order(client, _sum_over_file, self.files, self.encoded, function)
        total = reduce(add, (sums for sums in by_file if sums is not None))
        known[request] = pickle.dumps(total)
        while sum(map(len, known.values())) > MOST_BYTES_OF_KEPT_SUMS:
            del known[next(iter(known))]
        return total


def _save_matrix(stem: Path, X: Matrix) -> None:
    """Save the matrix. SciPy adds the ending .npz, and NumPy adds .npy."""
    if sparse.issparse(X):
        sparse.save_npz(stem, X, compressed=False)
    else:
        np.save(stem, X)


def _load_matrix(path: Path) -> Matrix:
    if path.suffix == ".npz":
        return sparse.load_npz(path)
    return np.asarray(np.load(path, mmap_mode="r"))


def _sum_over_file(file: File, encoded: EncodedSelection, function: SumOverRows) -> Sums | None:
    """Return None if the selection has no row in this file."""
    total = None
    with one_blas_thread():
        for rows in encoded.rows(file):
            sums = function(rows)
            total = sums if total is None else add(total, sums)
    return total


def _sizes(rows: Rows) -> Sums:
    return rows.count, rows.cells, rows.class_weights
