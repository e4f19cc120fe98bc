"""Run the whole recipe on each resample, and predict the rows that it left out."""

from logitlab.config import Settings
from logitlab.evaluation.resampling import Validation, validate
from logitlab.files import read_json
from logitlab.pipeline.stages import Build
from logitlab.pipeline.stages.sources import source_of
from logitlab.recipe.penalty import Choice


def run(settings: Settings, build: Build) -> None:
    choices = [Choice(**choice) for choice in read_json(build["tune"] / "resamples.json")]
    validation = Validation(None, [], "")
    if choices:
        with source_of(settings, build).opened() as source:
            validation = validate(source, [choice.penalty for choice in choices])
    validation.save(build["validate"])
