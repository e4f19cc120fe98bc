"""`logitlab evaluate` scores a frozen model on labelled rows that it has never seen."""

import os
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.config import Settings
from logitlab.data.formats.raw_table import ReadOptions
from logitlab.data.formats.snapshot import Snapshot
from logitlab.errors import UserError, shell_word
from logitlab.pipeline.frozen_model import assess_on_file, find_source
from logitlab.pipeline.stages.track import track_evaluation, tracker
from logitlab.pipeline.tracking import STORE_FILE
from logitlab.pipeline.workspace.ownership import is_leaderboard_file
from logitlab.pipeline.workspace.preflight import require_one_threshold_rule
from logitlab.pipeline.workspace.privacy import keep_out_of_git
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.results import SCORE_FILES, publish, recover, require_publishable
from logitlab.pipeline.workspace.settings import Request, load_settings
from logitlab.report.command import path_from, program
from logitlab.report.folder import write_report, write_results
from logitlab.report.summary import Summary
from logitlab.scoring.model import Model

DRIFT_FILE = "drift.json"
# The other settings that may follow the file's name say how it is read.
SCORING_KEYS = ("decision.", "evaluation.by", "data.categorical")
# These undo what the project has set for training.
NEUTRAL_SETTINGS = [
    "decision.threshold=0.5",
    "decision.costs=null",
    "decision.recall=null",
    "decision.precision=null",
    "evaluation.by=[]",
]


def evaluate(
    project: Project,
    model_name: str | None,
    file: Path,
    out: Path,
    options: ReadOptions,
    words: list[str],
) -> None:
    """Write the scores, the drift and the report to `out`, and print a summary."""
    # The run of a lone model.json may be in the project's store, but none is made for the search.
    has_store = (project.home / STORE_FILE).exists()
    source = find_source(project, model_name, searches_store=has_store)
    model = source.model
    keep_out_of_git(file)
    recover(out)
    if (out / "model.json").exists():
        raise UserError(f"{out} holds a model's own results. Give another --out.")
    require_publishable(out, [*SCORE_FILES, DRIFT_FILE, "report.html"], file)

    names_groups = any(word.startswith("evaluation.by") for word in words)
    keeps_groups = bool(model.training and model.training.by) and not names_groups
    settings = _given_settings(project, model, file, words, keeps_groups)
    has_decision = any(word.startswith("decision.") for word in words)
    decision = settings.decision if settings and has_decision else None
    tracking = None
    if has_store or os.environ.get("MLFLOW_TRACKING_URI"):
        overrides = [word for word in words if word.startswith("tracking.")]
        request = Request(overrides, {"path": str(file), "target": model.data.target})
        tracking = load_settings(project, request)
    command = _command_to_reproduce(project, model_name, file, words)
    with_tracker = tracker(project, tracking, track_evaluation) if tracking else nullcontext()
    with TemporaryDirectory() as scratch, with_tracker as track:
        snapshot = Snapshot(file)
        assessment, drift = assess_on_file(
            project, source, file, options, settings, decision, keeps_groups
        )
        snapshot.require_unchanged()
        draft = Path(scratch)
        write_results(assessment, draft)
        drift.save(draft / DRIFT_FILE)
        write_report(assessment, command, draft)
        publish(list(draft.iterdir()), out, keep=is_leaderboard_file)
        print(f"{Summary.of(assessment).text()}\n\nResults: {out}")
        if track:
            print(track(sorted(draft.iterdir()), file, assessment.facts.data_md5, source.md5))


def _given_settings(
    project: Project, model: Model, file: Path, words: list[str], keeps_groups: bool
) -> Settings | None:
    """Only what follows the file's name counts. The project's own settings are for training."""
    overrides = [word for word in words if word.startswith(SCORING_KEYS)]
    if not overrides and not keeps_groups:
        return None
    request = Request(
        [*NEUTRAL_SETTINGS, *overrides], {"path": str(file), "target": model.data.target}
    )
    settings = load_settings(project, request)
    require_one_threshold_rule(settings.decision)
    return settings


def _command_to_reproduce(
    project: Project, model_name: str | None, file: Path, words: list[str]
) -> str:
    """Spell the paths from the project's folder, which is where the command is to be pasted."""
    model = model_name or str(project.results)
    if Path(model).exists():  # Otherwise it is an MLflow URI.
        model = path_from(project.root, Path(model).absolute())
    arguments = [path_from(project.root, file.absolute()), *words, "--model", model]
    return " ".join([program(project.is_clone), "evaluate", *map(shell_word, arguments)])
