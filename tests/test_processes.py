"""Work on other cores gives the same results, and no worker outlives its command."""

import os
import subprocess
import sys
import time
from concurrent.futures import wait
from pathlib import Path

import psutil
from support import patients

from logitlab.pipeline.stages import Stage
from logitlab.pipeline.sweep import search
from logitlab.pipeline.sweep import search as spare_cores
from logitlab.processes import worker_processes

HOLDS_A_WORKER = """
import os, time
from logitlab.processes import worker_processes
with worker_processes(1) as pool:
    print(pool.submit(os.getpid).result(), flush=True)
    pool.submit(time.sleep, 600).result()
"""


def test_a_busy_worker_ends_with_the_block():
    with worker_processes(1) as pool:
        worker = pool.submit(os.getpid).result()
        pool.submit(time.sleep, 600)
    assert not psutil.pid_exists(worker)


def test_a_worker_ends_when_its_command_is_killed():
    command = subprocess.Popen([sys.executable, "-c", HOLDS_A_WORKER], stdout=subprocess.PIPE)
    assert int(command.stdout.readline()) != command.pid
    command.kill()
    # The output ends only when every process that shares it has gone.
    assert command.communicate(timeout=60)[0] == b""


def test_a_sweep_takes_up_what_a_worker_has_fitted(cli, monkeypatch):
    patients(120).to_csv("rows.csv", index=False)
    words = ["rows.csv", "--target", "ill", "validation=holdout", "tracking.enabled=false"]
    words.append("penalty.strength=0.1,1")
    cli("sweep", *words, "hydra/launcher=basic", "--out", "alone")

    start = spare_cores.SpareCores.start

    def start_and_wait(self, *arguments):
        start(self, *arguments)
        wait(self._futures.values())

    stages_run_here = []
    run = Stage.run
    monkeypatch.setattr(search, "process_count", lambda *_: 2)
    monkeypatch.setattr(spare_cores.SpareCores, "start", start_and_wait)
    monkeypatch.setattr(
        Stage, "run", lambda stage, *rest: stages_run_here.append(stage.name) or run(stage, *rest)
    )
    cli("sweep", *words, "--out", "together")
    assert stages_run_here == ["report"]  # for the winner's page
    for name in ("leaderboard.csv", "model.json"):
        assert Path("together", name).read_text() == Path("alone", name).read_text()


def test_large_data_gets_fewer_processes(tmp_path, monkeypatch):
    source = tmp_path / "rows.csv"
    source.write_bytes(b"0" * 1000)
    monkeypatch.setattr(spare_cores, "usable_cores", lambda: 8)
    monkeypatch.setattr(spare_cores, "LIBRARY_BYTES", 0)
    assert spare_cores.process_count(3, {source}) == 3
    assert spare_cores.process_count(20, {source}) == 8
    monkeypatch.setattr(spare_cores, "memory_limit", lambda: 50_000)
    assert spare_cores.process_count(20, {source}) == 1
