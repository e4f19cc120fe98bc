"""`logitlab recalibrate` refits a model's intercept and slope on new labelled rows."""

from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.analysis.evaluation.run_record import RunRecord
from logitlab.analysis.recalibration.results import (
    READING_KEYS,
    Source,
    assess_recalibration,
)
from logitlab.config import DecisionSettings, Settings
from logitlab.data.formats.snapshot import Snapshot
from logitlab.errors import UserError, shell_word
from logitlab.files import md5
from logitlab.pipeline.frozen_model import NO_DECISION, find_source, rows_for_recalibration
from logitlab.pipeline.stages.track import tracker
from logitlab.pipeline.workspace.preflight import require_one_threshold_rule
from logitlab.pipeline.workspace.privacy import keep_out_of_git
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.results import FILES, publish, recover, require_publishable
from logitlab.pipeline.workspace.settings import Request, load_settings, split_overrides
from logitlab.progress import Progress
from logitlab.report.command import path_from, program
from logitlab.report.recalibration import summary_text, write_folder

# These settings may be given. Every other one is frozen in the model.
SECTIONS = ("decision.", "tracking.")
SINGLE_KEYS = ("validation.folds", "seed", *READING_KEYS)


def recalibrate(
    project: Project, model_name: str | None, file: Path, out: Path, overrides: list[str]
) -> None:
    """Publish the new model and its results in `out`, print a summary, and log the run."""
    if not file.exists():
        raise UserError(f"There is no file {file}. Give a file of labelled rows.")
    keep_out_of_git(file)
    settings = _load_settings(project, file, overrides)
    source = find_source(project, model_name, searches_store=settings.tracking.enabled)
    settings = _with_target_and_decision(settings, source, overrides)
    recover(out)
    _require_no_model_is_lost(out, source)
    require_publishable(out, FILES, file)

    with TemporaryDirectory() as scratch, tracker(project, settings) as track:
        draft = Path(scratch)
        with Progress("Recalibrating"):
            snapshot = Snapshot(file)
            table, z, findings = rows_for_recalibration(project, source, file, settings)
            assessment = assess_recalibration(source, table, z, findings, settings)
            snapshot.require_unchanged()
            command = _command(project, model_name, file, out, overrides)
            write_folder(assessment, command, draft)
        publish(list(draft.iterdir()), out)
        print(f"{summary_text(assessment)}\n\nResults: {out} (open report.html)")
        with Progress("Logging to MLflow"):
            whereabouts = track(draft)
        print(whereabouts)


def _load_settings(project: Project, file: Path, overrides: list[str]) -> Settings:
    for word in overrides:
        key = word.partition("=")[0]
        if key not in SINGLE_KEYS and not key.startswith(SECTIONS):
            raise UserError(
                f'Cannot use "{word}". Give one FILE and, as KEY=VALUE, any of decision.*, '
                f"tracking.*, {', '.join(SINGLE_KEYS)}. The model fixes the rest."
            )
    # The target is the model's, and is filled in when that has been loaded.
    return load_settings(project, Request(overrides, {"path": str(file.resolve()), "target": ""}))


def _with_target_and_decision(settings: Settings, source: Source, overrides: list[str]) -> Settings:
    """The threshold follows the command line or else the old model's rule, and never `conf/`."""
    keys = split_overrides(overrides)
    given = {name for name in DecisionSettings.model_fields if f"decision.{name}" in keys}
    decision = source.decision
    if given:
        decision = NO_DECISION.model_copy(update=settings.decision.model_dump(include=given))
        require_one_threshold_rule(decision)
    data = settings.data.model_copy(update={"target": source.model.data.target})
    return settings.model_copy(update={"data": data, "decision": decision})


def _require_no_model_is_lost(out: Path, source: Source) -> None:
    """Only an earlier recalibration may be replaced, since it is quick to make again."""
    model_file = out / "model.json"
    if not model_file.is_file():
        return
    if md5(model_file) == source.md5:
        raise UserError(f"{out} holds the model that is being recalibrated. Give another --out.")
    require_publishable(out, FILES)
    if not (out / "run.json").is_file() or not RunRecord.load(out).earlier_files:
        raise UserError(f"{out} holds a trained model, which would be lost. Give another --out.")


def _command(
    project: Project, model_name: str | None, file: Path, out: Path, overrides: list[str]
) -> str:
    """Spell the command so that it can be pasted in the project's folder."""
    words = [path_from(project.root, file.absolute())]
    if model_name and Path(model_name).exists():
        words += ["--model", path_from(project.root, Path(model_name).absolute())]
    elif model_name:
        words += ["--model", model_name]
    words += ["--out", path_from(project.root, out.absolute()), *overrides]
    return " ".join([program(project.is_clone), "recalibrate", *map(shell_word, words)])
