"""Fit the delivered model on all rows."""

from logitlab.config import Settings
from logitlab.evaluation.curves import Curve
from logitlab.files import round_for_hashing
from logitlab.fitting.coefficients import coefficients
from logitlab.fitting.design import Design
from logitlab.fitting.fit import fit_objective, model_from
from logitlab.fitting.penalty import PenaltyChoice
from logitlab.fitting.result import TrainingResult
from logitlab.model.firth import objective_for
from logitlab.progress import Progress
from logitlab.stages import Build
from logitlab.stages.sources import source_of


def run(settings: Settings, build: Build) -> None:
    penalty = build.read("tune", PenaltyChoice).penalty
    with source_of(settings, build).opened() as source, Progress("Training") as progress:
        design = Design.learn(source.table, settings.features)
        objective = objective_for(source.training_rows(design), penalty, design.scaling)
        curve = Curve(objective, progress)
        fit = fit_objective(design, objective, settings, curve)
        model, losses = model_from(design, fit, settings.strategy.name), curve.losses()
        found = coefficients(model, design.table, objective, fit, settings.inference)
    result = TrainingResult(
        model=model,
        coefficients=found.table,
        status=fit.status,
        message=fit.message,
        inference=found.method,
        statistics=round_for_hashing(found.statistics),
        curve=round_for_hashing(losses),
    )
    build.write("train", result)
