import os
import subprocess
import sys

import pandas as pd
import pytest
from support import SAMPLES, load

from logitlab.files import md5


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
    assert len(mlflow_client.get_metric_history(run.info.run_id, "train_log_loss")) > 1


def test_telemetry_is_off_before_mlflow_loads():
    code = "import logitlab.tracking.store, mlflow.telemetry as t; print(t.get_telemetry_client())"
    bare = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW")}
    done = subprocess.run([sys.executable, "-c", code], env=bare, capture_output=True, text=True)
    assert done.stdout == "None\n"
