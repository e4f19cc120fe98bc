"""Run one trial of a sweep. A launcher may do this in another process, or on another machine."""

import socket
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import pandas as pd
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from logitlab.analysis.evaluation.leaderboard import Entry
from logitlab.analysis.evaluation.run_record import RunRecord
from logitlab.checks.finding import Findings, Stopped
from logitlab.config import Settings
from logitlab.data.formats.raw_table import CellError
from logitlab.errors import UserError, is_disk_full, listing
from logitlab.files import read_json, write_json
from logitlab.pipeline.stages.cache import Cache
from logitlab.pipeline.stages.selected_files import code_md5
from logitlab.pipeline.workspace.destinations import UnsafeDestination, require_apart
from logitlab.pipeline.workspace.preflight import preflight
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.results import result_files
from logitlab.pipeline.workspace.settings import Request, split_overrides

if TYPE_CHECKING:
    from logitlab.pipeline.tracking.store import Store

FEATURES_MD5 = "features.md5"  # this tag tells a later sweep whether `features.file` was edited


@dataclass(frozen=True)
class Destination:
    """A destination says where trials are logged, in a form that another process can be sent."""

    uri: str
    experiment: str
    tags: dict[str, str]
    host: str = field(default_factory=socket.gethostname)


@dataclass
class Outcome:
    """An outcome is filled in as the trial goes on, so a failed trial keeps what it reached."""

    entry: Entry
    settings: Settings | None = None
    notices: list[str] = field(default_factory=list)
    curves: pd.DataFrame | None = None
    cache_folders: list[str] = field(default_factory=list)
    findings: Findings | None = None  # if a check stopped it
    features_md5: str = ""  # of the code of its derived columns, if it has any
    logging_error: str = ""


@dataclass(frozen=True)
class Trial:
    """A search calls this once for each set of settings."""

    project: Project
    request: Request
    cache: Cache
    destination: Destination | None
    # These tell no trial from another, so no name has them.
    fixed_keys: frozenset[str] = frozenset()

    def __call__(self, config: DictConfig) -> Outcome:
        """Run the trial for Hydra's launcher, which keeps the overrides in a global."""
        return self.run(config, list(HydraConfig.get().overrides.task))

    def run(self, config: DictConfig, overrides: list[str]) -> Outcome:
        """Run the trial. A failure is its result, unless the sweep cannot safely write at all."""
        keys = split_overrides(overrides)
        swept_words = [word for word in overrides if word.partition("=")[0] not in self.fixed_keys]
        name = " ".join(swept_words) or "trial"
        outcome = Outcome(Entry(keys, RunRecord(status="failed")))
        with TemporaryDirectory() as scratch:
            try:
                folder = self._build(config, outcome)
            except Exception as error:
                if isinstance(error, UnsafeDestination) or is_disk_full(error):
                    raise
                folder = Path(scratch)
                _write_failure(error, outcome, folder)
            run_id = self._log(folder, name, outcome)
            has_model = (folder / "model.json").exists()
            metrics = read_json(folder / "metrics.json") if has_model else {}
            outcome.entry = Entry(keys, RunRecord.load(folder), metrics, run_id)
        print(f"{name}: {outcome.entry.record.status}", flush=True)
        return outcome

    def fill_cache(self, config: DictConfig) -> None:
        """Run the trial's stages and no more, so that `run` finds them done."""
        self._build(config, Outcome(Entry({}, RunRecord(status="failed"))))

    def require_reach(self, hosts: set[str]) -> None:
        """Refuse machines that cannot reach the store. A launcher asks before it sends trials."""
        destination = self.destination
        if destination is None or not destination.uri.startswith("sqlite"):
            return
        if other_hosts := sorted(hosts - {destination.host}):
            raise UserError(
                f"Workers on {listing(other_hosts)} cannot log to a SQLite file on this machine. "
                "Set MLFLOW_TRACKING_URI to an MLflow server that they can reach."
            )

    def _build(self, config: DictConfig, outcome: Outcome) -> Path:
        """Run the stages that the cache lacks, and return the folder of the results."""
        settings = self.request.settings(config)
        outcome.settings = settings
        if settings.features.derived:
            outcome.features_md5 = code_md5(self.project.root, settings.features.file)
        outcome.notices = preflight(settings, self.project)
        source = self.project.data_file(settings.data.path)
        require_apart(self.cache.root.parent, source)
        build = self.cache.build(source, settings, with_page=False)
        outcome.cache_folders = [folder.name for folder in build.folders.values()]
        outcome.curves = pd.read_csv(build["report"] / "curves.csv")
        return build["report"]

    def _log(self, folder: Path, name: str, outcome: Outcome) -> str:
        """Log the results and return the run's id, which is empty if they were not logged."""
        destination = self.destination
        if destination is None:
            return ""
        from logitlab.pipeline.tracking.runs import log_run
        from logitlab.pipeline.tracking.store import StoreError

        files = result_files(folder)
        tags = dict(destination.tags)
        if outcome.features_md5:
            tags[FEATURES_MD5] = outcome.features_md5
        try:
            store = _open_store(destination.uri, self.cache.attempt)
            with store.explaining():
                run_id, _ = log_run(store, destination.experiment, files, name, tags)
        except StoreError as error:
            outcome.logging_error = str(error)
            return ""
        return run_id


def _write_failure(error: Exception, outcome: Outcome, folder: Path) -> None:
    """Write the results of a trial that raised an error, so that it is logged like any other."""
    message = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    if isinstance(error, CellError) and message != error.without_cells:
        outcome.notices.append(message)  # Notices are only printed.
        message = error.without_cells
    settings = outcome.settings.flat() if outcome.settings else outcome.entry.keys
    write_json(folder / "run.json", {"status": "failed", "message": message, "settings": settings})
    if isinstance(error, Stopped):
        outcome.findings = Findings.from_json(error.findings)
        outcome.findings.save(folder)


@cache
def _open_store(uri: str, attempt: str) -> "Store":
    """Open the store once in each process. `attempt` makes a later sweep open it afresh."""
    from logitlab.pipeline.tracking.store import Store

    return Store(uri)
