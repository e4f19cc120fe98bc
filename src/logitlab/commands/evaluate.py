"""`logitlab evaluate` scores a frozen model on labelled rows that it has never seen."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from logitlab.analysis.evaluation.assessment import Assessment, assess, log_probabilities
from logitlab.analysis.evaluation.drift import Drift
from logitlab.analysis.evaluation.run_facts import RunFacts
from logitlab.analysis.recalibration.results import Source
from logitlab.checks.finding import Finding, Findings, notices
from logitlab.config import DecisionSettings, Settings
from logitlab.data.formats.raw_table import ReadOptions
from logitlab.data.formats.reading import estimated_cells, read_cells
from logitlab.data.grouping import group_rows
from logitlab.data.loading import BYTES_A_CELL, labelled_table
from logitlab.data.parse import Typed
from logitlab.data.table import Table
from logitlab.errors import UserError, counted, listing, shell_word
from logitlab.files import md5
from logitlab.memory import require_memory
from logitlab.pipeline.promotion.seen_rows import without_seen_rows
from logitlab.pipeline.source_model import find_source
from logitlab.pipeline.tracking import STORE_FILE
from logitlab.pipeline.workspace.models import reading_for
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
from logitlab.scoring.prediction import all_flags, typed_for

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

    settings = _given_settings(project, model, file, words)
    assessment, drift = _assess_on_file(project, source, file, options, settings)
    command = _command_to_reproduce(project, model_name, file, words)
    with TemporaryDirectory() as scratch:
        draft = Path(scratch)
        write_results(assessment, draft)
        drift.save(draft / DRIFT_FILE)
        write_report(assessment, command, draft)
        publish(list(draft.iterdir()), out, keep=is_leaderboard_file)
    print(f"{Summary.of(assessment).text()}\n\nResults: {out}")


@dataclass(frozen=True)
class _GivenSettings:
    """Only what follows the file's name counts. The project's own settings are for training."""

    decision: DecisionSettings | None = None
    for_grouping: Settings | None = None


def _given_settings(project: Project, model: Model, file: Path, words: list[str]) -> _GivenSettings:
    overrides = [word for word in words if word.startswith(SCORING_KEYS)]
    if not overrides:
        return _GivenSettings()
    request = Request(
        [*NEUTRAL_SETTINGS, *overrides], {"path": str(file), "target": model.data.target}
    )
    settings = load_settings(project, request)
    require_one_threshold_rule(settings.decision)
    has_decision = any(word.startswith("decision.") for word in overrides)
    return _GivenSettings(settings.decision if has_decision else None, settings)


def _command_to_reproduce(
    project: Project, model_name: str | None, file: Path, words: list[str]
) -> str:
    """Spell the paths from the project's folder, which is where the command is to be pasted."""
    model = model_name or str(project.results)
    if Path(model).exists():  # Otherwise it is an MLflow URI.
        model = path_from(project.root, Path(model).absolute())
    arguments = [path_from(project.root, file.absolute()), *words, "--model", model]
    return " ".join([program(project.is_clone), "evaluate", *map(shell_word, arguments)])


def _assess_on_file(
    project: Project, source: Source, file: Path, options: ReadOptions, settings: _GivenSettings
) -> tuple[Assessment, Drift]:
    model = source.model
    reading = reading_for(model, options)
    require_memory(BYTES_A_CELL * estimated_cells(file, reading), f"Evaluating on {file.name}")
    cells = read_cells(file, reading)
    cells, read_log, of_seen_rows = without_seen_rows(project, model, source.origins, file, cells)
    typed = typed_for(model, cells)
    table = labelled_table(cells, model.data, read_log)
    grouping = None
    if settings.for_grouping:
        grouping = group_rows(table, settings.for_grouping, lambda: cells)
    drift = _drift_of(model, table)
    findings = Findings([*of_seen_rows, *_findings(drift, typed, table)])
    facts = RunFacts(
        status=model.status,
        message=f'The fit ended as "{model.status}".',
        source=file.name,
        rows=table.read_log.rows_used,
        target=model.data.target,
        classes=model.data.classes,
        data_md5=md5(file),
        validation="of a frozen model on this file",
    )
    assessment = assess(
        model, table, findings, facts, decision=settings.decision, grouping=grouping
    )
    return assessment, drift


def findings_on_new_rows(model: Model, typed: Typed, table: Table) -> list[Finding]:
    """Say how new rows differ from the training rows, and what was decided in reading them."""
    return _findings(_drift_of(model, table), typed, table)


def _findings(drift: Drift, typed: Typed, table: Table) -> list[Finding]:
    return [
        *_drift_findings(drift),
        *_flag_findings(drift.model, typed, table),
        *notices(table, "data_quality"),
    ]


def _drift_of(model: Model, table: Table) -> Drift:
    drift = Drift(model)
    features = table.file_features
    drift.add(features, np.exp(log_probabilities(drift.model, features)))
    return drift


def _drift_findings(drift: Drift) -> list[Finding]:
    """Warn if the score, and then if any column, is not spread as it was in training."""
    messages = []
    if change := drift.change_of_score():
        messages.append(f"The score has drifted: {change}.")
    if shifts := drift.drifted():
        columns = listing(f'"{name}" ({shift:.0%} of rows moved)' for name, shift in shifts.items())
        messages.append(f"These differ from training: {columns}.")
    return [Finding("warning", message, check="drift") for message in messages]


def _flag_findings(model: Model, typed: Typed, table: Table) -> list[Finding]:
    """Warn of the flags that `predict` would give these rows, except those for a filled gap.

    A flag such as `unseen level: ward=north` ends in the cell's value, which may be private. The
    flags are therefore counted by their kind and column alone.
    """
    is_evaluated = typed.features.index.isin(table.rows.index)
    counts = Counter[str]()
    for flag in all_flags(model, typed):
        rows = int((flag.rows & is_evaluated).sum())
        if rows and flag.problem != "imputed":
            counts[f"{flag.problem}: {flag.column}"] += rows
    if not counts:
        return []
    flagged = listing(f"{flag} ({counted(rows, 'row')})" for flag, rows in counts.most_common())
    return [Finding("warning", f"Flagged: {flagged}.", check="data_quality")]
