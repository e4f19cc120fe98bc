"""Estimate odds ratios and risk differences, without shrinkage."""

from logitlab.analysis.explanation.explain import explain
from logitlab.config import Settings
from logitlab.pipeline.stages import Build
from logitlab.pipeline.stages.datasets import dataset_of


def run(settings: Settings, build: Build) -> None:
    with dataset_of(settings, build).opened(settings.compute) as dataset:
        explanation = explain(dataset, settings)
    build.write("explain", explanation)
