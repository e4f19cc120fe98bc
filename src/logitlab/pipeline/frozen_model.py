"""Put a frozen model before new labelled rows, as `evaluate` and `recalibrate` do.

The model is found with what is recorded of its past, so that rows that it has seen are left out.
"""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from logitlab.analysis.evaluation.assessment import Assessment, assess, log_probabilities
from logitlab.analysis.evaluation.drift import Drift
from logitlab.analysis.evaluation.run_facts import RunFacts
from logitlab.analysis.evaluation.run_record import RunRecord
from logitlab.analysis.evaluation.thresholds import EVEN_ODDS
from logitlab.analysis.recalibration.refit import logits_of
from logitlab.analysis.recalibration.results import (
    Source,
    require_enough_rows,
    warning,
)
from logitlab.arrays import Floats
from logitlab.checks.finding import Finding, Findings, notices
from logitlab.config import DecisionSettings, FileSettings, Settings
from logitlab.data.formats.raw_table import RawTable, ReadOptions
from logitlab.data.grouping import Grouping, group_rows
from logitlab.data.loading import labelled_table
from logitlab.data.parse import Typed
from logitlab.data.table import Table
from logitlab.errors import UserError, counted, listing
from logitlab.features.flags import BLANK, IMPUTED
from logitlab.files import md5, read_json
from logitlab.model.inference.sandwich import FEWEST_CLUSTERS
from logitlab.pipeline.promotion.seen_rows import read_for, without_seen_rows
from logitlab.pipeline.workspace.models import model_file
from logitlab.pipeline.workspace.project import Project
from logitlab.scoring.model import Model, TrainingRecord
from logitlab.scoring.prediction import all_flags

RECORD_FILES = ["run.json", "metrics.json"]
THRESHOLD_ROUNDING = 1e-7  # metrics.json has eight digits
NO_DECISION = DecisionSettings(threshold=EVEN_ODDS, costs=None, recall=None, precision=None)


def find_source(project: Project, name: str | None, searches_store: bool) -> Source:
    """Load the model that `--model` names. Its run is beside it, or else may be in MLflow."""
    source = _find(project, name, searches_store)
    return replace(source, name=name or project.results.name)


def _find(project: Project, name: str | None, searches_store: bool) -> Source:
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


def assess_on_file(
    project: Project,
    source: Source,
    file: Path,
    options: ReadOptions,
    settings: Settings | None,
    decision: DecisionSettings | None,
    keeps_groups: bool = False,
) -> tuple[Assessment, Drift]:
    """Score the model on the rows that are new to it.

    `settings` say how to group them, unless the groups of the model's training are kept.
    """
    model = source.model
    cells, typed, read_log, of_seen_rows = without_seen_rows(
        project, model, source.origins, file, read_for(model, file, options)
    )
    table = labelled_table(cells, model.data, read_log, parsed=typed.numbers(model.data))
    grouping = None
    of_groups: list[Finding] = []
    if settings and keeps_groups:
        grouping, of_groups = _groups_of_training(model, table, settings, cells)
    elif settings:
        grouping = group_rows(table, settings, lambda: cells)
    log_p = log_probabilities(model, table.features)
    drift = _drift_of(model, table, log_p)
    findings = Findings([*of_seen_rows, *_findings(drift, typed, table), *of_groups])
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
        model, table, findings, facts, decision=decision, grouping=grouping, log_p=log_p
    )
    return replace(assessment, judged_model=source.description), drift


def _groups_of_training(
    model: Model, table: Table, settings: Settings, cells: RawTable
) -> tuple[Grouping, list[Finding]]:
    """Group the rows as in training. A new file need not have a column that is no predictor."""
    levels = {}
    findings = []
    for name in model.training.by if model.training else []:
        evaluation = settings.evaluation.model_copy(update={"by": [name]})
        by_name = settings.model_copy(update={"evaluation": evaluation})
        try:
            levels.update(group_rows(table, by_name, lambda: cells).levels.items())
        except UserError as error:
            message = f'The model was scored by "{name}" in training, but cannot be here.'
            findings.append(Finding("warning", message, str(error), check="subgroups"))
    return Grouping(pd.DataFrame(levels)), findings


def rows_for_recalibration(
    project: Project, source: Source, file: Path, settings: Settings
) -> tuple[Table, Floats, list[Finding]]:
    """Return the file's labelled rows that are new to the model, its logits, and the findings."""
    model = source.model
    options = ReadOptions(**settings.data.model_dump(include=set(FileSettings.model_fields)))
    cells = read_for(model, file, options)
    # The rows of an earlier recalibration stay, because its line is wholly replaced.
    training, *recalibrations = source.origins
    cells, typed, read_log, findings = without_seen_rows(project, model, [training], file, cells)
    if any(origin.get("data.md5") == md5(file) for origin in recalibrations):
        findings.append(warning("The old model was recalibrated on this file, which flatters it."))
    parsed = typed.numbers(model.data)

    table = labelled_table(cells, model.data, read_log.model_copy(deep=True), parsed=parsed)
    require_enough_rows(table)
    groups = table.unit_numbers.max() + 1
    if model.data.group and groups < FEWEST_CLUSTERS:
        # A model is often recalibrated for one site, and then its rows are all that can vary.
        ungrouped = model.data.model_copy(update={"group": None})
        table = labelled_table(cells, ungrouped, read_log, parsed=parsed)
        message = (
            f'The file has only {counted(groups, "group")} of "{model.data.group}", so its rows '
            "were taken as independent. The scores and intervals do not hold for other groups."
        )
        findings.append(warning(message))
    z = logits_of(model, table)
    drift = _drift_of(model, table, model.classifier.log_probabilities(z))
    return table, z, [*findings, *_findings(drift, typed, table)]


def _load(path: Path, run_folder: Path | None) -> Source:
    model = Model.load(path)
    decision = NO_DECISION
    if len(model.data.classes) == 2:
        decision = NO_DECISION.model_copy(update={"threshold": model.threshold})
    if run_folder is None:
        return Source(model, md5(path), [{}], decision)

    record = RunRecord.load(run_folder)
    metrics = read_json(run_folder / "metrics.json")
    if model.training is None and not record.earlier_files:
        by = record.settings.get("evaluation.by") or []
        in_sample = "log_loss" not in metrics
        prefix = "train_" if in_sample else ""
        scores = {key.removeprefix(prefix): metrics[key] for key in metrics}
        model = model.model_copy(update={"training": TrainingRecord.of(scores, in_sample, by)})
    chosen_threshold = metrics.get("threshold", math.nan)
    # A threshold that the user has edited since is no longer the rule's, and stays as it is.
    if math.isclose(model.threshold, chosen_threshold, rel_tol=THRESHOLD_ROUNDING):
        goals = ("costs", "recall", "precision")
        rule = {goal: record.settings.get(f"decision.{goal}") for goal in goals}
        decision = decision.model_copy(update=rule)
    return Source(model, md5(path), [*record.earlier_files, record.origin], decision)


def _has_record(folder: Path) -> bool:
    return all((folder / name).is_file() for name in RECORD_FILES)


def _findings(drift: Drift, typed: Typed, table: Table) -> list[Finding]:
    """Say how new rows differ from the training rows, and what was decided in reading them."""
    return [
        *_drift_findings(drift),
        *_flag_findings(drift.model, typed, table),
        *notices(table, "data_quality"),
    ]


def _drift_of(model: Model, table: Table, log_p: Floats) -> Drift:
    """Count each row of the file once, though under `data.trials` the table may hold it twice."""
    drift = Drift(model)
    is_first = ~table.features.index.duplicated()
    drift.add(table.file_features, np.exp(log_p[:, is_first]))
    return drift


def _drift_findings(drift: Drift) -> list[Finding]:
    """Warn if the score, and then if any column, is not spread as it was in training."""
    messages = []
    if change := drift.change_of_score():
        messages.append(f"The score has drifted: {change}.")
    if shifts := drift.drifted():
        columns = listing(f'"{name}" ({shift:.0%} of rows moved)' for name, shift in shifts.items())
        messages.append(f"These differ from training: {columns}.")
    remedy = "Check that the file was made as the training file was."
    return [Finding("warning", message, remedy, check="drift") for message in messages]


def _flag_findings(model: Model, typed: Typed, table: Table) -> list[Finding]:
    """Warn of the flags that `predict` would give these rows, except those for a gap.

    A flag such as `unseen level: ward=north` ends in the cell's value, which may be private. The
    flags are therefore counted by their kind and column alone.
    """
    is_evaluated = typed.features.index.isin(table.rows.index)
    counts = Counter[str]()
    for flag in all_flags(model, typed):
        rows = int((flag.rows & is_evaluated).sum())
        if rows and flag.problem not in (IMPUTED, BLANK):
            counts[f"{flag.problem}: {flag.column}"] += rows
    if not counts:
        return []
    flagged = listing(f"{flag} ({counted(rows, 'row')})" for flag, rows in counts.most_common())
    remedy = "`logitlab predict` shows which rows these are."
    return [Finding("warning", f"Flagged: {flagged}.", remedy, check="data_quality")]
