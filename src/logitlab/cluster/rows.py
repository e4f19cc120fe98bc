"""Rows in many files. Workers run the same kernels as memory does, and their sums are added."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import numpy as np
from filelock import FileLock
from scipy import sparse

from logitlab.arrays import Floats
from logitlab.cluster.pieces import Holdout, Pieces
from logitlab.cluster.session import each
from logitlab.features.recipe import Recipe
from logitlab.model.rows import AnyRows, Kernel, Rows, Sums, add, one_blas_thread
from logitlab.model.strategies import Strategy
from logitlab.table.read_log import ReadLog
from logitlab.table.table import Table

File = tuple[Path, int]


@dataclass(frozen=True)
class Part:
    """All rows, or one side of a holdout, in one encoding."""

    pieces: Pieces
    recipe: Recipe
    strategy: Strategy
    scratch: str  # a name of its own below each machine's temporary folder
    holdout: Holdout | None = None
    side: int = 0

    def tables(self, file: File) -> Iterator[Table]:
        for table in self.pieces.tables(file, ReadLog()):
            if self.holdout:
                table = table.weighted(table.weight * self.holdout.sides(table)[self.side])
            if len(table):
                yield table

    def rows(self, file: File) -> Iterator[Rows]:
        """A file is encoded once on each machine, to disk, so that later passes only read it."""
        folder = Path(gettempdir(), self.scratch, str(file[1]))
        folder.parent.parent.mkdir(mode=0o700, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                self._encode(file, folder)
        for path in sorted(folder.glob("*.rows.npy")):
            y, weight = np.load(path)
            (matrix,) = folder.glob(path.name.replace("rows.npy", "X.*"))
            X = sparse.load_npz(matrix) if matrix.suffix == ".npz" else np.load(matrix, "r")
            X = X if sparse.issparse(X) else np.asarray(X)
            yield Rows(X, y.astype(int), None if (weight == 1).all() else weight, self.strategy)

    def _encode(self, file: File, folder: Path) -> None:
        draft = folder.with_suffix(".draft")
        draft.mkdir(exist_ok=True)
        for i, table in enumerate(self.tables(file)):
            X = self.recipe.matrix(table.features)
            save: Any = (
                partial(sparse.save_npz, compressed=False) if sparse.issparse(X) else np.save
            )
            save(draft / f"{i:08}.X", X)
            np.save(draft / f"{i:08}.rows", [table.y, table.weight])
        draft.rename(folder)


class ClusterRows(AnyRows):
    def __init__(self, client: Any, part: Part, local: Rows) -> None:
        """`local` is the sample, from which a fit takes its start and its first curvature."""
        self.client, self.part, self.local, self.files = client, part, local, part.pieces.files
        self.strategy, self.columns, self.is_sparse = local.strategy, local.columns, local.is_sparse
        self.count, self.cells, self.class_weights = self._sum(_size)

    def total(self, kernel: Kernel) -> Sums:
        self.passes += 1
        return self._sum(partial(Rows.total, kernel=kernel))

    def sample(self, count: int) -> Rows:
        return self.local.sample(count)

    def summed_log_loss(self, betas: Floats) -> Floats:
        return self._sum(partial(_summed_log_loss, betas))[0]

    def _sum(self, function: Any) -> Sums:
        return reduce(
            add, filter(None, each(self.client, _over_file, self.files, self.part, function))
        )


def remove_scratch(name: str) -> None:
    shutil.rmtree(Path(gettempdir(), name), ignore_errors=True)


def _over_file(file: File, part: Part, function: Any) -> Sums | None:
    sums = None
    with one_blas_thread():
        for rows in part.rows(file):
            sums = add(sums, function(rows)) if sums else function(rows)
    return sums


def _size(rows: Rows) -> Sums:
    return rows.count, rows.cells, rows.class_weights


def _summed_log_loss(betas: Floats, rows: Rows) -> Sums:
    return (rows.summed_log_loss(betas),)
