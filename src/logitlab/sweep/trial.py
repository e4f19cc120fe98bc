"""One trial of a sweep. Hydra's launcher may run it in another process, or on another machine."""

import socket
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas as pd
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from logitlab.checks.stopped import Stopped
from logitlab.config import Settings
from logitlab.errors import UserError, is_disk_full, listing
from logitlab.evaluation.comparison import Entry
from logitlab.files import read_json, write_json
from logitlab.stages.cache import Cache
from logitlab.workspace.destinations import UnsafeDestination, require_apart
from logitlab.workspace.preflight import preflight
from logitlab.workspace.project import Project
from logitlab.workspace.results import result_files
from logitlab.workspace.settings import Request

if TYPE_CHECKING:
    from logitlab.tracking.store import Store


@dataclass(frozen=True)
class Destination:
    """Where trials are logged."""

    uri: str
    experiment: str
    tags: dict[str, str]
    host: str = field(default_factory=socket.gethostname)


@dataclass
class Outcome:
    entry: Entry
    settings: Settings | None = None
    notices: list[str] = field(default_factory=list)
    curves: pd.DataFrame | None = None
    folders: list[str] = field(default_factory=list)  # in the cache
    findings: list[dict[str, Any]] = field(default_factory=list)  # if a check stopped it
    not_logged: str = ""


@dataclass(frozen=True)
class Trial:
    project: Project
    request: Request
    cache: Cache
    destination: Destination | None

    def __call__(self, config: DictConfig) -> Outcome:
        """Run the trial. A failure is its result, unless the sweep cannot safely write at all."""
        words = HydraConfig.get().overrides.task
        keys = dict(word.lstrip("+").partition("=")[::2] for word in words)
        outcome = Outcome(Entry(keys, {}))
        with TemporaryDirectory() as scratch:
            try:
                folder = self._build(config, outcome)
            except Exception as error:
                if isinstance(error, UnsafeDestination) or is_disk_full(error):
                    raise
                folder = _write_failure(error, outcome, Path(scratch))
            name = " ".join(word for word in words if word not in self.request.for_hydra)
            run_id = self._log(folder, name or "trial", outcome)
            metrics = read_json(folder / "metrics.json") if (folder / "model.json").exists() else {}
            outcome.entry = Entry(keys, read_json(folder / "run.json"), metrics, run_id)
        print(f"{name or 'trial'}: {outcome.entry.about['status']}", flush=True)
        return outcome

    def require_reach(self, hosts: set[str]) -> None:
        """A launcher asks this before it sends trials to these machines."""
        to = self.destination
        if to and to.uri.startswith("sqlite") and (others := sorted(hosts - {to.host})):
            raise UserError(
                f"Workers on {listing(others)} cannot log to a SQLite file on this machine. "
                "Set MLFLOW_TRACKING_URI to an MLflow server that they can reach."
            )

    def _build(self, config: DictConfig, outcome: Outcome) -> Path:
        outcome.settings = settings = self.request.settings(config)
        outcome.notices = preflight(settings)
        source = self.project.data_file(settings.data.path)
        require_apart(self.cache.root.parent, source)
        build = self.cache.build(source, settings, with_page=False)
        outcome.folders = [folder.name for folder in build.folders.values()]
        outcome.curves = pd.read_csv(build["report"] / "curves.csv")
        return build["report"]

    def _log(self, folder: Path, name: str, outcome: Outcome) -> str:
        if not (to := self.destination):
            return ""
        from logitlab.tracking.runs import log_run
        from logitlab.tracking.store import StoreError

        try:
            store = _store(to.uri, self.cache.attempt)
            with store.explaining():
                return log_run(store, to.experiment, result_files(folder), name, to.tags)[0]
        except StoreError as error:
            outcome.not_logged = str(error)
            return ""


def _write_failure(error: Exception, outcome: Outcome, folder: Path) -> Path:
    message = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    settings = outcome.settings.flat() if outcome.settings else outcome.entry.keys
    write_json(folder / "run.json", {"status": "failed", "message": message, "settings": settings})
    if isinstance(error, Stopped):
        outcome.findings = error.findings
        write_json(folder / "checks.json", {"findings": error.findings})
    return folder


@cache
def _store(uri: str, attempt: str) -> "Store":
    from logitlab.tracking.store import Store

    return Store(uri)
