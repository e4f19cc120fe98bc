"""Run the whole recipe on each resample, and predict the rows that it left out."""

from logitlab.config import Settings
from logitlab.data.table import Table
from logitlab.evaluation.resampling import validate
from logitlab.files import read_json
from logitlab.pipeline.stages import Build
from logitlab.recipe.penalty import Choice


def run(settings: Settings, build: Build) -> None:
    choices = [Choice(**choice) for choice in read_json(build["tune"] / "resamples.json")]
    penalties = [choice.penalty for choice in choices]
    validate(Table.load(build["prepare"]), settings, penalties).save(build["validate"])
