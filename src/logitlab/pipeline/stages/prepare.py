"""Read the data file into a typed table."""

from logitlab.config import Settings
from logitlab.data.table import read_table
from logitlab.pipeline.stages import Build


def run(settings: Settings, build: Build) -> None:
    read_table(build.source, settings.data, settings.features).save(build["prepare"])
