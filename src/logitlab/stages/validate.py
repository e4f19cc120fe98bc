"""Run the whole recipe on each resample, and predict the rows that it left out."""

from logitlab.config import Settings
from logitlab.evaluation.resampling import Validation, validate
from logitlab.files import read_json
from logitlab.fitting.penalty import PenaltyChoice
from logitlab.stages import Build
from logitlab.stages.sources import source_of


def run(settings: Settings, build: Build) -> None:
    choices = [PenaltyChoice(**choice) for choice in read_json(build["tune"] / "resamples.json")]
    validation = Validation(None, [], "")
    if choices:
        with source_of(settings, build).opened() as source:
            validation = validate(source, [choice.penalty for choice in choices])
    validation.save(build["validate"])
