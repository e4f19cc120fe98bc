"""Read the data file into a typed table."""

from pathlib import Path

from logitlab.config import Settings
from logitlab.stages import Build
from logitlab.table.loading import read_table
from logitlab.table.table import Table


def run(settings: Settings, build: Build) -> None:
    prepared(build.source, settings).save(build["prepare"])


def prepared(source: Path, settings: Settings) -> Table:
    data, missing, compute = settings.data, settings.features.missing, settings.compute
    if compute.name == "memory":
        return read_table(source, data, missing)
    from logitlab.cluster.sampling import sampled_table
    from logitlab.cluster.session import connected

    with connected(compute.address, compute.workers, compute.memory_limit) as client:
        return sampled_table(client, source.absolute(), data, missing, compute)
