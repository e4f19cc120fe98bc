"""Spare cores work ahead on a sweep's trials, and leave each stage's results in the cache.

The command itself still takes every trial, and finds some of them done. So it alone prints and
logs, no worker loads MLflow, and a worker that is slow to start or that dies costs no result.
"""

import os
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path

import psutil
from omegaconf import DictConfig
from threadpoolctl import threadpool_limits

from logitlab.memory import memory_limit
from logitlab.pipeline.stages import LatestResults
from logitlab.pipeline.sweep.trial import Trial
from logitlab.processes import usable_cores, worker_processes

LIBRARY_BYTES = 400e6  # a process holds about this much before it reads any data
BYTES_PER_FILE_BYTE = 40  # this is generous, since the file may be compressed
MOST_PROCESSES = 16  # more would only wait for the one process that logs

_trials_by_attempt: dict[str, Trial] = {}  # in a worker, which keeps its table between trials


def process_count(trials: int, sources: set[Path]) -> int:
    """Choose how many processes fit trials, counting the command's own."""
    data_bytes = max(map(_size, sources), default=0)
    free_bytes = min(psutil.virtual_memory().available, memory_limit())
    fit_in_memory = int(free_bytes // (LIBRARY_BYTES + BYTES_PER_FILE_BYTE * data_bytes))
    return max(min(trials, usable_cores(), fit_in_memory, MOST_PROCESSES), 1)


def _size(source: Path) -> int:
    files = source.rglob("*") if source.is_dir() else [source]
    return sum(file.stat().st_size for file in files if file.is_file())


class SpareCores(ExitStack):
    """Workers take the trials from the last one back, while the command starts at the first."""

    def __init__(self) -> None:
        super().__init__()
        self._futures: dict[int, Future[None]] = {}

    def start(self, trial: Trial, configs: list[DictConfig], processes: int) -> None:
        """Set the workers going. They stop when this is closed."""
        if processes == 1:
            return
        threads = max(usable_cores() // processes, 1)
        self.enter_context(threadpool_limits(threads))
        pool = self.enter_context(worker_processes(processes - 1))
        # The pool pickles its tasks later, when the command's own cache may hold a large table.
        trial = replace(trial, cache=replace(trial.cache, latest=LatestResults()))
        with suppress(BrokenExecutor):
            for number in reversed(range(len(configs))):
                self._futures[number] = pool.submit(_work_ahead, trial, configs[number], threads)

    def in_best_order(self, count: int) -> Iterator[int]:
        """Give each trial's number once. A trial that a worker has finished comes at once."""
        remaining = list(range(count))
        while remaining:
            finished = (number for number in remaining if self._is_finished(number))
            number = next(finished, remaining[0])
            remaining.remove(number)
            yield number

    def _is_finished(self, number: int) -> bool:
        return number in self._futures and self._futures[number].done()


def _work_ahead(trial: Trial, config: DictConfig, threads: int) -> None:
    """Fill the cache for one trial. The command meets any error again, and reports it."""
    trial = _trials_by_attempt.setdefault(trial.cache.attempt, trial)
    with (
        Path(os.devnull).open("w", encoding="utf-8") as nowhere,
        redirect_stdout(nowhere),
        redirect_stderr(nowhere),  # several spinners cannot share a terminal
        threadpool_limits(threads),
        suppress(Exception),
    ):
        trial.fill_cache(config)
