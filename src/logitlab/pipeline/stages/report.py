"""This stage assesses the trained model, and writes the results folder."""

from dataclasses import replace

import numpy as np

from logitlab.analysis.evaluation.assessment import TrainingRun, assess, hash_of_rows
from logitlab.analysis.evaluation.periods import scores_by_period
from logitlab.analysis.evaluation.reference import ReferenceComparison
from logitlab.analysis.evaluation.resampling import Validation, describe
from logitlab.analysis.evaluation.run_facts import RunFacts
from logitlab.analysis.evaluation.thresholds import EVEN_ODDS
from logitlab.analysis.explanation.result import Explanation
from logitlab.analysis.explanation.table_one import table_one
from logitlab.analysis.fitting.penalty import PenaltyChoice
from logitlab.analysis.fitting.result import TrainingResult
from logitlab.analysis.fitting.selection import describe_selection
from logitlab.checks.finding import Finding, Findings
from logitlab.config import Settings
from logitlab.data.grouping import Grouping, TableOneGrouping
from logitlab.data.table import Table
from logitlab.features.recipe import learn_recipe
from logitlab.files import fingerprint, md5
from logitlab.model.training import Status
from logitlab.pipeline.stages import Build
from logitlab.pipeline.workspace.project import Project
from logitlab.report.command import command_to_reproduce
from logitlab.report.folder import write_report, write_results, write_run_record
from logitlab.scoring.model import Model

# These checks examine the linear model. What they find does no harm to one with shrunken effects.
CHECKS_OF_A_LINEAR_FIT = ("separation", "influence", "sample_size", "relevance")


def run_report(settings: Settings, build: Build) -> None:
    """A fit that failed leaves its curves and its reason, and no model."""
    folder = build["report"]
    table = build.read("prepare", Table)
    in_force = _advice_in_force(settings, build.read("tune", PenaltyChoice))
    findings = Findings([finding.given(in_force) for finding in build.read("check", Findings)])
    if settings.features.form != "linear":
        findings = Findings([_as_of_a_linear_model(finding) for finding in findings])
    training = TrainingRun(
        result=build.read("train", TrainingResult),
        validation=build.read("validate", Validation),
        decision=settings.decision,
    )
    facts = _facts(settings, build, table, training)
    if facts.status in (Status.DIVERGED, Status.SEPARATED):
        write_run_record(facts, findings, training, folder)
        return

    method = describe(training.validation, settings.validation.name, table)
    facts = facts.model_copy(update={"validation": method})
    if table.has_time and (held_out := training.validation.predictions):
        facts = facts.model_copy(update={"periods": list(scores_by_period(held_out, table))})
    explanation = build.read("explain", Explanation)
    grouping = build.read("group", Grouping)
    model = training.result.model
    # Table 1 is split here, so that asking for other groups refits nothing.
    for _, groups in build.read("group", TableOneGrouping).levels.items():
        of_all = learn_recipe(table, settings.features) if facts.selection else model.recipe
        explanation = replace(explanation, table_one=table_one(table, of_all, groups))
    assessment = assess(model, table, findings, facts, training, explanation, grouping=grouping)
    write_results(assessment, folder)
    if build.with_page:
        if facts.selection and not explanation.effects.empty:
            of_candidates = _model_of_candidates(table, settings, model)
            assessment = replace(assessment, model_of_candidates=of_candidates)
        project = Project.find()
        command = command_to_reproduce(settings, project.root, project.is_clone)
        write_report(assessment, command, folder)


def _model_of_candidates(table: Table, settings: Settings, selected: Model) -> Model:
    """Describe all columns, so that the page can label their odds ratios. It scores no row."""
    recipe = learn_recipe(table, settings.features)
    return Model.from_fit(
        table,
        recipe,
        strategy=selected.strategy,
        coefficients=np.zeros((len(selected.coefficients), 1 + len(recipe.terms))),
        status=selected.status,
        class_counts=table.totals,
    )


def _advice_in_force(settings: Settings, penalty: PenaltyChoice) -> dict[str, str]:
    """List the remedies that this run already follows. The checks ran before it was settled."""
    in_force = {}
    if not penalty.penalty.is_none:
        penalised = "The fit has a penalty already."
        in_force[f"penalty={penalty.name}"] = penalised
        if penalty.strength:
            in_force["penalty=ridge"] = penalised
    if settings.features.form != "linear":
        shrunk = "This model shrinks each effect already."
        in_force |= {f"penalty={name}": shrunk for name in ("ridge", "lasso", "firth")}
        in_force["features.splines="] = "This model gives each number a shape already."
        in_force["features.missing_indicators="] = "This model gives gaps an effect already."
        in_force["odds ratios"] = ""
    if settings.features.select:
        in_force["features.select="] = ""
    decision = settings.decision
    if decision.threshold != EVEN_ODDS or decision.costs or decision.recall or decision.precision:
        in_force["decision.threshold="] = ""
    return in_force


def _as_of_a_linear_model(finding: Finding) -> Finding:
    """Say so where a check has examined the linear model, which this run does not deliver."""
    is_of_a_fit = finding.check in CHECKS_OF_A_LINEAR_FIT and "notice" not in finding.values
    if not is_of_a_fit or finding.values.get("applies") is False:
        return finding
    message = f"{finding.message} This is said of a linear model of the same columns."
    return replace(finding, severity="ok", message=message)


def _facts(settings: Settings, build: Build, table: Table, training: TrainingRun) -> RunFacts:
    """Gather the facts that are known before anything is scored."""
    status, message = _how_it_ended(training)
    data_md5 = md5(build.source)
    outcomes = hash_of_rows(table.rows[["y", "weight"]])
    return RunFacts(
        status=status,
        message=message,
        source=table.source,
        rows=table.read_log.rows_used,
        sample=_sample_note(table),
        target=table.schema.target,
        classes=table.schema.classes,
        selection=None if training.selection.empty else describe_selection(training.selection),
        penalty=build.read("tune", PenaltyChoice),
        inference=training.result.inference,
        reference=build.read("reference", ReferenceComparison),
        data_md5=data_md5,
        dataset=fingerprint([data_md5, table.schema.target, outcomes]),
        settings=settings.flat(),
    )


def _how_it_ended(training: TrainingRun) -> tuple[Status, str]:
    """A run has also diverged if only one of its resamples has."""
    if training.validation.failure and training.result.status != Status.DIVERGED:
        return Status.DIVERGED, training.validation.failure
    return training.result.status, training.result.message


def _sample_note(table: Table) -> str:
    if not table.is_sample:
        return ""
    return (
        "Types, imputation, scaling, checks, the penalty and in-sample scores come from a seeded "
        f"sample of {len(table):,} rows, drawn from every file. Counts, the fit and the holdout "
        "use all rows."
    )
