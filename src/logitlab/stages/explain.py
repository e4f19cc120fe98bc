"""Estimate odds ratios and risk differences, without shrinkage."""

from logitlab.config import Settings
from logitlab.explanation.explain import explain
from logitlab.stages import Build
from logitlab.stages.datasets import dataset_of


def run(settings: Settings, build: Build) -> None:
    with dataset_of(settings, build).opened(settings.compute) as dataset:
        explanation = explain(dataset, settings)
    build.write("explain", explanation)
