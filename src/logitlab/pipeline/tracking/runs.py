"""Log a results folder as one complete MLflow run.

A run is named by what sets it apart, and briefly, because MLflow's table cuts a long name off.
"""

import json
import math
import re
import time
from itertools import count
from pathlib import Path

import pandas as pd
from mlflow.entities import (
    Dataset,
    DatasetInput,
    InputTag,
    LoggedModelInput,
    Metric,
    Param,
    Run,
    RunTag,
)

from logitlab.analysis.evaluation.leaderboard import Entry
from logitlab.analysis.evaluation.run_record import RunRecord
from logitlab.checks.finding import Findings
from logitlab.files import fingerprint, md5, read_json
from logitlab.pipeline.tracking.packaging import LONGEST_TAG, log_model
from logitlab.pipeline.tracking.store import Store

# These tags are in users' stores, so their names must not change.
IDENTITY = "logitlab.fingerprint"
COMPARISON = "logitlab.comparison"
MODEL_MD5 = "model.md5"
JUDGED_MD5 = "judged.model.md5"  # of the model that was evaluated or recalibrated
JUDGED_RUN = "judged.run"
EARLIER_FILE = "data.earlier."  # followed by a number, for each of `RunRecord.earlier_files`
PARENT = "mlflow.parentRunId"
DESCRIPTION = "mlflow.note.content"

COMPLETE_STATUSES = ("FINISHED", "FAILED")  # a fit that gave no model is logged whole, as FAILED
MOST_STEPS = 1000  # a longer curve is thinned, because each step is a row in the store

# Texts are cut to these lengths, which every MLflow store accepts.
LONGEST_PARAMETER = 6000
LONGEST_METRIC_NAME = 250

RUN_NAME = "mlflow.runName"
LONGEST_NAME = 200  # MLflow's table of runs has room for a name of 250 characters
LONGEST_VALUE = 40
# The key of a setting such as `optimizer.lr=0.1`, with its section apart.
SECTIONED_KEY = re.compile(r"(?<!\S)\+*(\w+)\.([\w.]+)=")
# A search draws numbers with many more digits than a reader needs.
LONG_NUMBER = re.compile(r"(?<==)-?\d+\.\d{8,}(e-?\d+)?(?!\S)")
# These follow from the fit, or say only where the file was.
UNNAMED_SETTINGS = ("data.path", "penalty.used")


def as_entry(run: Run) -> Entry:
    """Read back from the store what a leaderboard needs."""
    content = json.loads(run.data.tags[COMPARISON])
    content["message"] = run.data.tags.get(DESCRIPTION, "")
    content["settings"] = run.data.params
    return Entry(run.data.params, RunRecord.from_json(content), run.data.metrics, run.info.run_id)


def log_run(
    store: Store, experiment: str, files: list[Path], name: str, tags: dict[str, str]
) -> tuple[str, bool]:
    """Return the run's id, and whether it is new. The same results are logged only once."""
    files_by_name = {path.name: path for path in files}
    # The page only shows what the other files hold, and a sweep's trials have none.
    hashes = {path.name: md5(path) for path in files if path.name != "report.html"}
    trial_name = name if PARENT in tags else ""
    identity = fingerprint([tags.get(PARENT), trial_name, hashes])
    with store.locked():
        if earlier := _complete_run(store, experiment, identity):
            return earlier, False
        tags = tags | {IDENTITY: identity, MODEL_MD5: hashes.get("model.json", "")}
        record = RunRecord.load(files_by_name["run.json"].parent)
        if record.old_model_md5:  # no optimiser or penalty of the settings had a part in it
            name = f"{str(record.source).partition('.')[0]} recalibrated"
        if PARENT in tags:
            name = shortened(name)
        else:
            name = _distinct_name(
                store, experiment, name, _chosen_settings(record), record.data_md5
            )
        run = store.client.create_run(experiment, tags=tags, run_name=name)
        status = "KILLED"
        try:
            _log_contents(store, run, record, files_by_name)
            status = "FINISHED" if "model.json" in files_by_name else "FAILED"
        finally:
            store.client.set_terminated(run.info.run_id, status)
    return run.info.run_id, True


def log_evaluation(
    store: Store,
    experiment: str,
    files: list[Path],
    data: Path,
    data_md5: str,
    model_md5: str,
    tags: dict[str, str],
) -> tuple[str, bool]:
    """Log a frozen model's scores on the file `data`, and return what `log_run` does.

    The run has no model of its own, so nothing compares or promotes it.
    """
    files_by_name = {path.name: path for path in files}
    hashes = {path.name: md5(path) for path in files if path.name != "report.html"}
    identity = fingerprint([model_md5, data_md5, hashes])
    with store.locked():
        if earlier := _complete_run(store, experiment, identity):
            return earlier, False
        name = _distinct_name(
            store, experiment, f"{data.name.partition('.')[0]} evaluated", {}, data_md5
        )
        tags = tags | {IDENTITY: identity, "data.md5": data_md5, "status": "evaluated"}
        run_id = store.client.create_run(experiment, tags=tags, run_name=name).info.run_id
        status = "KILLED"
        try:
            store.client.log_batch(run_id, _metrics(files_by_name))
            record = RunRecord("evaluated", source=data.name, dataset=data_md5)
            store.client.log_inputs(run_id, [_dataset(record, "evaluation")])
            _link_to_judged(store, run_id, model_md5)
            for path in files:
                store.client.log_artifact(run_id, str(path))
            status = "FINISHED"
        finally:
            store.client.set_terminated(run_id, status)
    return run_id, True


def _link_to_judged(store: Store, run_id: str, model_md5: str) -> None:
    """Make the judged model an input of the run, if the store has that model."""
    store.client.set_tag(run_id, JUDGED_MD5, model_md5)
    for found in store.runs(store.experiments(), {MODEL_MD5: model_md5}):
        outputs = store.client.get_run(found.info.run_id).outputs
        if found.info.status == "FINISHED" and outputs and outputs.model_outputs:
            model = LoggedModelInput(outputs.model_outputs[0].model_id)
            store.client.log_inputs(run_id, models=[model])
            store.client.set_tag(run_id, JUDGED_RUN, found.info.run_id)
            return


def _complete_run(store: Store, experiment: str, identity: str) -> str | None:
    """Return the id of the run that holds these results, and discard any half-logged one."""
    for earlier in store.runs([experiment], {IDENTITY: identity}):
        if earlier.info.status in COMPLETE_STATUSES:
            return str(earlier.info.run_id)
        _discard_half_logged(store, earlier.info.run_id)
    return None


def _discard_half_logged(store: Store, run_id: str) -> None:
    store.client.set_terminated(run_id, "KILLED")
    if store.file:  # a server has no lock, so there it may be a teammate's, still running
        store.client.delete_run(run_id)


def _log_contents(store: Store, run: Run, record: RunRecord, files: dict[str, Path]) -> None:
    run_id = run.info.run_id
    parameters = [Param(key, value) for key, value in _parameters(record).items()]
    all_tags = _record_tags(record) | _check_tags(files)
    tags = [RunTag(key, value[:LONGEST_TAG]) for key, value in all_tags.items()]
    store.client.log_batch(run_id, _metrics(files), parameters, tags)
    if record.dataset:
        store.client.log_inputs(run_id, [_dataset(record, "training")])
    if record.old_model_md5:
        _link_to_judged(store, run_id, record.old_model_md5)
    for path in files.values():
        store.client.log_artifact(run_id, str(path))
    if "model.json" in files and not record.settings.get("data.matched"):  # that one cannot score
        name = model_name(run.info.run_name)
        log_model(store, run.info.experiment_id, run_id, name, files["model.json"])


def _dataset(record: RunRecord, context: str) -> DatasetInput:
    """Describe the data by its file's name, without its folder or any of its rows."""
    dataset = Dataset(
        name=record.source or "",
        digest=record.dataset or "",
        source_type="local",
        source=json.dumps({"uri": record.source}),
        profile=json.dumps({"num_rows": record.rows}) if record.rows else None,
    )
    return DatasetInput(dataset, [InputTag("mlflow.data.context", context)])


def _metrics(files: dict[str, Path]) -> list[Metric]:
    """Collect the final scores and the curves. A score that ends a curve is not logged twice."""
    milliseconds = int(time.time() * 1000)
    scores = read_json(files["metrics.json"]) if "metrics.json" in files else {}
    curves = pd.read_csv(files["curves.csv"], index_col="step") if "curves.csv" in files else {}
    if "curves.csv" in files and "model.json" not in files:
        # Under the usual names, a diverged fit's huge losses would flatten every other curve.
        curves = {"diverged_train_log_loss": curves["train_log_loss"]}
    metrics = []
    for name, value in scores.items():
        if name not in curves and value is not None:
            metrics.append(Metric(_metric_name(name), value, milliseconds, 0))
    for name, curve in curves.items():
        for step, value in _thinned(curve.dropna()).items():
            metrics.append(Metric(name, value, milliseconds, step))
    return metrics


def _thinned(curve: pd.Series) -> pd.Series:
    """Keep evenly spaced steps, and always the last one."""
    earlier_steps = curve.iloc[:-1]
    stride = max(math.ceil(len(earlier_steps) / MOST_STEPS), 1)
    return pd.concat([earlier_steps.iloc[::stride], curve.iloc[-1:]])


def _metric_name(name: str) -> str:
    """Replace each sign that MLflow refuses by its code. Such signs come from a class's name."""
    return re.sub(r"[^\w -]", lambda sign: f"_{ord(sign[0]):x}_", name)[:LONGEST_METRIC_NAME]


def _chosen_settings(record: RunRecord) -> dict[str, str]:
    empty_values: tuple[object, ...] = (None, [], {})
    return {
        key: str(value)[:LONGEST_PARAMETER]
        for key, value in record.settings.items()
        if value not in empty_values
    }


def _parameters(record: RunRecord) -> dict[str, str]:
    parameters = _chosen_settings(record)
    if record.penalty:
        parameters["penalty.used"] = record.penalty.name
        parameters["penalty.strength"] = str(record.penalty.strength)
    return parameters


def _record_tags(record: RunRecord) -> dict[str, str]:
    tags = {
        "status": record.status,
        DESCRIPTION: record.message,
        COMPARISON: json.dumps(record.for_comparison()),
        "data.md5": record.data_md5,
        "penalty.reason": record.penalty.reason if record.penalty else None,
        "reference": record.reference_verdict,
    }
    for number, origin in enumerate(record.earlier_files):
        tags[f"{EARLIER_FILE}{number}"] = json.dumps(origin)
    return {key: value for key, value in tags.items() if value is not None}


def _check_tags(files: dict[str, Path]) -> dict[str, str]:
    """Tag the run with the gravest severity that each check reported."""
    if "checks.json" not in files:
        return {}
    findings = Findings.load(files["checks.json"].parent)
    tags: dict[str, str] = {}
    for severity in ("ok", "warning", "error"):  # a graver one overwrites a milder one
        for finding in findings:
            if finding.severity == severity:
                tags[f"check.{finding.check}"] = severity
    return tags


def shortened(name: str) -> str:
    """Turn "optimizer.lr=0.123456789" into "lr=0.1235". Keys that would clash stay whole."""
    endings = [match[2] for match in SECTIONED_KEY.finditer(name)]

    def short_key(match: re.Match[str]) -> str:
        return f"{match[2]}=" if endings.count(match[2]) == 1 else match[0]

    name = SECTIONED_KEY.sub(short_key, name)
    name = LONG_NUMBER.sub(lambda number: f"{float(number[0]):.4g}", name)
    return name[:LONGEST_NAME]


def _distinct_name(
    store: Store, experiment: str, name: str, settings: dict[str, str], data_md5: str | None
) -> str:
    """While an earlier run has the name, add the settings in which this run differs from it."""
    while namesake := _run_named(store, experiment, name):
        words = _differences(namesake, settings, data_md5)
        new_words = [word for word in words if f" {word} " not in f"{name} "]
        longer_name = " ".join([name, *new_words])[:LONGEST_NAME]
        if longer_name == name:
            numbered = (f"{name} ({number})" for number in count(2))
            return next(free for free in numbered if not _run_named(store, experiment, free))
        name = longer_name
    return name


def model_name(run_name: str) -> str:
    """Name a run's model after the run, without the signs that MLflow refuses there."""
    return re.sub(r"""[/:.%"']""", "_", run_name)


def _run_named(store: Store, experiment: str, name: str) -> Run | None:
    return next(iter(store.runs([experiment], {RUN_NAME: name})), None)


def _differences(earlier: Run, settings: dict[str, str], data_md5: str | None) -> list[str]:
    # A run's parameters hold the strength that was used, also where no setting chose it.
    earlier_keys = earlier.data.params.keys() - {"penalty.strength"}
    words = []
    for key in sorted((settings.keys() | earlier_keys) - set(UNNAMED_SETTINGS)):
        if settings.get(key) != earlier.data.params.get(key):
            value = re.sub(r"['\s]", "", settings.get(key, "none"))
            words.append(shortened(f"{key}={value[:LONGEST_VALUE]}"))
    if data_md5 and data_md5 != earlier.data.tags.get("data.md5"):
        words.append(f"data={data_md5[:8]}")
    return words
