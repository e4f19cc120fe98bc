"""Training rows, cut into blocks that fit the processor's cache and summed on all its cores."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.model.blocks import Block, Kernel, Sums, add
from logitlab.model.products import logits
from logitlab.model.strategies import Strategy

BLOCK_CELLS = 400_000  # 3 MB, so that a block is still in the cache when the gradient reads it
ROUND_ROWS = 256  # the kernels are quickest on a multiple of this
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class AnyRows(ABC):
    """All that training needs of its rows, wherever they are kept: sums over their blocks."""

    strategy: Strategy
    count: int
    columns: int
    cells: int  # of a sparse matrix, those that it stores
    class_weights: Floats
    is_sparse: bool
    passes = 0

    @abstractmethod
    def total(self, kernel: Kernel) -> Sums:
        """One pass over the data: the sums that `kernel` returns, added over all blocks."""

    @abstractmethod
    def sample(self, count: int) -> "Rows":
        """About this many rows, spread over all of them."""

    @abstractmethod
    def summed_log_loss(self, betas: Floats) -> Floats:
        """For each of several sets of coefficients, by the strategy's own probabilities."""


class Rows(AnyRows):
    """X, y and frequency weights, in memory."""

    def __init__(self, X: Matrix, y: Ints, weight: Floats | None, strategy: Strategy) -> None:
        self.X, self.y, self.weight, self.strategy = X, y, weight, strategy
        self.count, self.columns = X.shape
        self.cells, self.is_sparse = X.size, sparse.issparse(X)
        self.class_weights = np.bincount(y, weight, strategy.classes).astype(float)

    def total(self, kernel: Kernel) -> Sums:
        self.passes += 1
        threads = min(CORES, len(self.blocks)) if self.cells > BLOCK_CELLS else 1
        others = [
            _pool().submit(_quietly, kernel, self.blocks[i::threads]) for i in range(1, threads)
        ]
        sums = _quietly(kernel, self.blocks[::threads])
        for other in others:
            sums = add(sums, other.result())
        return sums

    def sample(self, count: int) -> "Rows":
        """Every so many rows, which needs no copy. A prime stride misses no regular pattern."""
        stride = max(1, self.count // count)
        while any(stride % factor == 0 for factor in range(2, int(stride**0.5) + 1)):
            stride += 1
        return self.take(slice(stride // 2, None, stride))

    def summed_log_loss(self, betas: Floats) -> Floats:
        sums, at_once = [], max(1, 50_000 // (self.count * betas.shape[1]))
        for start in range(0, len(betas), at_once):
            some = betas[start : start + at_once].swapaxes(0, 1)
            z = logits(self.X, some.reshape(-1, some.shape[2])).reshape(len(some), -1)
            log_p = self.strategy.log_probabilities(z).reshape(-1, some.shape[1], self.count)
            own = log_p[self.y, :, np.arange(self.count)]
            sums.append(own.sum(axis=0) if self.weight is None else self.weight @ own)
        return -np.concatenate(sums)

    def take(self, part: slice | Ints) -> "Rows":
        X = self.X[part]
        if not self.is_sparse and X.itemsize not in X.strides:
            X = X.copy()  # BLAS needs neighbouring cells in one direction
        weight = None if self.weight is None else self.weight[part]
        return Rows(X, self.y[part], weight, self.strategy)

    def reweighted(self, weight: Floats) -> "Rows":
        """The same X with new weights: a fold that costs no memory."""
        rows = Rows(self.X, self.y, weight, self.strategy)
        rows.blocks = [replace(block, weight=weight[block.rows]) for block in self.blocks]
        return rows

    @cached_property
    def blocks(self) -> list[Block]:
        return list(self._cut())

    def _cut(self) -> Iterator[Block]:
        for share in self.strategy.shares(self.y):
            X = self.X if isinstance(share.rows, slice) else self.X[share.rows]
            count = X.shape[0]
            pieces = max(1, (X.size + 8 * share.target.size) // BLOCK_CELLS)
            if pieces > 1:  # an equal number for each core; sparse sums gain nothing from more
                pieces = CORES if self.is_sparse else -(-pieces // CORES) * CORES
            edges = [count * i // pieces // ROUND_ROWS * ROUND_ROWS for i in range(pieces)]
            for start, stop in pairwise([*edges, count]):
                part = slice(start, stop)
                rows = part if isinstance(share.rows, slice) else share.rows[part]
                weight = None if self.weight is None else self.weight[rows]
                if stop > start:
                    yield Block(_view(X, part), share.target[:, part], weight, share.models, rows)


def _view(X: Matrix, rows: slice) -> Matrix:
    if not sparse.issparse(X):
        return X[rows]
    # SciPy copies a slice of a larger array, unless a memoryview hides where it came from.
    first, last = X.indptr[rows.start], X.indptr[rows.stop]
    data, indices = (np.asarray(part[first:last].data) for part in (X.data, X.indices))
    starts = X.indptr[rows.start : rows.stop + 1] - first
    return sparse.csr_array((data, indices, starts), shape=(len(starts) - 1, X.shape[1]))


def _quietly(kernel: Kernel, blocks: list[Block]) -> Sums:
    """A wild step may overflow. The caller sees that in the sums."""
    with np.errstate(over="ignore", invalid="ignore"):
        return kernel(blocks)


def one_blas_thread() -> AbstractContextManager[Any]:
    """The blocks already occupy the cores, and BLAS's own threads would compete with them."""
    return _blas().limit(limits=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
