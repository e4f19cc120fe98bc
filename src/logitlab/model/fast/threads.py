"""A pass shares its blocks among threads, one for each core."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


Sums = tuple[Any, ...]  # arrays, which are added, and lists, which are joined


def add(first: Sums, second: Sums) -> Sums:
    """Combine what a kernel returned for two sets of blocks."""
    return tuple(one + other for one, other in zip(first, second, strict=True))


def sum_in_threads(kernel: Callable[[list[Any]], Sums], blocks: list[Any], threads: int) -> Sums:
    """Run a kernel on all blocks. The sums are added in a fixed order, so their digits repeat."""
    futures = [
        _pool().submit(_run_quietly, kernel, blocks[first::threads]) for first in range(1, threads)
    ]
    sums = _run_quietly(kernel, blocks[::threads])  # the calling thread takes a share too
    for future in futures:
        sums = add(sums, future.result())
    return sums


def one_blas_thread() -> AbstractContextManager[Any]:
    """The blocks already occupy the cores, and BLAS's own threads would compete with them."""
    return _blas().limit(limits=1)


def _run_quietly(kernel: Callable[[list[Any]], Sums], blocks: list[Any]) -> Sums:
    """A wild step may overflow. The caller sees that in the sums."""
    with np.errstate(over="ignore", invalid="ignore"):
        return kernel(blocks)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
