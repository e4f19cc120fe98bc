"""Where a stage finds its rows: in the prepared table, or in the files that it was drawn from."""

from logitlab.config import Settings
from logitlab.evaluation.resampling import InMemory
from logitlab.stages import Build
from logitlab.table.table import Table


def source_of(settings: Settings, build: Build) -> InMemory:
    table = Table.load(build["prepare"])
    if not table.read_log.census:
        return InMemory(table, settings)
    from logitlab.cluster.source import OnCluster

    return OnCluster(table, settings, build.source.absolute())
