"""The MLflow store: `MLFLOW_TRACKING_URI`, or else a SQLite file in the project's folder."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import mlflow
from filelock import FileLock
from mlflow.entities import Run

OPENS_ON_RUNS = {"mlflow.experimentKind": "custom_model_development"}  # and not on LLM traces


class Store:
    def __init__(self, root: Path) -> None:
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{root / 'mlflow.db'}"
        is_file = self.uri.startswith("sqlite:///")
        self.file = Path(self.uri.removeprefix("sqlite:///")).absolute() if is_file else None
        mlflow.set_tracking_uri(self.uri)
        with self.locked():  # two processes that both create the tables corrupt them
            self.client = mlflow.MlflowClient(self.uri, self.uri)

    def __str__(self) -> str:
        return str(self.file or self.uri)

    @property
    def artifacts(self) -> str | None:
        """Beside a SQLite file, wherever the command runs. A server chooses for itself."""
        return self.file.with_name("mlartifacts").as_uri() if self.file else None

    def locked(self) -> AbstractContextManager[Any]:
        return FileLock(f"{self.file}.lock") if self.file else nullcontext()

    def experiment(self, name: str) -> str:
        with self.locked():
            found = self.client.get_experiment_by_name(name)
            if found is None:
                return self.client.create_experiment(name, self.artifacts, OPENS_ON_RUNS)
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            return found.experiment_id

    def tagged(self, experiment: str, key: str, value: str) -> list[Run]:
        return self.client.search_runs([experiment], f"tags.`{key}` = '{value}'")
