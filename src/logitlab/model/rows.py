"""Training rows, cut into blocks that fit the processor's cache and summed on all its cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.model.strategies import Strategy

BLOCK_CELLS = 400_000  # 3 MB, so that a block is still in the cache when the gradient reads it
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Block:
    X: Matrix
    target: Ints
    weight: Floats | None
    models: slice | Ints


Sums = tuple[Any, ...]
Kernel = Callable[[Sequence[Block]], Sums]


class Rows:
    """X, y and frequency weights. Everything that training needs is a sum over their blocks."""

    def __init__(self, X: Matrix, y: Ints, weight: Floats | None, strategy: Strategy) -> None:
        self.X, self.y, self.weight, self.strategy = X, y, weight, strategy
        self.count, self.columns = X.shape
        self.cells = X.size  # of a sparse matrix, those that it stores
        self.passes = 0

    @cached_property
    def class_weights(self) -> Floats:
        return np.bincount(self.y, self.weight, self.strategy.classes).astype(float)

    @cached_property
    def blocks(self) -> list[Block]:
        return list(self._cut())

    def _cut(self) -> Iterator[Block]:
        for share in self.strategy.shares(self.y):
            X = self.X if isinstance(share.rows, slice) else self.X[share.rows]
            weight = None if self.weight is None else self.weight[share.rows]
            pieces = -(-max(X.size, 1) // BLOCK_CELLS)
            for start, stop in pairwise(X.shape[0] * i // pieces for i in range(pieces + 1)):
                part = slice(start, stop)
                yield Block(
                    X if pieces == 1 else X[part],
                    share.target[:, part],
                    None if weight is None else weight[part],
                    share.models,
                )

    def total(self, kernel: Kernel) -> Sums:
        """One pass over the data: the sums that `kernel` returns, added over all blocks."""
        self.passes += 1
        threads = min(CORES, len(self.blocks)) if self.cells > BLOCK_CELLS else 1
        others = [_pool().submit(kernel, self.blocks[i::threads]) for i in range(1, threads)]
        sums = kernel(self.blocks[::threads])
        for other in others:
            sums = tuple(a + b for a, b in zip(sums, other.result(), strict=True))
        return sums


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
