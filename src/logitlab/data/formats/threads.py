"""Share work among the cores. Arrow and NumPy release the interpreter's lock as they compute."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import pyarrow as pa

# Each thread holds a piece of the file in memory, and more would mostly wait for the lock.
MOST_THREADS = 4

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def map_in_threads(function: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    """Yield the function's answers in the items' order, working only a few items ahead."""
    threads = min(pa.cpu_count(), MOST_THREADS)
    if isinstance(items, Sized):
        threads = min(threads, len(items))
    if threads <= 1:  # as for a single item, or on a Dask worker
        yield from map(function, items)
        return
    pending: deque[Future[Answer]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def in_background(function: Callable[[Item], None]) -> Iterator[Callable[[Item], None]]:
    """Give a form of the function that waits only for the call before it, and raises its error."""
    pending: list[Future[None]] = []

    def wait() -> None:
        if pending:
            pending.pop().result()

    def start(item: Item) -> None:
        wait()
        pending.append(pool.submit(function, item))

    with ThreadPoolExecutor(1) as pool:
        yield start
        wait()
