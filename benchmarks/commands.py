"""Run a command as a user would, and measure it."""

import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

POLL_SECONDS = 0.05  # short enough to see a peak of memory, and too long to slow the command
RUNS = 3


@dataclass(frozen=True)
class Cost:
    """A command took this time, and this memory together with its child processes."""

    seconds: float
    peak_megabytes: float


def measure_python(
    folder: Path | str,
    *arguments: object,
    variables: dict[str, str] | None = None,
    most_seconds: float = math.inf,
) -> Cost:
    """Run `python ARGUMENTS` in the folder. If it fails, show the end of what it printed.

    A command that takes over `most_seconds` is stopped, and its time is given as infinite.
    """
    start = time.perf_counter()
    peak_bytes = 0
    with Path(folder, "log.txt").open("w+") as log:
        command = [sys.executable, *map(str, arguments)]
        environment = os.environ | (variables or {})
        process = psutil.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT
        )
        while process.poll() is None:
            if time.perf_counter() - start > most_seconds:
                process.kill()
                process.wait()
                return Cost(math.inf, peak_bytes / 1e6)
            with suppress(psutil.Error):  # it may have ended since the poll
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
            time.sleep(POLL_SECONDS)
        log.seek(0)
        assert process.returncode == 0, log.read()[-2000:]
    return Cost(time.perf_counter() - start, peak_bytes / 1e6)


def measure_logitlab(folder: Path | str, *arguments: object) -> Cost:
    return measure_python(folder, "-m", "logitlab", *arguments)


def median_of_runs(measure: Callable[[], Cost]) -> Cost:
    costs = [measure() for _ in range(RUNS)]
    return sorted(costs, key=lambda cost: cost.seconds)[RUNS // 2]


def measure_afresh(folder: Path, *arguments: object) -> Cost:
    """Give logitlab's median. Each run has its own copy of the folder, so none finds work done."""

    def measure() -> Cost:
        with TemporaryDirectory() as scratch:
            return measure_logitlab(shutil.copytree(folder, Path(scratch, "project")), *arguments)

    return median_of_runs(measure)
