"""The MLflow store: `MLFLOW_TRACKING_URI`, or else a SQLite file in the project's folder."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import mlflow
import requests
from filelock import FileLock
from mlflow.entities import Run
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from logitlab.errors import UserError
from logitlab.files import replacing

OPENS_ON_RUNS = {"mlflow.experimentKind": "custom_model_development"}  # and not on LLM traces
PATH_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


class StoreError(UserError):
    """MLflow cannot be reached, or refuses."""


class Store:
    def __init__(self, uri: str) -> None:
        self.uri, is_file = uri, uri.startswith("sqlite:///")
        self.file = Path(uri.removeprefix("sqlite:///")).absolute() if is_file else None
        self._lock = FileLock(f"{self.file}.lock") if self.file else nullcontext()
        with self.explaining(), self.locked():  # two processes that create the tables corrupt them
            if uri.startswith(("http:", "https:")):
                with suppress(requests.exceptions.SSLError):  # certificates are MLflow's affair
                    requests.get(f"{uri.rstrip('/')}/health", timeout=4)  # it would wait minutes
            if self.file:
                self._open_file(self.file)
            self.client = mlflow.MlflowClient(uri, uri)
        self.make_default()

    @classmethod
    def of(cls, project: Path) -> "Store":
        return cls(os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{project / 'mlflow.db'}")

    def __str__(self) -> str:
        return str(self.file or re.sub(r"//[^/]*@", "//", self.uri))  # without a password

    def make_default(self) -> None:
        """Artifacts behind a server are found through MLflow's global setting, not the client's."""
        before = os.environ.get("MLFLOW_TRACKING_URI")
        mlflow.set_tracking_uri(self.uri)
        if before is None:  # MLflow has just exported it, which would outlast this project
            os.environ.pop("MLFLOW_TRACKING_URI", None)

    @property
    def artifacts(self) -> str | None:
        """Beside a SQLite file, wherever the command runs. A server chooses for itself."""
        return self.file.with_name("mlartifacts").as_uri() if self.file else None

    def locked(self) -> AbstractContextManager[Any]:
        return self._lock

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except requests.RequestException:
            raise StoreError(
                f"The MLflow server at {self} does not answer. Start it, or unset "
                "MLFLOW_TRACKING_URI to log in the project's folder."
            ) from None
        except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
            reason = str(error).replace(self.uri, str(self)).splitlines()[0][:300]
            raise StoreError(f"MLflow, at {self}: {reason}") from None

    def experiment(self, name: str) -> str:
        with self.locked():
            if (found := self.client.get_experiment_by_name(name)) is None:
                return self.client.create_experiment(name, self.artifacts, OPENS_ON_RUNS)
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            return found.experiment_id

    def experiments(self) -> list[str]:
        """Return the id of every experiment that is not deleted."""
        return [entry.experiment_id for entry in every_page(self.client.search_experiments)]

    def runs(self, experiments: list[str], tags: dict[str, str]) -> list[Run]:
        """Those with these tags, the newest first."""
        query = " and ".join(f"tags.`{key}` = '{value}'" for key, value in tags.items())
        return every_page(partial(self.client.search_runs, experiments, query))

    def _open_file(self, file: Path) -> None:
        if not file.exists():
            _create(file)
        # MLflow stores absolute paths, which go stale when the project's folder moves.
        with closing(sqlite3.connect(file, timeout=60)) as database, database:
            stored = {
                place for (place,) in database.execute("SELECT artifact_location FROM experiments")
            }
            stale = {p for p in stored if p.endswith("/mlartifacts") and p != self.artifacts}
            for old in stale if file.with_name("mlartifacts").is_dir() else ():
                for table, column in PATH_COLUMNS.items():
                    update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                    database.execute(update, (old, self.artifacts))


def every_page(search: Callable[..., Any]) -> list[Any]:
    """Collect all the results of an MLflow search, which answers one page at a time."""
    page = search()
    results = list(page)
    while page.token:
        page = search(page_token=page.token)
        results += page
    return results


def _create(file: Path) -> None:
    """Beside its place, so that a kill leaves no half-made database there."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import create_engine, event

    with replacing(file) as draft:
        engine = create_engine(f"sqlite:///{draft}")
        event.listen(
            engine, "connect", lambda database, _: database.execute("PRAGMA synchronous=OFF")
        )
        _initialize_tables(engine)
        engine.dispose()
