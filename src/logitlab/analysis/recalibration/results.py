"""A refit becomes an assessment, from which the files of any results folder are written.

Its findings say whether the rows can bear a recalibration, and whether it helped.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from logitlab.analysis.evaluation.assessment import (
    Assessment,
    TrainingRun,
    assess,
    hash_of_rows,
    log_probabilities,
)
from logitlab.analysis.evaluation.estimates import Difference
from logitlab.analysis.evaluation.metrics import score
from logitlab.analysis.evaluation.resampling import Validation, describe
from logitlab.analysis.evaluation.run_facts import Bounded, Recalibration, RunFacts
from logitlab.analysis.evaluation.run_record import Origin
from logitlab.analysis.fitting.coefficients import estimates
from logitlab.analysis.fitting.result import TrainingResult
from logitlab.analysis.recalibration.refit import Refit, refit
from logitlab.arrays import Floats, Ints
from logitlab.checks.finding import Finding, Findings
from logitlab.config import DecisionSettings, FileSettings, Settings
from logitlab.data.table import Table
from logitlab.errors import UserError, counted, quoted
from logitlab.files import fingerprint, md5, round_for_hashing
from logitlab.model.strategies import decide
from logitlab.model.training import Status
from logitlab.scoring.model import Model

READING_KEYS = [f"data.{name}" for name in FileSettings.model_fields]
NO_ERRORS = "There are no standard errors, because those of the old fit no longer hold."

CHECK = "recalibration"
FEWEST_OF_A_CLASS = 5  # one for each of the usual folds
FEWEST_EVENTS = 10  # With fewer, the slope is noise, and its interval's approximation fails.
ADVISED_EVENTS = 100  # for estimating calibration (Vergouwe and others, 2005)


@dataclass(frozen=True)
class Source:
    """A model that comes without its run, such as a lone model.json, has no known past."""

    model: Model
    md5: str  # of its model.json
    origins: list[Origin]  # the training file, which is {} if unknown, and each recalibration's
    decision: DecisionSettings  # the rule by which it got its threshold
    name: str = ""  # as the user gave it

    @property
    def description(self) -> str:
        return f"{self.name} (MD5 {self.md5[:8]})"


def assess_recalibration(
    source: Source, table: Table, z: Floats, findings: list[Finding], settings: Settings
) -> Assessment:
    """Recalibrate the source on the table of the file `data.path`, and score the new model.

    `z` holds the source's logits of the table's rows.
    """
    refitted = refit(source.model, table, z, settings.validation.folds, settings.seed)
    model = refitted.model
    message = "The intercept and slope of a trained model were refitted."
    if model.status != Status.CONVERGED:
        message += f' That model\'s fit ended as "{model.status}".'
    result = TrainingResult(
        model=model,
        coefficients=estimates(model),
        status=Status(model.status),
        message=message,
        inference=NO_ERRORS,
        statistics={},
        curve=round_for_hashing(refitted.curve),
    )
    validation = Validation(refitted.held_out, curve=[], failure="")
    data_md5 = md5(Path(settings.data.path))
    outcomes = hash_of_rows(table.rows[["y", "weight"]])
    facts = RunFacts(
        status=model.status,
        message=message,
        source=table.source,
        rows=table.read_log.rows_used,
        target=model.data.target,
        classes=model.data.classes,
        inference=NO_ERRORS,
        data_md5=data_md5,
        dataset=fingerprint([data_md5, model.data.target, outcomes]),
        settings=_settings_used(settings, table),
        validation=f"{describe(validation, 'cv', table)} of the recalibration",
        earlier_files=source.origins,
        recalibration=_recalibration(source, refitted),
    )
    all_findings = Findings([*_findings_on(refitted, table), *findings])
    training = TrainingRun(result, validation, settings.decision)
    log_p = log_probabilities(model, table.features)
    assessment = assess(model, table, all_findings, facts, training, log_p=log_p)

    # The new model has its threshold only now.
    assert facts.recalibration
    before = decide(refitted.old.p, source.model.threshold)
    after = decide(np.exp(log_p), assessment.model.threshold)
    changes = _changed_decisions(before, after, table)
    recalibration = facts.recalibration.model_copy(update=changes)
    facts = assessment.facts.model_copy(update={"recalibration": recalibration})
    return replace(assessment, facts=facts, judged_model=source.description)


def _changed_decisions(before: Ints, after: Ints, table: Table) -> dict[str, int]:
    counts = {
        "decisions": table.observations.sum(),
        "decisions_changed": table.observations[after != before].sum(),
    }
    if len(table.schema.classes) == 2:
        counts["newly_flagged"] = table.observations[after > before].sum()
    return {name: round(count) for name, count in counts.items()}


def _settings_used(settings: Settings, table: Table) -> dict[str, Any]:
    """Record only the settings that had an effect. The others are frozen in the model."""
    decision_keys = [f"decision.{name}" for name in DecisionSettings.model_fields]
    keys = ["data.path", "data.target", *READING_KEYS, *decision_keys, "validation.folds", "seed"]
    values = settings.flat()
    used = {key: values[key] for key in keys}
    return used | {"data.group": table.schema.group, "validation": "cv"}


def _recalibration(source: Source, refitted: Refit) -> Recalibration:
    old_model = source.model
    old_scores = score(refitted.old, old_model.data.classes, old_model.threshold)
    values = round_for_hashing(old_scores.overall_values(""))
    return Recalibration(
        old_model_md5=source.md5,
        slope=_bounded(refitted.slope),
        intercepts={label: _bounded(value) for label, value in refitted.intercepts.items()},
        old_threshold=old_model.threshold,
        old_scores={name: value for name, value in values.items() if value is not None},
        log_loss_change=_bounded(refitted.log_loss_change),
    )


def _bounded(estimate: Difference) -> Bounded:
    if math.isnan(estimate.se):
        return Bounded(value=estimate.value)
    numbers = {
        "se": estimate.se,
        "degrees_of_freedom": estimate.degrees_of_freedom,
        "low": estimate.low,
        "high": estimate.high,
    }
    return Bounded(value=estimate.value, **round_for_hashing(numbers))


def require_enough_rows(table: Table) -> None:
    """Refuse rows from which some class's intercept, or the slope, cannot be learnt."""
    classes = table.schema.classes
    counts = table.class_counts.round()
    fewest = FEWEST_EVENTS if len(classes) == 2 else FEWEST_OF_A_CLASS
    if absent := [label for label, count in zip(classes, counts, strict=True) if count == 0]:
        problem = f'no row has {quoted(absent)} in "{table.schema.target}"'
    elif counts.min() < fewest:
        problem = _rarest_class(table)
    else:
        return
    raise UserError(
        f"{table.source}: {problem}. A recalibration needs at least {fewest} observations of each "
        f"class, and {ADVISED_EVENTS} are advised. Give a file with more rows."
    )


def _findings_on(refit: Refit, table: Table) -> list[Finding]:
    """Warn of whatever makes the new model doubtful."""
    findings = []
    if table.class_counts.round().min() < ADVISED_EVENTS:
        message = f"The estimates are rough, because {_rarest_class(table)}."
        remedy = f"Recalibrate again when there are {ADVISED_EVENTS} of each class."
        findings.append(warning(message, remedy))
    if refit.holds_slope:
        message = (
            "The old model's scores do not overlap between the classes, so no slope fits best. "
            "The slope was held at 1 and only the intercept was refitted, with no interval."
        )
        findings.append(warning(message, "Recalibrate on more rows to estimate the slope."))
    elif refit.slope.low <= 0:
        message = "The slope's interval includes 0, so the model may be of no use on these rows."
        findings.append(warning(message, "Gather more rows, or train a new model."))
    if refit.log_loss_change.value >= 0:
        message = "Out of sample, the new model's log-loss is no lower than the old model's."
        findings.append(warning(message, "Keep the old model."))
    return findings


def warning(message: str, remedy: str = "") -> Finding:
    return Finding("warning", message, remedy, check=CHECK)


def _rarest_class(table: Table) -> str:
    rarest = table.class_counts.argmin()
    observations = counted(round(table.class_counts[rarest]), "observation")
    return f'the class "{table.schema.classes[rarest]}" has only {observations}'
