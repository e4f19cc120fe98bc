"""Settle the penalty, for all rows and for each resample. No optimiser setting affects it."""

from logitlab.config import Settings
from logitlab.data.table import Table
from logitlab.evaluation.resampling import splits
from logitlab.files import write_json
from logitlab.pipeline.stages import Build
from logitlab.recipe.penalty import choose_penalty


def run(settings: Settings, build: Build) -> None:
    table = Table.load(build["prepare"])
    write_json(build["tune"] / "penalty.json", choose_penalty(table, settings).model_dump())
    resamples = [table.weighted(split.train) for split in splits(table, settings)]
    choices = [choose_penalty(rows, settings).model_dump() for rows in resamples]
    write_json(build["tune"] / "resamples.json", choices)
