"""Log a results folder as one complete MLflow run."""

import json
import re
import time
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.entities import Metric, Param, Run, RunTag

from logitlab.evaluation.comparison import Entry
from logitlab.files import fingerprint, md5, read_json
from logitlab.tracking.packaging import log_model
from logitlab.tracking.store import Store

IDENTITY, COMPARISON, MODEL_MD5 = "logitlab.fingerprint", "logitlab.comparison", "model.md5"
PARENT = "mlflow.parentRunId"
MOST_STEPS = 1000  # of a curve; a longer one is thinned


def log_run(
    store: Store, experiment: str, files: list[Path], name: str, tags: dict[str, str]
) -> tuple[str, bool]:
    """The run's id, and whether it is new: the same results are logged only once."""
    by_name = {path.name: path for path in files}
    hashes = {key: md5(path) for key, path in by_name.items() if key != "report.html"}
    identity = fingerprint([tags.get(PARENT), name if PARENT in tags else "", hashes])
    with store.locked():
        for known in store.runs([experiment], {IDENTITY: identity}):
            if known.info.status in ("FINISHED", "FAILED"):
                return known.info.run_id, False
            store.client.set_terminated(known.info.run_id, "KILLED")  # while it was being logged
            if store.file:  # a server has no lock, so there it may be a teammate's, still running
                store.client.delete_run(known.info.run_id)
        tags = tags | {IDENTITY: identity, MODEL_MD5: hashes.get("model.json", "")}
        run, outcome = store.client.create_run(experiment, tags=tags, run_name=name), "KILLED"
        try:
            _fill(store, run, by_name)
            outcome = "FINISHED" if "model.json" in by_name else "FAILED"
        finally:
            store.client.set_terminated(run.info.run_id, outcome)
    return run.info.run_id, True


def as_entry(run: Run) -> Entry:
    """Read back from the store what a leaderboard needs."""
    tags = run.data.tags
    about = json.loads(tags[COMPARISON]) | {"message": tags.get("mlflow.note.content", "")}
    about["settings"] = run.data.params
    return Entry(run.data.params, about, run.data.metrics, run.info.run_id)


def _fill(store: Store, run: Run, files: dict[str, Path]) -> None:
    about, run_id = read_json(files["run.json"]), run.info.run_id
    store.client.log_batch(
        run_id,
        _metrics(files),
        [Param(key, str(value)[:6000]) for key, value in _parameters(about).items()],
        [RunTag(key, value[:5000]) for key, value in _tags(about, files).items()],
    )
    for path in files.values():
        store.client.log_artifact(run_id, str(path))
    if "model.json" in files:
        log_model(store, run.info.experiment_id, run_id, files["model.json"])


def _metrics(files: dict[str, Path]) -> list[Metric]:
    now = int(time.time() * 1000)
    final = read_json(files["metrics.json"]) if "metrics.json" in files else {}
    curves = pd.read_csv(files["curves.csv"], index_col="step") if "curves.csv" in files else {}
    metrics = [
        Metric(_allowed(key), value, now, 0)
        for key, value in final.items()
        if key not in curves and value is not None
    ]
    for key, curve in curves.items():
        steps = curve.dropna()
        steps = pd.concat([steps[: -1 : 1 + (len(steps) - 2) // MOST_STEPS or 1], steps[-1:]])
        metrics += [Metric(key, value, now, step) for step, value in steps.items()]
    return metrics


def _allowed(key: str) -> str:
    """A class's name may hold signs that MLflow refuses in a metric's."""
    return re.sub(r"[^\w -]", lambda sign: f"_{ord(sign[0]):x}_", key)[:250]


def _parameters(about: dict[str, Any]) -> dict[str, Any]:
    parameters = {k: v for k, v in about["settings"].items() if v not in (None, [], {})}
    if penalty := about.get("penalty"):
        parameters |= {"penalty.used": penalty["name"], "penalty.strength": penalty["strength"]}
    return parameters


def _tags(about: dict[str, Any], files: dict[str, Path]) -> dict[str, str]:
    compared = ("status", "source", "dataset", "folds", "block_losses")
    tags = {
        "status": about["status"],
        "mlflow.note.content": about["message"],
        COMPARISON: json.dumps({key: about[key] for key in compared if key in about}),
    }
    if "penalty" in about:
        tags["data.md5"] = about["data_md5"]
        tags["penalty.reason"] = about["penalty"]["reason"]
        tags["reference"] = about["reference"]["verdict"]
    findings = read_json(files["checks.json"])["findings"] if "checks.json" in files else []
    for severity in ("ok", "warning", "error"):  # the gravest is written last
        tags |= {f"check.{f['check']}": severity for f in findings if f["severity"] == severity}
    return tags
