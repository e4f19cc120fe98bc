"""Find past runs in the store."""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from mlflow.entities import Run

from logitlab.analysis.evaluation.leaderboard import Entry
from logitlab.analysis.evaluation.run_record import RunRecord
from logitlab.errors import UserError
from logitlab.files import md5
from logitlab.pipeline.tracking import AUTHOR, COMMIT, UNCOMMITTED
from logitlab.pipeline.tracking.runs import (
    COMPARISON,
    COMPLETE_STATUSES,
    MODEL_MD5,
    PARENT,
    as_entry,
    log_run,
)
from logitlab.pipeline.tracking.store import Store
from logitlab.pipeline.tracking.sweeps import BEST_RUN
from logitlab.scoring.model import Model

UNEDITED_MD5 = "model.unedited_md5"  # of the model as it was before its threshold was edited

# A leaderboard leaves these out, because they follow from its heading and its other columns.
REDUNDANT_KEYS = ("penalty.used", "data.path")


def past_entries(store: Store, experiment_name: str, id_prefixes: list[str]) -> list[Entry]:
    """Return logitlab's runs that read their data. Prefixes pick runs or sweeps by their id."""
    experiment = store.client.get_experiment_by_name(experiment_name)
    if experiment is None:
        return []
    entries = []
    for run in store.runs([experiment.experiment_id], {}):
        if COMPARISON not in run.data.tags or run.info.status not in COMPLETE_STATUSES:
            continue
        if id_prefixes and not _is_picked(run, tuple(id_prefixes)):
            continue
        entry = as_entry(run)
        if entry.record.dataset:
            keys = {key: value for key, value in entry.keys.items() if key not in REDUNDANT_KEYS}
            entries.append(replace(entry, keys=keys))
    return entries


def validation_curve(store: Store, run_id: str) -> pd.DataFrame:
    """Fetch a run's out-of-sample log-loss by step."""
    history = store.client.get_metric_history(run_id, "val_log_loss")
    losses = {metric.step: metric.value for metric in history}
    return pd.DataFrame({"val_log_loss": losses}).sort_index()


def find_run_id(store: Store, name: str) -> str:
    """Find the run of a results folder, or the run whose id starts with `name`.

    A sweep's id stands for its winner.
    """
    path = Path(name)
    folder = path.parent if path.is_file() else path
    if (folder / "model.json").is_file():
        return _run_of_folder(store, folder)
    prefix = name.removeprefix("runs:/").partition("/")[0] or name
    all_runs = store.runs(store.experiments(), {})
    matches = [run for run in all_runs if run.info.run_id.startswith(prefix)]
    if len(matches) != 1:
        raise UserError(f"{name} is neither a results folder nor the id of one run in {store}.")
    (run,) = matches
    return str(run.data.tags.get(BEST_RUN, run.info.run_id))


def download_results(store: Store, model_md5: str, names: list[str], folder: Path) -> None:
    """Fetch these files of the latest run that gave this model, if the store has such a run."""
    with store.explaining():
        for run in store.runs(store.experiments(), {MODEL_MD5: model_md5}):
            if run.info.status == "FINISHED":
                for name in names:
                    store.client.download_artifacts(run.info.run_id, name, str(folder))
                return


def download_run(store: Store, run_id: str, folder: Path) -> list[Path]:
    """Fetch a run's results, and the diff of its code if it has one."""
    store.client.download_artifacts(run_id, "", str(folder))
    return sorted(path for path in folder.iterdir() if path.is_file())


def _run_of_folder(store: Store, folder: Path) -> str:
    # Runs that were validated in different ways can have the same model.
    folds = RunRecord.load(folder).folds
    for run in store.runs(store.experiments(), {MODEL_MD5: md5(folder / "model.json")}):
        if run.info.status == "FINISHED" and as_entry(run).record.folds == folds:
            return str(run.info.run_id)
    if run_id := _log_edited_threshold(store, folder):
        return run_id
    raise UserError(f"The model in {folder} is not in {store}. Run it with tracking on.")


def _log_edited_threshold(store: Store, folder: Path) -> str | None:
    """If the model differs from a logged one only in its threshold, log it as a run of its own."""
    record = RunRecord.load(folder)
    model = Model.load(folder / "model.json")
    for run in store.runs(store.experiments(), {"data.md5": record.data_md5 or ""}):
        tags = run.data.tags
        if run.info.status != "FINISHED" or COMPARISON not in tags or UNEDITED_MD5 in tags:
            continue
        if as_entry(run).record.for_comparison() != record.for_comparison():
            continue
        with TemporaryDirectory() as scratch:
            copy = Path(scratch)
            files = download_run(store, run.info.run_id, copy)
            logged = Model.load(copy / "model.json")
            if logged.model_dump() == model.model_dump():  # The file was only saved anew.
                return str(run.info.run_id)
            if logged.model_dump() | {"threshold": model.threshold} != model.model_dump():
                continue
            shutil.copyfile(folder / "model.json", copy / "model.json")
            kept = {key: tags[key] for key in (AUTHOR, COMMIT, UNCOMMITTED) if key in tags}
            kept[UNEDITED_MD5] = tags[MODEL_MD5]
            name = f"{run.info.run_name} threshold edited to {model.threshold:g}"
            return log_run(store, run.info.experiment_id, files, name, kept)[0]
    return None


def _is_picked(run: Run, id_prefixes: tuple[str, ...]) -> bool:
    sweep_id = run.data.tags.get(PARENT, "")
    return bool(run.info.run_id.startswith(id_prefixes) or sweep_id.startswith(id_prefixes))
