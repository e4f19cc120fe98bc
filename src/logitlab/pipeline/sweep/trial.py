"""Run one trial of a sweep. A launcher may do this in another process, or on another machine.

Each stage's folder is named after all that went into it. So trials share their work, and a sweep
that was killed goes on where it stopped.
"""

import re
import shutil
import socket
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import pandas as pd
from filelock import FileLock
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from logitlab.analysis.evaluation.leaderboard import Entry
from logitlab.analysis.evaluation.run_record import RunRecord
from logitlab.checks.finding import Findings, Stopped
from logitlab.config import Settings
from logitlab.data.formats.snapshot import Snapshot
from logitlab.errors import CellError, UserError, is_disk_full, listing
from logitlab.files import fingerprint, md5, read_json, write_json, writing_to
from logitlab.pipeline.stages import STAGES, Build, LatestResults, Stage
from logitlab.pipeline.workspace.ownership import UnsafeDestination, require_apart
from logitlab.pipeline.workspace.preflight import preflight
from logitlab.pipeline.workspace.project import PACKAGE, Project
from logitlab.pipeline.workspace.results import result_files
from logitlab.pipeline.workspace.settings import Request, split_overrides

if TYPE_CHECKING:
    from logitlab.pipeline.tracking.store import Store

ENTRY_NAME = re.compile(r"[a-z_]+-[0-9a-f]{32}(\.\w+)?")  # a stage, its key, and perhaps an ending
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn")  # Their versions can change a result.

FEATURES_MD5 = "features.md5"  # this tag tells a later sweep whether `features.file` was edited


@dataclass(frozen=True)
class Cache:
    """The cache keeps every stage's results on disk, so that a sweep can resume.

    It notes the project and its code when it is made, since a worker may run in another folder.
    """

    root: Path
    attempt: str = ""  # A refusal is remembered for one attempt, and a result for good.
    project: Project = field(default_factory=Project.find)
    code: str = field(default_factory=lambda: code_version())
    latest: LatestResults = field(default_factory=LatestResults, compare=False)

    def build(self, source: Path, settings: Settings, with_page: bool = True) -> Build:
        """Run each stage whose folder is not there yet."""
        build = Build(
            source, project_root=self.project.root, with_page=with_page, latest=self.latest
        )
        snapshot = Snapshot(source)
        snapshot.wait_for_hashes()
        features = settings.features
        features_md5 = self.project.features_md5(features.file if features.derived else None)
        # The project's other code is first run by `check`, so an edit there rereads no data.
        outside_inputs = {
            "prepare": [_package_version(), md5(source), features_md5],
            "check": [self.code],
        }
        self.root.mkdir(parents=True, exist_ok=True)
        # The cache holds a copy of the rows. This hides it from whichever repository it lies in.
        (self.root / ".gitignore").write_bytes(b"*\n")
        for stage in STAGES.values():
            inputs = [build.key(name) for name in stage.needs]
            inputs += outside_inputs.get(stage.name, [])
            makes_page = with_page and stage.name == "report"
            key = fingerprint([settings.only(stage.reads).flat(), inputs, makes_page])
            folder = self.root / f"{stage.name}-{key}"
            with FileLock(folder.with_suffix(".lock")):
                if not folder.exists():
                    self._run(stage, settings, build, folder, snapshot)
            build.folders[stage.name] = folder
        return build

    def keep_only(self, names: set[str]) -> None:
        """Delete the cache's other entries. A file that the cache did not write stays."""
        for path in self.root.glob("*-*"):
            if path.name in names or not ENTRY_NAME.fullmatch(path.name):
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def _run(
        self, stage: Stage, settings: Settings, build: Build, folder: Path, snapshot: Snapshot
    ) -> None:
        """Run the stage in a draft folder, which gets its name only once it is whole."""
        refusal_file = folder.with_suffix(f".{self.attempt}refusal")
        if refusal_file.exists():
            raise _load_refusal(refusal_file)
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        build.folders[stage.name] = draft
        try:
            with writing_to(draft):
                stage.run(settings, build)
        except UserError as error:
            _save_refusal(refusal_file, error)
            raise
        snapshot.require_unchanged()
        draft.rename(folder)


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
            outcome.features_md5 = self.project.features_md5(settings.features.file)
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


def code_version() -> str:
    """Return a hash of all code that decides a result: ours, the libraries' and the project's."""
    project_code = Project.find().root / "src" / "project"
    project_version = md5(project_code, "*.py") if project_code.is_dir() else ""
    return fingerprint([_package_version(), project_version])


@cache
def _package_version() -> str:
    page_files = md5(PACKAGE / "report", "*.html"), md5(PACKAGE / "report", "*.css")
    return fingerprint([md5(PACKAGE, "*.py"), *page_files, *map(version, LIBRARIES)])


def _save_refusal(path: Path, error: UserError) -> None:
    if isinstance(error, Stopped):
        write_json(path, {"source": error.source, "findings": error.findings})
    elif isinstance(error, CellError):
        write_json(path, {"message": error.without_cells})
    else:
        write_json(path, {"message": str(error)})


def _load_refusal(path: Path) -> UserError:
    refusal = read_json(path)
    if "findings" in refusal:
        return Stopped(refusal["source"], refusal["findings"])
    return UserError(refusal["message"])
