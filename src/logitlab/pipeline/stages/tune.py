"""Settle the penalty, for all rows and for each resample. No optimiser setting affects it."""

from logitlab.analysis.fitting.dataset import Dataset
from logitlab.analysis.fitting.penalty import (
    PenaltyChoice,
    ResamplePenalties,
    choose_penalty,
    for_resample,
    is_separated,
)
from logitlab.checks.finding import Findings, Stopped
from logitlab.checks.separation import with_separation_as_error
from logitlab.config import Settings
from logitlab.pipeline.stages import Build
from logitlab.pipeline.stages.datasets import dataset_of
from logitlab.progress import Progress


def run(settings: Settings, build: Build) -> None:
    dataset = dataset_of(settings, build)
    with Progress("Choosing the penalty", unit="fits") as progress:
        choice = choose_penalty(dataset, settings, progress.tick)
        _require_an_estimate(choice, dataset, settings, build)
        resample_choices = [
            for_resample(choice, dataset, split, settings, progress.tick)
            for split in dataset.splits(settings.validation, settings.seed)
        ]
    build.write("tune", choice)
    build.write("tune", ResamplePenalties(choices=resample_choices))


def _require_an_estimate(
    choice: PenaltyChoice, dataset: Dataset, settings: Settings, build: Build
) -> None:
    """Stop the run if these data have no estimate under the chosen penalty."""
    design = dataset.design
    strategy = settings.strategy.name
    design.objective(strategy, choice.penalty)  # This refuses a penalty that the data rule out.
    if not choice.penalty.is_none:
        return
    if settings.penalty.name == "auto" and settings.penalty.strength is None:
        return  # The automatic choice has tested for separation already.
    if dataset.table.is_sample:
        return  # A sample may be separated where all rows are not.
    if is_separated(design, strategy):
        findings = with_separation_as_error(build.read("check", Findings), design, strategy)
        raise Stopped(dataset.table.source, findings)
