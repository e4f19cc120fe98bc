"""Open the MLflow store: `MLFLOW_TRACKING_URI`, or else a SQLite file in the project's folder."""

import hashlib
import os
import re
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, chdir, closing, contextmanager, nullcontext, suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import mlflow
import requests
from filelock import FileLock
from mlflow.entities import Experiment, Run
from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_TIMEOUT
from mlflow.exceptions import MlflowException
from mlflow.utils.file_utils import local_file_uri_to_path, path_to_local_sqlite_uri
from mlflow.utils.uri import is_local_uri, resolve_uri_if_local
from platformdirs import user_cache_path
from sqlalchemy import make_url
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import configure_mappers

from logitlab.errors import UserError
from logitlab.files import replacing
from logitlab.pipeline.tracking import STORE_FILE

# MLflow's search filters have no way to escape these characters.
UNQUOTABLE = re.compile(r"['`\\]")
LONGEST_REASON = 300  # an error from MLflow may quote a whole query or web page
DATABASE_ADDRESS = re.compile(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?://")  # those of MLflow
ADVICE_BY_STATUS = {
    401: "does not accept your login. Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, "
    "or MLFLOW_TRACKING_TOKEN.",
    403: "denies you permission. Ask its administrator for access to the experiment or the "
    "model, or choose another, as with tracking.experiment=NAME.",
}

ARTIFACTS = "mlartifacts"  # the folder beside the store's file
KIND_TAG = "mlflow.experimentKind"
KIND = "custom_model_development"  # the interface then opens on runs, and not on LLM traces

# Each table with a path: its column, and the condition that picks one experiment's rows.
IN_EXPERIMENT = "experiment_id = :experiment"
PATH_COLUMNS = [
    ("experiments", "artifact_location", IN_EXPERIMENT),
    ("runs", "artifact_uri", IN_EXPERIMENT),
    ("logged_models", "artifact_location", IN_EXPERIMENT),
    (
        "model_versions",
        "storage_location",
        f"run_id IN (SELECT run_uuid FROM runs WHERE {IN_EXPERIMENT})",
    ),
]


class StoreError(UserError):
    """MLflow cannot be reached, or refuses."""


class Store:
    """A store is an MLflow client, with a lock for a SQLite file and errors in plain words."""

    def __init__(self, uri: str, project: Path | None = None) -> None:
        """Open the store at `uri`. A relative path in it starts at the project's folder.

        The current folder would not do, because DVC deletes that after `dvc exp run --temp`.
        """
        self.project = project or Path.cwd()
        self.is_server = uri.startswith(("http:", "https:"))
        self.is_database = bool(DATABASE_ADDRESS.match(uri))
        self.uri = uri
        self.file: Path | None = None
        self._require_readable_address()
        if uri.startswith("sqlite") and (address := make_url(uri)).database:
            self.file = self.project / address.database
            self.uri = address.set(database=str(self.file)).render_as_string()
        elif is_local_uri(uri):
            with chdir(self.project):
                self.uri = resolve_uri_if_local(uri)
        self._lock = FileLock(f"{self.file}.lock") if self.file else nullcontext()
        with self.explaining(), self.locked():  # two processes that create the tables corrupt them
            if self.is_server:
                self._require_answer()
            if self.file:
                if not self.file.exists():
                    _create_database(self.file)
                _mend_paths(self.file)
            self.client = mlflow.MlflowClient(self.uri, self.uri)
        self.make_default()

    @classmethod
    def of(cls, project: Path) -> "Store":
        """Open the store that the project in this folder logs to."""
        in_project = path_to_local_sqlite_uri(project / STORE_FILE)
        return cls(os.environ.get("MLFLOW_TRACKING_URI") or in_project, project)

    def __str__(self) -> str:
        """Name the store without its login and its query, since either may hold a password."""
        if self.file:
            return str(self.file)
        if self.uri.startswith("file:"):
            return self.uri
        scheme, separator, rest = self.uri.partition("://")
        login, _, place = rest.rpartition("@")
        if "?" in login:  # The @ may then lie within a password in the query.
            place = "..."
        return scheme + separator + place.partition("?")[0]

    def make_default(self) -> None:
        """Set MLflow's global URI too, because artifacts behind a server are found through it."""
        before = os.environ.get("MLFLOW_TRACKING_URI")
        mlflow.set_tracking_uri(self.uri)
        # MLflow has just exported it, which would outlast this project.
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        if before is not None:
            os.environ["MLFLOW_TRACKING_URI"] = before

    @property
    def artifacts(self) -> str | None:
        """Give the folder for artifacts. A database holds no files, but a server has its own."""
        if not self.is_database:
            return None
        return ((self.file.parent if self.file else self.project) / ARTIFACTS).as_uri()

    def locked(self) -> AbstractContextManager[Any]:
        """Keep other logitlab processes out of a SQLite file. A server is not locked."""
        return self._lock

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn any failure of the store into a `StoreError` that names it, without a password."""
        try:
            yield
        except requests.Timeout:
            raise StoreError(
                f"The MLflow server at {self} does not answer within "
                f"{MLFLOW_HTTP_REQUEST_TIMEOUT.get()} s. To wait longer, set "
                "MLFLOW_HTTP_REQUEST_TIMEOUT to a number of seconds."
            ) from None
        except (
            requests.RequestException,
            MlflowException,
            SQLAlchemyError,
            sqlite3.Error,
        ) as error:
            raise StoreError(self._in_plain_words(error)) from None
        except OSError as error:  # a write that fails on a full disk names no file
            place = error.filename or (self.file.parent if self.file else self)
            reason = error.strerror or str(error)[:LONGEST_REASON]
            raise StoreError(
                f"{place}: {reason}. Check that the disk has space and can be written to."
            ) from None

    def experiment(self, name: str) -> str:
        """Return the id of the experiment with this name, which is created if need be."""
        with self.locked():
            existing = self.client.get_experiment_by_name(name)
            if existing and existing.lifecycle_stage != "deleted":
                return existing.experiment_id
            if existing:
                self._free_name_of(existing)
            return self.client.create_experiment(name, self.artifacts, {KIND_TAG: KIND})

    def experiments(self) -> list[str]:
        """Return the id of every experiment that is not deleted."""
        experiments = every_page(self.client.search_experiments)
        return [experiment.experiment_id for experiment in experiments]

    def runs(self, experiments: list[str], tags: dict[str, str]) -> list[Run]:
        """Return the runs that have these tags, the newest first."""
        conditions = [
            f"tags.`{key}` = '{value}'"
            for key, value in tags.items()
            if not UNQUOTABLE.search(key + value)
        ]
        runs = every_page(partial(self.client.search_runs, experiments, " and ".join(conditions)))
        return [run for run in runs if tags.items() <= run.data.tags.items()]

    def _in_plain_words(self, error: Exception) -> str:
        if advice := ADVICE_BY_STATUS.get(_http_status(error)):
            return f"The MLflow server at {self} {advice}"
        if isinstance(error, requests.RequestException):
            return (
                f"The MLflow server at {self} does not answer. Start it, or unset "
                "MLFLOW_TRACKING_URI to log in the project's folder."
            )
        reason = str(error).replace(self.uri, str(self))
        if self.is_server:  # MLflow quotes the address of the call, which has no final slash.
            reason = reason.replace(self.uri.rstrip("/"), str(self))
        return f"MLflow, at {self}: {reason.splitlines()[0][:LONGEST_REASON]}"

    def _require_readable_address(self) -> None:
        """Refuse an address whose password would be cut short, and its rest quoted as the host."""
        try:
            if self.is_server:
                parts = urlsplit(self.uri)
                after_login = parts.path + parts.query + parts.fragment
            elif self.is_database:
                address = make_url(self.uri)
                after_login = f"{address.host}/{address.database}" if address.host else ""
            else:
                return
            if "@" not in after_login:
                return
        except (ValueError, SQLAlchemyError):
            pass
        raise StoreError(
            f"MLFLOW_TRACKING_URI, which names {self}, is not a valid address. In a password, "
            "write @ as %40, / as %2F, ? as %3F and # as %23."
        )

    def _require_answer(self) -> None:
        """Ask the server once, because MLflow's own calls retry a dead one for long."""
        health = f"{self.uri.rstrip('/')}/health"
        with suppress(requests.exceptions.SSLError):  # certificates are MLflow's affair
            requests.get(health, timeout=MLFLOW_HTTP_REQUEST_TIMEOUT.get())

    def _free_name_of(self, deleted: Experiment) -> None:
        """Rename a deleted experiment, which would otherwise keep its name from being used.

        Logging to it again would revive all its runs. MLflow renames only an active experiment,
        so it is restored for that one call.
        """
        new_name = f"{deleted.name} (deleted, id {deleted.experiment_id})"
        self.client.restore_experiment(deleted.experiment_id)
        try:
            self.client.rename_experiment(deleted.experiment_id, new_name)
        finally:
            self.client.delete_experiment(deleted.experiment_id)
        print(
            f'The MLflow experiment "{deleted.name}" was deleted, so a new one is started. '
            f'The old one stays deleted, as "{new_name}".',
            file=sys.stderr,
        )


def _http_status(error: Exception) -> int:
    """Return the status with which a server refused a call, or 0 for any other failure."""
    if isinstance(error, MlflowException):
        return int(error.get_http_status_code())
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code  # Artifacts are sent without MLflow's own errors.
    return 0


def every_page(search: Callable[..., Any]) -> list[Any]:
    """Collect all the results of an MLflow search, which answers one page at a time."""
    page = search()
    results = list(page)
    while page.token:
        page = search(page_token=page.token)
        results += page
    return results


def warm_up(project: Path) -> None:
    """Do the slow part of opening the project's store ahead of time, without touching it."""
    if os.environ.get("MLFLOW_TRACKING_URI"):
        return
    import_module("mlflow.store.tracking.sqlalchemy_store")
    configure_mappers()
    if not (project / STORE_FILE).exists():
        _empty_database()


def _create_database(file: Path) -> None:
    """Write the database beside its place, so that a kill leaves no half-made database there."""
    content = _empty_database()
    with replacing(file) as draft, draft.open("wb") as opened:
        opened.write(content)
        opened.flush()
        os.fsync(opened.fileno())


@cache
def _empty_database() -> bytes:
    """Return the content of an empty store for the installed version of MLflow.

    MLflow makes its tables by replaying all its migrations, which is a quarter of a small first
    run. So the result is kept in the user's cache folder, and later projects start from a copy.
    """
    kept = user_cache_path("logitlab") / f"empty-mlflow-{mlflow.__version__}"
    with suppress(OSError):
        checksum, _, content = kept.read_bytes().partition(b"\n")
        if checksum == _checksum(content):
            return content
    content = _migrated_database()
    with suppress(OSError), replacing(kept) as draft:  # a container may have no home to write to
        draft.write_bytes(_checksum(content) + b"\n" + content)
    return content


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _migrated_database() -> bytes:
    """Make the tables as the command `mlflow db upgrade` does."""
    from mlflow.db import upgrade

    # MLflow keeps the file open, so Windows may refuse to delete it.
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        file = Path(scratch, "empty.db")
        upgrade.main([path_to_local_sqlite_uri(file)], standalone_mode=False)
        return file.read_bytes()


def _mend_paths(file: Path) -> None:
    """Point each of logitlab's experiments that has moved at the folder beside `file`.

    MLflow stores absolute paths and has no call that changes them, so this edits its tables.
    """
    new = file.with_name(ARTIFACTS).as_uri()
    with closing(sqlite3.connect(file, timeout=60)) as database, database:
        locations = database.execute("SELECT experiment_id, artifact_location FROM experiments")
        for experiment, old in locations.fetchall():
            is_our_layout = old and old.startswith("file:") and old.endswith(f"/{ARTIFACTS}")
            if is_our_layout and old != new and _has_moved(database, file, experiment, old):
                _replace_prefix(database, experiment, old, new)


def _has_moved(database: sqlite3.Connection, file: Path, experiment: int, old: str) -> bool:
    """Say whether the experiment is logitlab's, and has come here with the store."""
    runs = database.execute(
        "SELECT run_uuid, run_uuid IN (SELECT run_uuid FROM tags WHERE key LIKE 'logitlab.%') "
        "FROM runs WHERE experiment_id = ?",
        [experiment],
    ).fetchall()
    if runs:
        # A run's id is random, so a folder of that name here can only have been brought along.
        folder = file.with_name(ARTIFACTS)
        return any(is_ours and (folder / run_id).is_dir() for run_id, is_ours in runs)

    # `logitlab ui` can leave an experiment with no runs, and so with no files to go by.
    has_our_tag = database.execute(
        "SELECT 1 FROM experiment_tags WHERE experiment_id = ? AND key = ? AND value = ?",
        [experiment, KIND_TAG, KIND],
    ).fetchone()
    old_project = Path(local_file_uri_to_path(old)).parent
    was_moved = not old_project.exists()
    was_copied = (old_project / file.name).exists()
    return bool(has_our_tag) and (was_moved or was_copied)


def _replace_prefix(database: sqlite3.Connection, experiment: int, old: str, new: str) -> None:
    for table, column, condition in PATH_COLUMNS:
        database.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE {condition} AND instr({column} || '/', :old || '/') = 1",
            {"experiment": experiment, "old": old, "new": new},
        )
