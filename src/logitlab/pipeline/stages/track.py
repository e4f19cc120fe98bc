"""Log a results folder to MLflow, with where it came from."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from logitlab.config import Settings
from logitlab.errors import UserError
from logitlab.pipeline.tracking import DIFF_FILE
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.provenance import provenance, uncommitted_diff
from logitlab.pipeline.workspace.results import result_files
from logitlab.processes import usable_cores, worker_processes

if TYPE_CHECKING:
    from logitlab.pipeline.tracking.store import Store

NOTHING_LOST = "No results are lost. Once that is mended, the same command logs them."


def track(project: Project, settings: Settings, folder: Path) -> str:
    """Log the results unless the store has them, and return a line that says where they are."""
    if not settings.tracking.enabled:
        return "Tracking is off."
    # MLflow takes seconds to import.
    from logitlab.pipeline.tracking.runs import log_run

    name = os.environ.get("DVC_EXP_NAME") or _run_name(settings)
    with _experiment(project, settings) as (store, experiment):
        run_id, is_new = log_run(store, experiment, result_files(folder), name, provenance(project))
        if is_new and (diff := uncommitted_diff(project)):
            with TemporaryDirectory() as scratch:
                Path(scratch, DIFF_FILE).write_bytes(diff)
                store.client.log_artifact(run_id, str(Path(scratch, DIFF_FILE)))
    since_when = "now" if is_new else "already"
    return f"MLflow: run {run_id} is {since_when} in {store}. See `logitlab ui`."


def track_evaluation(
    project: Project,
    settings: Settings,
    files: list[Path],
    data: Path,
    data_md5: str,
    model_md5: str,
) -> str:
    """Log the scores unless the store has them, and return a line that says where they are."""
    if not settings.tracking.enabled:
        return "Tracking is off."
    # MLflow takes seconds to import.
    from logitlab.pipeline.tracking.runs import log_evaluation

    with _experiment(project, settings) as (store, experiment):
        origin = provenance(project)
        run_id, _ = log_evaluation(store, experiment, files, data, data_md5, model_md5, origin)
    return f"MLflow: run {run_id} is in {store}. See `logitlab ui`."


@contextmanager
def _experiment(project: Project, settings: Settings) -> Iterator[tuple["Store", str]]:
    """Open the store and the experiment. If the store fails, say that no results are lost."""
    from logitlab.pipeline.tracking.store import Store, StoreError

    try:
        store = Store.of(project.home)
        with store.explaining():
            yield store, store.experiment(settings.tracking.experiment)
    except StoreError as error:
        raise UserError(f"{error}\n{NOTHING_LOST}") from None


@contextmanager
def tracker(
    project: Project, settings: Settings, log: Callable[..., str] = track
) -> Iterator[Callable[..., str]]:
    """Give `log` without its first two arguments. Meanwhile MLflow is loaded on another core."""
    if not settings.tracking.enabled or usable_cores() == 1:
        yield partial(log, project, settings)
        return
    with worker_processes(1) as worker:
        worker.submit(_load_mlflow, project)
        yield lambda *results: worker.submit(log, project, settings, *results).result()


def _load_mlflow(project: Project) -> None:
    from logitlab.pipeline.tracking.store import warm_up

    warm_up(project.home)
    import_module("logitlab.pipeline.tracking.runs")


def _run_name(settings: Settings) -> str:
    """Return a name such as "penguins gd lr=0.1". The store adds to a name that is taken."""
    data_name = Path(settings.data.path).name.partition(".")[0]
    words = [data_name]
    if settings.features.form != "linear":
        words.append(settings.features.form)
    if settings.optimizer.name != "auto":
        words.append(settings.optimizer.name)
    if settings.optimizer.lr:
        words.append(f"lr={settings.optimizer.lr:g}")
    if settings.penalty.name != "auto":
        words.append(f"penalty={settings.penalty.name}")
    if settings.penalty.strength:
        words.append(f"strength={settings.penalty.strength:g}")
    return " ".join(words)
