"""Find the model that is evaluated or recalibrated, with what is recorded of its past."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.analysis.evaluation.run_record import RunRecord
from logitlab.analysis.evaluation.thresholds import EVEN_ODDS
from logitlab.analysis.recalibration.results import Source
from logitlab.config import DecisionSettings
from logitlab.files import md5, read_json
from logitlab.pipeline.workspace.models import model_file
from logitlab.pipeline.workspace.project import Project
from logitlab.scoring.model import Model

RECORD_FILES = ["run.json", "metrics.json"]
THRESHOLD_ROUNDING = 1e-7  # metrics.json has eight digits
NO_DECISION = DecisionSettings(threshold=EVEN_ODDS, costs=None, recall=None, precision=None)


def find_source(project: Project, name: str | None, searches_store: bool) -> Source:
    """Load the model that `--model` names. Its run is beside it, or else may be in MLflow."""
    is_uri = bool(name and ":/" in name and not Path(name).exists())
    if not is_uri:
        path = model_file(Path(name) if name else project.results)
        if path.name == "model.json" and _has_record(path.parent):
            return _load(path, path.parent)
        if not searches_store:
            return _load(path, None)

    # MLflow is slow to import.
    from logitlab.pipeline.tracking.history import download_results
    from logitlab.pipeline.tracking.packaging import fetch_model
    from logitlab.pipeline.tracking.store import Store

    store = Store.of(project.home)
    with TemporaryDirectory() as model_folder, TemporaryDirectory() as run_folder:
        if name and is_uri:
            path = fetch_model(store, name, Path(model_folder))
        download_results(store, md5(path), RECORD_FILES, Path(run_folder))
        return _load(path, Path(run_folder) if _has_record(Path(run_folder)) else None)


def _load(path: Path, run_folder: Path | None) -> Source:
    model = Model.load(path)
    decision = NO_DECISION
    if len(model.data.classes) == 2:
        decision = NO_DECISION.model_copy(update={"threshold": model.threshold})
    if run_folder is None:
        return Source(model, md5(path), [{}], decision)

    record = RunRecord.load(run_folder)
    chosen_threshold = read_json(run_folder / "metrics.json").get("threshold", math.nan)
    # A threshold that the user has edited since is no longer the rule's, and stays as it is.
    if math.isclose(model.threshold, chosen_threshold, rel_tol=THRESHOLD_ROUNDING):
        goals = ("costs", "recall", "precision")
        rule = {goal: record.settings.get(f"decision.{goal}") for goal in goals}
        decision = decision.model_copy(update=rule)
    return Source(model, md5(path), [*record.earlier_files, record.origin], decision)


def _has_record(folder: Path) -> bool:
    return all((folder / name).is_file() for name in RECORD_FILES)
