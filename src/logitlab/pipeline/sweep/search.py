"""A search chooses the settings to try, and where. It takes a `Trial` and returns every `Outcome`.

Nothing else in a sweep knows how the settings were chosen. A grid is run by this process with the
help of spare cores, or by one of Hydra's launchers, such as the one for a Dask cluster.
"""

import os
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, run_job, setup_globals
from omegaconf import DictConfig, open_dict
from threadpoolctl import threadpool_limits

from logitlab.errors import hydra_value
from logitlab.memory import memory_limit
from logitlab.pipeline.cluster.session import map_in_order
from logitlab.pipeline.stages import LatestResults
from logitlab.pipeline.sweep.plan import QUIET, Space, initialized_hydra, source_of
from logitlab.pipeline.sweep.trial import Outcome, Trial
from logitlab.processes import usable_cores, worker_processes

LIBRARY_BYTES = 400e6  # a process holds about this much before it reads any data
BYTES_PER_FILE_BYTE = 40  # this is generous, since the file may be compressed
MOST_PROCESSES = 16  # more would only wait for the one process that logs

_trials_by_attempt: dict[str, Trial] = {}  # in a worker, which keeps its table between trials


Job = tuple[int, Sequence[str]]  # its number and its overrides
_one_at_a_time = threading.Lock()  # Hydra keeps a job's state in globals.


Search = Callable[[Trial], list[Outcome]]


@dataclass(frozen=True)
class GridPoint:
    """A point holds one trial's composed settings, and the overrides that gave them."""

    config: DictConfig
    overrides: list[str]


@contextmanager
def open_search(space: Space, trial: Trial) -> Iterator[Search]:
    """Give the search that suits the swept values. Spare cores start on a grid at once."""
    if space.has_interval and not space.has_chosen("sweeper"):
        from logitlab.pipeline.sweep.adaptive import AdaptiveSearch  # Optuna is slow to import

        yield AdaptiveSearch(space)
    elif space.has_chosen("launcher") or space.has_chosen("sweeper"):
        yield _search_with_launcher
    else:
        points = _grid_points(space)
        configs = [point.config for point in points]
        with SpareCores() as spare_cores:
            spare_cores.start(trial, configs, _processes_for(trial, configs))
            yield partial(_search_here, points, spare_cores)


class SpareCores(ExitStack):
    """Workers take the trials from the last one back, while the command starts at the first.

    They leave each stage's results in the cache, and the command still takes every trial. So it
    alone prints and logs, no worker loads MLflow, and a worker that dies costs no result.
    """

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


def process_count(trials: int, sources: set[Path]) -> int:
    """Choose how many processes fit trials, counting the command's own."""
    data_bytes = max(map(_size, sources), default=0)
    free_bytes = min(psutil.virtual_memory().available, memory_limit())
    fit_in_memory = int(free_bytes // (LIBRARY_BYTES + BYTES_PER_FILE_BYTE * data_bytes))
    return max(min(trials, usable_cores(), fit_in_memory, MOST_PROCESSES), 1)


def _size(source: Path) -> int:
    files = source.rglob("*") if source.is_dir() else [source]
    return sum(file.stat().st_size for file in files if file.is_file())


def _grid_points(space: Space) -> list[GridPoint]:
    """Compose every combination of the swept values."""
    (combinations,) = BasicSweeper.split_arguments(space.overrides, max_batch_size=None)
    return [GridPoint(space.compose(words), words) for words in combinations]


def _processes_for(trial: Trial, configs: list[DictConfig]) -> int:
    if any(config.compute.name == "dask" for config in configs):
        return 1  # each such trial uses the cores itself
    sources = {source_of(trial.project, trial.request, config) for config in configs}
    return process_count(len(configs), {source for source in sources if source})


def _search_here(points: list[GridPoint], spare_cores: SpareCores, trial: Trial) -> list[Outcome]:
    """Return the outcomes in the grid's order, whichever order they were reached in."""
    outcomes = {}
    for number in spare_cores.in_best_order(len(points)):
        outcomes[number] = trial.run(points[number].config, points[number].overrides)
    spare_cores.close()  # no worker may write to the cache while the sweep tidies it
    return [outcomes[number] for number in sorted(outcomes)]


def _search_with_launcher(trial: Trial) -> list[Outcome]:
    """Run the trials as a Hydra multirun."""
    with TemporaryDirectory() as scratch, initialized_hydra(trial.project.conf) as hydra:
        overrides = [*trial.request.for_hydra, *QUIET, f"hydra.sweep.dir={hydra_value(scratch)}"]
        batches = hydra.multirun("config", trial, overrides, with_log_configuration=False)
    return [job.return_value for batch in batches for job in batch]


def run_jobs(client: Any, context: Any, config: Any, task: Any, jobs: list[Job]) -> list[JobReturn]:
    """Run Hydra's jobs on a Dask cluster, once the task has agreed to the workers' machines."""
    hosts = set(client.run(socket.gethostname).values())
    task.require_reach(hosts)
    run_one = partial(_run_on_worker, context, config, task, Singleton.get_state())
    return list(map_in_order(client, run_one, jobs))


def _run_on_worker(context: Any, config: Any, task: Any, hydra_state: Any, job: Job) -> JobReturn:
    number, overrides = job
    with _one_at_a_time:
        setup_globals()
        Singleton.set_state(hydra_state)
        job_config = context.config_loader.load_sweep_config(config, list(overrides))
        with open_dict(job_config):
            job_config.hydra.job.id = number
            job_config.hydra.job.num = number
        return run_job(task, job_config, "hydra.sweep.dir", "hydra.sweep.subdir", context)
