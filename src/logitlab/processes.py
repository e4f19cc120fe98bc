"""Set a process up to start quickly and print safely, and start workers that never outlive it."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from multiprocessing.connection import Connection

# Python's default is 700 or 2,000, at which importing our libraries sets off hundreds of searches.
OBJECTS_BETWEEN_COLLECTIONS = 500_000
# An idle thread of OpenBLAS spins for 2 to this power of cycles before it sleeps. The default is a
# tenth of a second, at its start and after each call, and that takes a core from real work.
BLAS_SPIN_EXPONENT = "20"


def avoid_idle_work() -> None:
    """Spare the process needless searches for garbage and spinning. Call it before NumPy loads."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", BLAS_SPIN_EXPONENT)
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # the search on the way out would free nothing that matters


def print_any_character() -> None:
    """Print an escape code for a character that the terminal's code page lacks.

    A class may be named "≥50", which Windows-1252 cannot write, and Python would raise an error.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def usable_cores() -> int:
    """Count the cores that this process may use, within a container's quota."""
    from joblib import cpu_count  # it loads NumPy, which the command line's help does not need

    return int(cpu_count())


@contextmanager
def worker_processes(count: int) -> Iterator["Executor"]:
    """Give a pool whose workers end with the block, even in the middle of a task.

    Each worker watches a pipe that only this process holds open. So they also end if it is killed.
    """
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    context = get_context("spawn")  # a fork is not safe once BLAS or Arrow has started threads
    watched_end, held_end = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(count, context, initializer=_start_worker, initargs=(watched_end,))
    with watched_end, pool, held_end:
        yield pool


def _start_worker(pipe: "Connection") -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command answers Ctrl+C for all of them
    avoid_idle_work()
    Thread(target=_exit_when_closed, args=(pipe,), daemon=True).start()


def _exit_when_closed(pipe: "Connection") -> None:
    try:
        pipe.poll(timeout=None)
    finally:  # Windows reports a closed pipe as an error
        os._exit(0)
