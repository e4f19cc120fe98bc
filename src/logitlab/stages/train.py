"""Fit the delivered model on all rows."""

from logitlab.config import Settings
from logitlab.files import round_for_hashing
from logitlab.fitting.coefficients import coefficients
from logitlab.fitting.fit import fit_model
from logitlab.fitting.penalty import PenaltyChoice
from logitlab.fitting.result import TrainingResult
from logitlab.progress import Progress
from logitlab.stages import Build
from logitlab.stages.datasets import dataset_of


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
