"""Settle the penalty, for all rows and for each resample. No optimiser setting affects it."""

from logitlab.checks import separation
from logitlab.checks.stopped import Stopped
from logitlab.config import Settings
from logitlab.files import read_json, write_json
from logitlab.fitting.design import Design
from logitlab.fitting.penalty import choose_penalty, for_resample, separation_of
from logitlab.progress import Progress
from logitlab.stages import Build
from logitlab.stages.sources import source_of


def run(settings: Settings, build: Build) -> None:
    source, strategy = source_of(settings, build), settings.strategy.name
    asked = settings.penalty
    table, design = source.table, Design.learn(source.table, settings.features)
    with Progress("Choosing the penalty", unit="fits") as progress:
        choice = choose_penalty(design, settings, progress.tick)
        design.objective(strategy, choice.penalty)  # refuses a penalty that these data rule out
        # `auto` has looked already. A sample may be separated where all rows are not.
        untested = choice.penalty.is_none and (asked.name != "auto" or asked.strength == 0)
        untested &= table.fraction == 1
        if untested and separation_of(design, strategy):
            findings = read_json(build["check"] / "checks.json")["findings"]
            raise Stopped(table.source, separation.as_error(findings, design, strategy))
        resamples = (table.weighted(split.train) for split in source.splits())
        choices = [for_resample(choice, rows, settings, progress.tick) for rows in resamples]
    write_json(build["tune"] / "penalty.json", choice.model_dump())
    write_json(build["tune"] / "resamples.json", [choice.model_dump() for choice in choices])
