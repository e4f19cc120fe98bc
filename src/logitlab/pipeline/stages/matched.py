"""With `data.matched`, these steps take the place of those that follow the checks."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from logitlab.analysis.evaluation.assessment import hash_of_rows
from logitlab.analysis.evaluation.run_facts import RunFacts
from logitlab.analysis.explanation.result import Explanation
from logitlab.analysis.explanation.table_one import table_one
from logitlab.analysis.fitting.coefficients import INFERENCE_DIGITS, SEE_ODDS_RATIOS, estimates
from logitlab.analysis.fitting.fit import PORTABLE_DECIMALS, PORTABLE_DIGITS
from logitlab.analysis.fitting.penalty import PenaltyChoice
from logitlab.analysis.fitting.result import TrainingResult
from logitlab.analysis.matched import fitting, inference
from logitlab.analysis.matched.fitting import MatchedDesign, SetValidation
from logitlab.arrays import significant
from logitlab.checks.finding import Findings
from logitlab.config import Settings
from logitlab.data.formats.writing import write_csv
from logitlab.data.grouping import TableOneGrouping
from logitlab.data.table import Table
from logitlab.errors import UserError
from logitlab.files import fingerprint, md5, read_json, round_for_hashing, write_json, write_text
from logitlab.model.inference import NotValid
from logitlab.model.training import Status
from logitlab.pipeline.stages import Build
from logitlab.pipeline.stages.check import prepared_rows
from logitlab.pipeline.workspace.project import Project
from logitlab.report.command import command_to_reproduce
from logitlab.report.matched import matched_page, write_matched_results
from logitlab.scoring.model import Model

LARGEST_OBJECTIVE_GAP = 1e-6  # by which a converged fit may lie above scikit-learn's


@dataclass(frozen=True)
class ReferenceNote:
    """This says what could be compared with scikit-learn, and how that came out."""

    text: str

    def save(self, folder: Path) -> None:
        write_json(folder / "reference.json", {"text": self.text})

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**read_json(folder / "reference.json"))


def _design(settings: Settings, build: Build) -> MatchedDesign:
    key = build.key("prepare"), settings.features
    dataset = prepared_rows(settings, build)
    return build.latest.get(MatchedDesign, key, lambda: MatchedDesign.of(dataset.design))


def run_explain(settings: Settings, build: Build) -> None:
    build.write("explain", inference.explain(_design(settings, build), settings))


def run_tune(settings: Settings, build: Build) -> None:
    build.write("tune", fitting.choose_penalty(_design(settings, build), settings))


def run_validate(settings: Settings, build: Build) -> None:
    choice = build.read("tune", PenaltyChoice)
    build.write("validate", fitting.validate(prepared_rows(settings, build), settings, choice))


def run_train(settings: Settings, build: Build) -> None:
    matched = _design(settings, build)
    design, scale = matched.design, matched.design.scaling.scale
    choice = build.read("tune", PenaltyChoice)
    fit, _ = matched.trained(choice, settings)
    slopes = significant(fit.theta.round(PORTABLE_DECIMALS) / scale, PORTABLE_DIGITS) + 0.0
    model = Model.from_fit(
        design.table,
        design.recipe,
        strategy="softmax",
        coefficients=np.append(0.0, slopes)[None],
        status=fit.status.value,
        class_counts=design.table.totals,
    )
    table = estimates(model).iloc[1:].reset_index(drop=True)
    scores = fitting.scores_by_set(matched.objective, fit.theta)
    statistics = {f"train_{name}": mean for name, mean in scores.mean().items()}
    if choice.penalty.shrinks:
        method = f"{NotValid(f'{choice.name} shrinks the estimates')} {SEE_ODDS_RATIOS}"
    elif fit.status != Status.CONVERGED:
        method = f"{NotValid('the fit did not converge')} {SEE_ODDS_RATIOS}"
    else:
        profile = inference.wants_profiles(matched, settings)
        method = inference.describe_errors(profile)
        found = inference.intervals(matched.objective, scale, profile)
        found = found.rename(columns={"low": "ci_low", "high": "ci_high"})
        for name, values in found.assign(z=slopes / found["se"]).drop(columns="estimate").items():
            table[name] = significant(values.to_numpy(), INFERENCE_DIGITS)
        statistics["log_likelihood"] = -scores["log_loss"].sum()
    curve = round_for_hashing(fit.history.tolist())
    statistics = round_for_hashing(statistics)
    result = TrainingResult(model, table, fit.status, fit.message, method, statistics, curve)
    build.write("train", result)


def run_reference(settings: Settings, build: Build) -> None:
    """A pair's conditional likelihood is the ordinary one of its difference, with no intercept."""
    matched = _design(settings, build)
    result = build.read("train", TrainingResult)
    objective = matched.objective.with_penalty(build.read("tune", PenaltyChoice).penalty)
    are_pairs = all(alike.X.shape[1] == 2 for alike in objective.sets)
    if not are_pairs or objective.l1 is not None or result.status != Status.CONVERGED:
        text = (
            "not compared: scikit-learn has no conditional likelihood, and can stand in only for "
            "a converged fit of pairs without a lasso"
        )
        build.write("reference", ReferenceNote(text))
        return
    from sklearn.linear_model import LogisticRegression  # it is slow to import

    differences = np.concatenate([(alike.X[:, 0] - alike.X[:, 1]).T for alike in objective.sets])
    # Each pair is given in both orders, since scikit-learn needs two classes.
    X, y = np.concatenate([differences, -differences]), np.repeat([1, 0], len(differences))
    C = 1 / (len(y) * objective.penalty.l2) if objective.shrinks else np.inf
    theirs = LogisticRegression(C=C, fit_intercept=False, tol=1e-10, max_iter=10_000).fit(X, y)
    ours = np.array(result.model.coefficients[0][1:]) * matched.design.scaling.scale
    gap = objective.at(ours).value - objective.at(theirs.coef_[0]).value
    if gap > max(LARGEST_OBJECTIVE_GAP, settings.optimizer.tolerance):
        raise UserError(
            f"The fit claims to have converged, but its objective is {gap:.2g} above "
            "scikit-learn's. Try optimizer=newton."
        )
    text = "agrees: scikit-learn's fit to the pairs' differences is no better; errors not compared"
    build.write("reference", ReferenceNote(text))


def run_report(settings: Settings, build: Build) -> None:
    """A fit that failed leaves its curve and its reason, and no model."""
    folder = build["report"]
    table = build.read("prepare", Table)
    result = build.read("train", TrainingResult)
    validation = build.read("validate", SetValidation)
    findings = build.read("check", Findings)
    data_md5 = md5(build.source)
    outcomes = hash_of_rows(table.rows[["y", "weight", "unit"]])
    facts = RunFacts(
        status=Status.DIVERGED if validation.failure else result.status,
        message=validation.failure or result.message,
        source=table.source,
        rows=table.read_log.rows_used,
        target=table.schema.target,
        classes=table.schema.classes,
        penalty=build.read("tune", PenaltyChoice),
        inference=result.inference,
        reference_note=build.read("reference", ReferenceNote).text,
        data_md5=data_md5,
        dataset=fingerprint([data_md5, table.schema.target, outcomes]),
        settings=settings.flat(),
        folds=validation.folds,
        block_losses=validation.block_losses,
        validation=validation.method,
    )
    facts.save(folder)
    findings.save(folder)
    losses = {"train_log_loss": result.curve, "val_log_loss": validation.curve}
    curves = pd.DataFrame({name: pd.Series(curve, dtype=float) for name, curve in losses.items()})
    write_csv(curves.reset_index(names="step"), folder / "curves.csv")
    if facts.status == Status.DIVERGED:
        return

    explanation = build.read("explain", Explanation)
    for _, groups in build.read("group", TableOneGrouping).levels.items():
        explanation = replace(explanation, table_one=table_one(table, result.model.recipe, groups))
    metrics = dict(result.statistics)
    metrics["baseline_log_loss"] = metrics.pop("train_baseline_log_loss")
    metrics |= validation.scores
    write_matched_results(result, explanation, metrics, folder)
    if build.with_page:
        project = Project.find()
        command = command_to_reproduce(settings, project.root, project.is_clone)
        page = matched_page(facts, table, findings, result, explanation, metrics, command)
        write_text(folder / "report.html", page)
