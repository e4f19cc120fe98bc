import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from support import SAMPLES, load

from logitlab.analysis.evaluation.leaderboard import ranked
from logitlab.files import md5
from logitlab.pipeline.tracking.runs import as_entry


def test_a_run_is_complete_and_logged_once(cli, mlflow_client):
    for _ in range(2):
        cli("run", "data=penguins", "optimizer=gd", "optimizer.epochs=20")
    (run,) = mlflow_client.search_runs(["1"])
    curves = pd.read_csv("results/curves.csv")
    for key in ("train_log_loss", "val_log_loss"):
        history = mlflow_client.get_metric_history(run.info.run_id, key)
        assert [m.value for m in sorted(history, key=lambda m: m.step)] == list(curves[key])
    assert len(curves) == 21
    assert run.data.metrics["log_loss"] == load("results/metrics.json")["log_loss"]
    assert run.data.metrics["log_loss"] == pytest.approx(run.data.metrics["val_log_loss"], abs=1e-6)
    assert run.data.params["optimizer.epochs"] == "20"
    assert run.data.tags["data.md5"] == md5(SAMPLES / "penguins.csv")
    assert run.data.tags["check.target"] == "ok"
    cli("predict", SAMPLES / "penguins.csv", "--model", f"runs:/{run.info.run_id}/model")


def test_a_diverged_fit_is_logged_as_failed_with_its_curve(cli, mlflow_client):
    cli("run", "data=spambase", "optimizer=gd", "optimizer.lr=1000", "validation=none", status=2)
    (run,) = mlflow_client.search_runs(["1"])
    assert (run.info.status, run.data.tags["status"]) == ("FAILED", "diverged")
    assert "log_loss" not in run.data.metrics
    assert len(mlflow_client.get_metric_history(run.info.run_id, "diverged_train_log_loss")) > 1
    assert not {"train_log_loss", "val_log_loss"} & set(run.data.metrics)


def test_telemetry_is_off_before_mlflow_loads():
    code = "import logitlab.pipeline.tracking.store, mlflow.telemetry as telemetry; "
    code += "print(telemetry.get_telemetry_client())"
    bare = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW")}
    done = subprocess.run([sys.executable, "-c", code], env=bare, capture_output=True, text=True)
    assert done.stdout == "None\n"


def test_a_run_as_the_first_release_logged_it_can_be_compared(mlflow_client):
    def logged(log_loss, block_losses):
        comparison = {"status": "converged", "source": "a.csv", "dataset": "d", "folds": "f"}
        tags = {"logitlab.comparison": json.dumps(comparison | {"block_losses": block_losses})}
        run_id = mlflow_client.create_run("0", tags=tags).info.run_id
        mlflow_client.log_param(run_id, "validation", "cv")
        mlflow_client.log_metric(run_id, "log_loss", log_loss)
        return as_entry(mlflow_client.get_run(run_id))

    worse = logged(0.7, [0.3, 0.4])
    better = logged(0.5, [0.25, 0.25])
    assert ranked([worse, better]) == [[better, worse]]
    assert worse.has_folds_of(better)
    assert worse.minus(better).value == pytest.approx(0.2)
    assert worse.minus(better).se == pytest.approx(0.1)
