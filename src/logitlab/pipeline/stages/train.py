"""Fit the delivered model on all rows."""

from logitlab.analysis.fitting.coefficients import coefficients
from logitlab.analysis.fitting.fit import fit_model
from logitlab.analysis.fitting.penalty import PenaltyChoice
from logitlab.analysis.fitting.result import TrainingResult
from logitlab.config import Settings
from logitlab.files import round_for_hashing
from logitlab.pipeline.stages import Build
from logitlab.pipeline.stages.datasets import dataset_of
from logitlab.progress import Progress


def run(settings: Settings, build: Build) -> None:
    penalty = build.read("tune", PenaltyChoice).penalty
    with (
        dataset_of(settings, build).opened(settings.compute) as dataset,
        Progress("Training") as progress,
    ):
        fitted = fit_model(dataset, settings, penalty, tick=progress.tick)
        model = fitted.model()
        losses = fitted.curve.losses()
        inferred = coefficients(model, fitted, dataset, settings.inference)
    result = TrainingResult(
        model=model,
        coefficients=inferred.table,
        status=fitted.fit.status,
        message=fitted.fit.message,
        inference=inferred.method,
        statistics=round_for_hashing(inferred.statistics),
        curve=round_for_hashing(losses),
    )
    build.write("train", result)
