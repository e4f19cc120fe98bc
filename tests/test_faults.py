"""Earlier results stay whole, and the next run recovers."""

import errno
import multiprocessing
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support import load, patients

from logitlab import files
from logitlab.cli import main
from logitlab.pipeline.stages import STAGES, Stage
from logitlab.report.page import Page

RUN = ["run", "train.csv", "--target", "ill", "validation=holdout"]
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def earlier(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(Page, "html", lambda _: "page")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # a killed run leaves its scratch
    cli.fit(patients(), "ill")
    patients(seed=1).to_csv("train.csv", index=False)
    return results()


def results():
    return {path.name: path.read_bytes() for path in Path("results").glob("[!.]*")}


def started(*words, before=lambda: None):
    def child():
        before()
        os._exit(main([*RUN, *words]))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    return process


def status(process):
    process.join(120)
    return process.exitcode


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("stage", [*STAGES, "publish"])
def test_a_kill_while_a_stage_writes(cli, earlier, stage):
    def arm():
        run = Stage.run

        def fatal(running, *arguments):
            if running.name == stage:
                files.Path.replace = die
            run(running, *arguments)
            if running.name == stage:  # It handed its result on in memory, and wrote no file.
                die()
            if running.name == "report":
                copy = shutil.copyfile
                shutil.copyfile = lambda a, b: die() if a.name == "metrics.json" else copy(a, b)

        Stage.run = fatal

    assert status(started("tracking.enabled=false", before=arm)) == -signal.SIGKILL
    assert results() == earlier
    cli(*RUN, "tracking.enabled=false")
    assert results().keys() == earlier.keys()
    assert results() != earlier
    assert not list(Path("results").glob(".*publishing"))


def test_a_kill_while_logging_leaves_no_half_run(cli, earlier, mlflow_client):
    def arm():
        from logitlab.pipeline.tracking import runs

        runs.log_model = die

    assert status(started(before=arm)) == -signal.SIGKILL
    cli(*RUN)
    assert [run.info.status for run in mlflow_client.search_runs(["1"])] == ["FINISHED"]


def test_a_full_disk(cli, earlier, monkeypatch):
    copy = shutil.copyfile

    def until_full(source, target, **options):
        if "results" in Path(target).parts and Path(source).name == "metrics.json":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return copy(source, target, **options)

    monkeypatch.setattr(shutil, "copyfile", until_full)
    assert "results: No space left" in cli(*RUN, "tracking.enabled=false", status=2)
    assert results() == earlier
    assert not list(Path("results").glob(".*publishing"))


def test_a_read_only_folder(earlier):
    def not_root():
        sys.stderr = Path("errors.txt").open("w", buffering=1)  # noqa: SIM115
        if os.getuid() == 0:
            from logitlab.commands import run

            check = run.require_publishable
            run.require_publishable = lambda *arguments: os.setuid(65534) or check(*arguments)

    Path("results").chmod(0o555)
    assert status(started("tracking.enabled=false", before=not_root)) == 2
    Path("results").chmod(0o755)
    assert "Cannot write to" in Path("errors.txt").read_text()
    assert results() == earlier


def test_two_runs_at_once_on_a_new_store(earlier, tmp_path):
    from mlflow import MlflowClient

    assert list(map(status, [started(f"penalty.strength={s}") for s in (0.1, 10)])) == [0, 0]
    runs = MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}").search_runs(["1"])
    losses = {run.data.params["penalty.strength"]: run.data.metrics["log_loss"] for run in runs}
    assert len(losses) == 2
    strength = str(load("results/run.json")["penalty"]["strength"])
    assert losses[strength] == load("results/metrics.json")["log_loss"]


def test_a_damaged_store_is_named_and_costs_no_results(cli, earlier):
    Path("mlflow.db").write_text("not a database" * 100)
    assert "mlflow.db" in cli(*RUN, status=2)
    assert results() != earlier
