"""A sweep's work on other cores gives the same results."""

from concurrent.futures import wait
from pathlib import Path

from support import patients

from logitlab.pipeline.stages import Stage
from logitlab.pipeline.sweep import search


def test_a_sweep_takes_up_what_a_worker_has_fitted(cli, monkeypatch):
    patients(120).to_csv("rows.csv", index=False)
    words = ["rows.csv", "--target", "ill", "validation=holdout", "tracking.enabled=false"]
    words.append("penalty.strength=0.1,1")
    cli("sweep", *words, "hydra/launcher=basic", "--out", "alone")

    start = search.SpareCores.start

    def start_and_wait(self, *arguments):
        start(self, *arguments)
        wait(self._futures.values())

    stages_run_here = []
    run = Stage.run
    monkeypatch.setattr(search, "process_count", lambda *_: 2)
    monkeypatch.setattr(search.SpareCores, "start", start_and_wait)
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
    monkeypatch.setattr(search, "usable_cores", lambda: 8)
    monkeypatch.setattr(search, "LIBRARY_BYTES", 0)
    assert search.process_count(3, {source}) == 3
    assert search.process_count(20, {source}) == 8
    monkeypatch.setattr(search, "memory_limit", lambda: 50_000)
    assert search.process_count(20, {source}) == 1
