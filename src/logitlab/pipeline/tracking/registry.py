"""Read and move the `champion` alias in MLflow's model registry, and keep a record of each move."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent
from typing import Self, TypeVar

from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from logitlab.analysis.evaluation.leaderboard import Entry
from logitlab.analysis.evaluation.run_record import ORIGIN_KEYS, Origin
from logitlab.errors import UserError
from logitlab.files import md5
from logitlab.pipeline.tracking import AUTHOR, COMMIT, UNCOMMITTED
from logitlab.pipeline.tracking.history import UNEDITED_MD5
from logitlab.pipeline.tracking.packaging import fetch_model
from logitlab.pipeline.tracking.runs import COMPARISON, EARLIER_FILE, MODEL_MD5, as_entry
from logitlab.pipeline.tracking.store import UNQUOTABLE, Store, every_page
from logitlab.scoring.model import NO_ABSOLUTE_RISK, Model

CHAMPION = "champion"
MODEL_VERSIONS = "mlflow.modelVersions"  # a logged model's page links to the versions in this tag
# The registered model has one such tag for each promotion, so the record outlives a version.
PROMOTION = "logitlab.promotion."
RUN_NAME = "run_name"
OLD_MODEL_MD5 = "model.recalibrated_from"
SCORES = {"log_loss": "log-loss", "roc_auc": "ROC AUC"}
# Both texts must fit in one tag.
LONGEST_WHY = 1000
LONGEST_RESULT = 2500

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

    @property
    def summary(self) -> str:
        """Name the run, and give its out-of-sample scores."""
        scores = [f"{label} {self.tags[key]}" for key, label in SCORES.items() if key in self.tags]
        return ", ".join([self.tags.get(RUN_NAME, "An unknown run"), *scores])

    @property
    def code(self) -> str:
        """Say which code made the model, or nothing if it was made outside git."""
        if COMMIT not in self.tags:
            return ""
        changes = ", with uncommitted changes" if self.tags.get(UNCOMMITTED) == str(True) else ""
        return f"commit {self.tags[COMMIT]}{changes}"

    def with_commit(self, commit_of_model: Callable[[str], str | None]) -> Self:
        """Point at the commit that holds the model, unless it was recorded as committed."""
        digest = self.tags.get(UNEDITED_MD5, self.model_md5)
        is_settled = self.version and self.tags.get(UNCOMMITTED) == str(False)
        if not is_settled and digest and (commit := commit_of_model(digest)):
            return replace(self, tags=self.tags | {COMMIT: commit, UNCOMMITTED: str(False)})
        return self

    def is_same_as(self, other: "Candidate") -> bool:
        return self.version == other.version if self.version else self.run_id == other.run_id

    def load(self, store: Store) -> Model:
        with TemporaryDirectory() as scratch:
            return Model.load(fetch_model(store, self.uri, Path(scratch)))

    def require_loadable(self, store: Store) -> None:
        try:
            self.load(store)
        except UserError as error:
            raise UserError(
                f"Run {self.run_id} was not promoted, because its model cannot be loaded.\n{error}"
            ) from None


@dataclass(frozen=True)
class Promotion:
    """A promotion is one move of the alias. Of an unrecorded one, only the time is known."""

    milliseconds: int
    version: str = ""
    replaced: str = ""  # the version that was the champion until then
    author: str = ""
    judged_on: str = ""  # the file that --on gave
    result: str = ""
    forced: bool = False
    why: str = ""

    @classmethod
    def now(
        cls,
        *,
        author: str,
        replaced: str,
        file: Path | None,
        reasons: list[str],
        forced: bool,
        why: str,
    ) -> Self:
        return cls(
            milliseconds=int(time.time() * 1000),
            replaced=replaced,
            author=author,
            judged_on=f"{file.name} (md5 {md5(file)})" if file else "",
            result="\n".join(reasons)[:LONGEST_RESULT],
            forced=forced,
            why=why,
        )

    @property
    def version_tags(self) -> dict[str, str]:
        """These show on the page of the version that this promotion registers."""
        tags = {
            "promoted_by": self.author,
            "compared_with": self.replaced and f"version {self.replaced}",
            "judged_on": self.judged_on,
            "forced": str(self.forced),
            "why": self.why,
        }
        return {key: value for key, value in tags.items() if value}


def challenger(store: Store, run_id: str) -> Candidate:
    """Return the model of a finished logitlab run."""
    run = store.client.get_run(run_id)
    if run.data.params.get("data.matched"):
        raise UserError(NO_ABSOLUTE_RISK)
    models = run.outputs.model_outputs if run.outputs else []
    if not models or run.info.status != "FINISHED" or COMPARISON not in run.data.tags:
        raise UserError(f"Run {run_id} has no model: it failed, or it is not a logitlab fit.")
    return Candidate(f"models:/{models[0].model_id}", run_id, as_entry(run), _lasting_tags(run))


def champion(store: Store, name: str) -> Candidate | None:
    """Return the version that has the alias, if the registered model has one."""
    model = _if_it_exists(store.client.get_registered_model, name)
    if model is None or CHAMPION not in model.aliases:
        return None
    return registered(store, name, str(model.aliases[CHAMPION]))


def registered(store: Store, name: str, number: str) -> Candidate:
    """Return the version with this number."""
    version = _if_it_exists(partial(store.client.get_model_version, name), number)
    if version is None:
        raise UserError(f"{name} has no version {number}. `logitlab history` lists them.")
    return _as_candidate(store, version)


def versions(store: Store, name: str) -> list[Candidate]:
    """Return every version, the oldest first."""
    return [_as_candidate(store, version) for version in _versions(store, name)]


def promotions(store: Store, name: str) -> list[Promotion]:
    """Return each move of the alias, the oldest first, and the versions that came without one."""
    model = _if_it_exists(store.client.get_registered_model, name)
    if model is None:
        return []
    texts = [text for key, text in model.tags.items() if key.startswith(PROMOTION)]
    moves = [Promotion(**json.loads(text)) for text in texts]
    for version in _versions(store, name):
        if "forced" not in version.tags:
            moves.append(Promotion(version.creation_timestamp, str(version.version)))
    return sorted(moves, key=lambda move: move.milliseconds)


def make_champion(store: Store, name: str, model: Candidate, promotion: Promotion) -> str:
    """Move the alias to the model, and return its version. No run is registered twice."""
    client = store.client
    if _if_it_exists(client.get_registered_model, name) is None:
        client.create_registered_model(name)
    of_run = (str(old.version) for old in _versions(store, name) if old.run_id == model.run_id)
    number = model.version or next(of_run, "") or _register(store, name, model, promotion)
    record = json.dumps(asdict(replace(promotion, version=number)), ensure_ascii=False)
    client.set_registered_model_tag(name, f"{PROMOTION}{promotion.milliseconds}", record)
    client.set_registered_model_alias(name, CHAMPION, number)
    return number


def record_commit(store: Store, name: str, model: Candidate) -> None:
    """Give a version and its run the commit that has been found to hold the model."""
    if model.tags.get(UNCOMMITTED) != str(False):
        return
    for key in COMMIT, UNCOMMITTED:
        store.client.set_model_version_tag(name, model.version, key, model.tags[key])
    run = _if_it_exists(store.client.get_run, model.run_id)
    if run and run.info.lifecycle_stage == "active" and run.data.tags.get(UNCOMMITTED) == str(True):
        for key in COMMIT, UNCOMMITTED:
            store.client.set_tag(model.run_id, key, model.tags[key])


def _register(store: Store, name: str, model: Candidate, promotion: Promotion) -> str:
    client = store.client
    model_id = model.uri.removeprefix("models:/")
    new = client.create_model_version(
        name,
        model.uri,
        model.run_id,
        tags=model.tags | promotion.version_tags,
        description=indent(f"{model.summary}\n{promotion.result}", "    "),  # shown as plain text
        model_id=model_id,
    )
    links = json.loads(client.get_logged_model(model_id).tags.get(MODEL_VERSIONS, "[]"))
    links.append({"name": name, "version": new.version})
    client.set_logged_model_tags(model_id, {MODEL_VERSIONS: json.dumps(links)})
    return str(new.version)


def _versions(store: Store, name: str) -> list[ModelVersion]:
    # A filter cannot escape a quote, so such a name is picked from all the versions.
    condition = "" if UNQUOTABLE.search(name) else f"name = '{name}'"
    found = every_page(partial(store.client.search_model_versions, condition))
    return sorted((one for one in found if one.name == name), key=lambda one: int(one.version))


def _as_candidate(store: Store, version: ModelVersion) -> Candidate:
    number = str(version.version)
    uri = f"models:/{version.name}/{number}"
    run_id = version.run_id or ""
    run = _if_it_exists(store.client.get_run, run_id) if run_id else None
    if run and COMPARISON in run.data.tags:
        tags = _lasting_tags(run) | version.tags
        return Candidate(uri, run_id, as_entry(run), tags, version=number)
    is_foreign = run is not None or not run_id
    return Candidate(uri, run_id, None, version.tags, is_foreign, number)


def _lasting_tags(run: Run) -> dict[str, str]:
    lasting = (*ORIGIN_KEYS, MODEL_MD5, UNEDITED_MD5, AUTHOR, COMMIT, UNCOMMITTED)
    recorded = run.data.params | run.data.tags
    tags = {
        key: value
        for key, value in recorded.items()
        if key in lasting or key.startswith(EARLIER_FILE)
    }
    tags[RUN_NAME] = run.info.run_name
    tags |= {key: f"{run.data.metrics[key]:.4f}" for key in SCORES if key in run.data.metrics}
    if old_model_md5 := as_entry(run).record.old_model_md5:
        tags[OLD_MODEL_MD5] = old_model_md5
    return tags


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
