"""Run the whole recipe on each resample, and predict the rows that it left out."""

from logitlab.analysis.evaluation.resampling import Validation, fit_resamples
from logitlab.analysis.fitting.penalty import ResamplePenalties
from logitlab.config import Settings
from logitlab.pipeline.stages import Build
from logitlab.pipeline.stages.datasets import dataset_of


def run(settings: Settings, build: Build) -> None:
    penalties = [choice.penalty for choice in build.read("tune", ResamplePenalties).choices]
    if penalties:
        with dataset_of(settings, build).opened(settings.compute) as dataset:
            validation = fit_resamples(dataset, settings, penalties)
    else:
        validation = Validation(predictions=None, curve=[], failure="")
    build.write("validate", validation)
