"""Log a results folder as one complete MLflow run."""

import time
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.entities import Metric, Param, RunTag

from logitlab.files import fingerprint, md5, read_json
from logitlab.tracking.packaging import log_model
from logitlab.tracking.store import Store

IDENTITY = "logitlab.fingerprint"
PARENT = "mlflow.parentRunId"


def log_run(
    store: Store, experiment: str, files: list[Path], name: str, tags: dict[str, str]
) -> tuple[str, bool]:
    """The run's id, and whether it is new: the same results are logged only once."""
    by_name = {path.name: path for path in files}
    identity = fingerprint([tags.get(PARENT), {key: md5(path) for key, path in by_name.items()}])
    if known := store.tagged(experiment, IDENTITY, identity):
        return known[0].info.run_id, False

    about, client = read_json(by_name["run.json"]), store.client
    run = client.create_run(experiment, tags=tags, run_name=name).info.run_id
    outcome = "KILLED"
    try:
        client.log_batch(
            run,
            _metrics(by_name),
            [Param(key, str(value)[:6000]) for key, value in _parameters(about).items()],
            [RunTag(key, value[:5000]) for key, value in _tags(about, by_name).items()],
        )
        for path in files:
            client.log_artifact(run, str(path))
        if "model.json" in by_name:
            log_model(store, experiment, run, by_name["model.json"])
        client.set_tag(run, IDENTITY, identity)  # last, so that half a run is never taken for it
        outcome = "FINISHED" if "model.json" in by_name else "FAILED"
    finally:
        client.set_terminated(run, outcome)
    return run, True


def _metrics(files: dict[str, Path]) -> list[Metric]:
    now = int(time.time() * 1000)
    final = read_json(files["metrics.json"]) if "metrics.json" in files else {}
    curves = pd.read_csv(files["curves.csv"], index_col="step") if "curves.csv" in files else {}
    metrics = [
        Metric(key, value, now, 0)
        for key, value in final.items()
        if key not in curves and value is not None
    ]
    for key, curve in curves.items():
        metrics += [Metric(key, value, now, step) for step, value in curve.dropna().items()]
    return metrics


def _parameters(about: dict[str, Any]) -> dict[str, Any]:
    parameters = {key: value for key, value in about["settings"].items() if value is not None}
    if penalty := about.get("penalty"):
        parameters |= {"penalty.used": penalty["name"], "penalty.strength": penalty["strength"]}
    return parameters


def _tags(about: dict[str, Any], files: dict[str, Path]) -> dict[str, str]:
    tags = {"status": about["status"], "data.md5": about["data_md5"]}
    tags["mlflow.note.content"] = about["message"]
    if "penalty" in about:
        tags["penalty.reason"] = about["penalty"]["reason"]
    if "reference" in about:
        tags["reference"] = about["reference"]["verdict"]
    findings = read_json(files["checks.json"])["findings"] if "checks.json" in files else []
    for severity in ("ok", "warning", "error"):  # the gravest is written last
        tags |= {f"check.{f['check']}": severity for f in findings if f["severity"] == severity}
    return tags
