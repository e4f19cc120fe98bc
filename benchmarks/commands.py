"""Run a command as a user would, and measure it."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def measured(folder: Path | str, *words: object) -> tuple[float, float]:
    """The seconds that `python WORDS` takes, and its own peak memory in MB."""
    start, peak = time.perf_counter(), 0
    with Path(folder, "log.txt").open("w+") as log:
        command = [sys.executable, *map(str, words)]
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        log.seek(0)
        assert process.returncode == 0, log.read()[-2000:]
    return time.perf_counter() - start, peak / 1e6


def logitlab(folder: Path | str, *words: object) -> tuple[float, float]:
    return measured(folder, "-m", "logitlab", *words)
