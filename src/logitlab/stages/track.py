"""Log a results folder to MLflow, with where it came from."""

import os
import shutil
import subprocess
from pathlib import Path

from logitlab.config import Settings
from logitlab.errors import UserError
from logitlab.workspace.project import Project
from logitlab.workspace.results import result_files


def track(project: Project, settings: Settings, folder: Path) -> str:
    """Returns a line that says where the run is."""
    if not settings.tracking.enabled:
        return "Tracking is off."
    from logitlab.tracking.runs import log_run
    from logitlab.tracking.store import Store, StoreError

    name = os.environ.get("DVC_EXP_NAME") or _describe(settings)
    try:
        store = Store.of(project.home)
        with store.explaining():
            experiment = store.experiment(settings.tracking.experiment)
            run, is_new = log_run(
                store, experiment, result_files(folder), name, provenance(project)
            )
    except StoreError as error:
        raise UserError(f"{error}\nNo results are lost. Run again to log them.") from None
    return f"MLflow: run {run} is {'now' if is_new else 'already'} in {store}. See `logitlab ui`."


def provenance(project: Project) -> dict[str, str]:
    tags = {"mlflow.source.name": "logitlab"}
    if commit := _git(project.home, "rev-parse", "--verify", "HEAD"):
        changes = _git(project.home, "status", "--porcelain", "--untracked-files=no")
        tags |= {"mlflow.source.git.commit": commit, "git.uncommitted_changes": str(bool(changes))}
    return tags


def _git(folder: Path, *arguments: str) -> str:
    if not shutil.which("git"):
        return ""
    command = ["git", "--no-optional-locks", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout.strip()


def _describe(settings: Settings) -> str:
    optimizer = settings.optimizer
    rate = f" lr={optimizer.lr:g}" if optimizer.lr else ""
    return f"{Path(settings.data.path).name.partition('.')[0]} {optimizer.name}{rate}"
