"""Read and move the `champion` alias in MLflow's model registry."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from logitlab.analysis.evaluation.leaderboard import Entry
from logitlab.analysis.evaluation.run_record import ORIGIN_KEYS, Origin
from logitlab.errors import UserError
from logitlab.pipeline.tracking.packaging import fetch_model
from logitlab.pipeline.tracking.runs import COMPARISON, EARLIER_FILE, MODEL_MD5, as_entry
from logitlab.pipeline.tracking.store import Store
from logitlab.scoring.model import Model

CHAMPION = "champion"
MODEL_VERSIONS = "mlflow.modelVersions"  # a logged model's page links to the versions in this tag

T = TypeVar("T")


@dataclass(frozen=True)
class Candidate:
    """A candidate is a logged model, with what the store still knows of it."""

    uri: str
    run_id: str
    entry: Entry | None  # None if the run is gone, or is not a logitlab run
    tags: dict[str, str]  # which a version keeps as its own, because it may outlive its run
    is_foreign: bool = False
    version: str = ""

    @property
    def model_md5(self) -> str | None:
        return self.tags.get(MODEL_MD5)

    @property
    def origins(self) -> list[Origin]:
        """Describe each file that the model learnt from, beginning with its training file."""
        origins: list[Origin] = []
        while earlier := self.tags.get(f"{EARLIER_FILE}{len(origins)}"):
            origins.append(json.loads(earlier))
        return [*origins, {key: self.tags[key] for key in ORIGIN_KEYS if key in self.tags}]

    def load(self, store: Store) -> Model:
        with TemporaryDirectory() as scratch:
            return Model.load(fetch_model(store, self.uri, Path(scratch)))


def challenger(store: Store, run_id: str) -> Candidate:
    """Return the model of a finished logitlab run."""
    run = store.client.get_run(run_id)
    models = run.outputs.model_outputs if run.outputs else []
    if not models or run.info.status != "FINISHED" or COMPARISON not in run.data.tags:
        raise UserError(f"Run {run_id} has no model: it failed, or it is not a logitlab fit.")
    return Candidate(f"models:/{models[0].model_id}", run_id, as_entry(run), _lasting_tags(run))


def champion(store: Store, name: str) -> Candidate | None:
    """Return the version that has the alias, if the registered model has one."""
    registered = _if_it_exists(store.client.get_registered_model, name)
    if registered is None or CHAMPION not in registered.aliases:
        return None
    number = str(registered.aliases[CHAMPION])
    version = store.client.get_model_version(name, number)
    uri = f"models:/{name}/{number}"
    run_id = version.run_id or ""
    run = _if_it_exists(store.client.get_run, run_id) if run_id else None
    if run and COMPARISON in run.data.tags:
        return Candidate(uri, run_id, as_entry(run), _lasting_tags(run), version=number)
    is_foreign = run is not None or not run_id
    return Candidate(uri, run_id, None, version.tags, is_foreign, number)


def make_champion(store: Store, name: str, model: Candidate) -> str:
    """Register the model, move the alias to it, and return its version. It must still load."""
    try:
        model.load(store)
    except UserError as error:
        raise UserError(
            f"Run {model.run_id} was not promoted, because its model cannot be loaded.\n{error}"
        ) from None
    client = store.client
    if _if_it_exists(client.get_registered_model, name) is None:
        client.create_registered_model(name)
    model_id = model.uri.removeprefix("models:/")
    new = client.create_model_version(
        name, model.uri, model.run_id, tags=model.tags, model_id=model_id
    )
    versions = json.loads(client.get_logged_model(model_id).tags.get(MODEL_VERSIONS, "[]"))
    versions.append({"name": name, "version": new.version})
    client.set_logged_model_tags(model_id, {MODEL_VERSIONS: json.dumps(versions)})
    client.set_registered_model_alias(name, CHAMPION, new.version)
    return str(new.version)


def _lasting_tags(run: Run) -> dict[str, str]:
    recorded = run.data.params | run.data.tags
    return {
        key: value
        for key, value in recorded.items()
        if key in (*ORIGIN_KEYS, MODEL_MD5) or key.startswith(EARLIER_FILE)
    }


def _if_it_exists(get: Callable[[str], T], key: str) -> T | None:
    """Ask MLflow for something, and return None where it would raise that there is none.

    A server with logins denies permission for what does not exist, so as to give nothing away.
    """
    try:
        return get(key)
    except MlflowException as error:
        if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "PERMISSION_DENIED"):
            return None
        raise
