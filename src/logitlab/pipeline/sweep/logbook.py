"""Keep a sweep's record in MLflow. Trouble with the store never costs the sweep its results."""

import functools
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logitlab.config import TrackingSettings
from logitlab.errors import UserError
from logitlab.files import fingerprint, md5
from logitlab.pipeline.stages.track import NOTHING_LOST
from logitlab.pipeline.sweep.leaderboard import Leaderboard
from logitlab.pipeline.sweep.trial import FEATURES_MD5, Destination, Outcome, code_version
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.provenance import provenance
from logitlab.pipeline.workspace.settings import Request
from logitlab.progress import Progress

if TYPE_CHECKING:  # MLflow is slow to import, and a sweep without tracking does not need it
    from logitlab.pipeline.tracking.sweeps import Parent


@dataclass
class Logbook:
    """A logbook holds the sweep's parent run, if it has one, and what could not be logged."""

    parent: "Parent | None" = None
    destination: Destination | None = None
    problems: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        if self.parent is None:
            return "Tracking is off."
        run = f"MLflow: run {self.parent.run_id} in {self.parent.store}."
        return f"{run}\n{self.parent.where_to_look()}"

    def note_problems(self, outcomes: list[Outcome]) -> None:
        self.problems += [outcome.logging_error for outcome in outcomes if outcome.logging_error]

    def report(self, files: list[Path], leaderboard: Leaderboard, outcomes: list[Outcome]) -> None:
        """Add the summary to the parent run, unless some trials are missing from the store."""
        if self.parent is None or self.problems:
            return
        trial_ids = {outcome.entry.run_id for outcome in outcomes}
        self.parent.report(files, leaderboard.winner, trial_ids, leaderboard.summary())

    def require_complete(self) -> None:
        if self.problems:
            raise UserError(f"{self.problems[0]}\n{NOTHING_LOST}")


@contextmanager
def open_logbook(
    project: Project, request: Request, tracking: TrackingSettings, out: Path
) -> Iterator[Logbook]:
    """Open the parent run, and close it with a status that says how the sweep ended."""
    if not tracking.enabled:
        yield Logbook()
        return
    with Progress("Loading MLflow"):
        from logitlab.pipeline.tracking.runs import PARENT
        from logitlab.pipeline.tracking.store import StoreError

    origin_tags = provenance(project)
    try:
        with Progress("Opening the MLflow store"):
            parent = _open_parent(project, request, tracking.experiment, out, origin_tags)
    except StoreError as error:
        print(f"{error}\nThe sweep goes on without it.", flush=True)
        yield Logbook(problems=[str(error)])
        return

    trial_tags = origin_tags | {PARENT: parent.run_id}
    destination = Destination(parent.store.uri, parent.experiment, trial_tags)
    status = "KILLED"  # this stands after Ctrl+C, which is no `Exception`
    try:
        with parent.store.explaining():
            yield Logbook(parent, destination)
        status = "FINISHED"
    except Exception:
        status = "FAILED"
        raise
    finally:
        with suppress(StoreError), parent.store.explaining():
            parent.close(status)


def _open_parent(
    project: Project, request: Request, experiment: str, out: Path, origin_tags: dict[str, str]
) -> "Parent":
    """Resume the run of an identical sweep into the same folder, or else start a new one."""
    from logitlab.pipeline.tracking import sweeps
    from logitlab.pipeline.tracking.store import Store

    @functools.cache
    def current_md5(data_path: str) -> str:
        return md5(project.data_file(data_path))

    def has_current_data(trial_run: Any) -> bool:
        logged_md5 = trial_run.data.tags.get("data.md5")
        return logged_md5 is None or logged_md5 == current_md5(trial_run.data.params["data.path"])

    def has_current_features(trial_run: Any) -> bool:
        logged_md5 = trial_run.data.tags.get(FEATURES_MD5)
        file = trial_run.data.params.get("features.file")
        return logged_md5 is None or file is None or logged_md5 == project.features_md5(file)

    def is_current(trial_run: Any) -> bool:
        """Each trial is asked, since the files that it reads may be swept too."""
        return has_current_data(trial_run) and has_current_features(trial_run)

    # Hydra's own settings, such as the launcher, do not change the results.
    # A longer search begins with the trials of a shorter one, and so continues its run.
    words = [word for word in request.overrides if not word.startswith(("hydra", "search.trials="))]
    name = " ".join(["sweep", *words])
    tags = origin_tags | {
        sweeps.PLACE: fingerprint([socket.gethostname(), str(out.resolve())]),
        sweeps.IDENTITY: fingerprint([words, request.data, code_version(), md5(project.conf)]),
    }
    store = Store.of(project.home)
    with store.explaining():
        return sweeps.Parent.open(store, store.experiment(experiment), name, tags, is_current)
