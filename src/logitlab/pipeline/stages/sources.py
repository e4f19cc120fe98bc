"""Where a stage finds its rows: in the prepared table, or in the files that it was drawn from."""

from logitlab.config import Settings
from logitlab.data.table import Table
from logitlab.evaluation.resampling import InMemory
from logitlab.pipeline.stages import Build


def source_of(settings: Settings, build: Build) -> InMemory:
    table = Table.load(build["prepare"])
    if not table.ledger.census:
        return InMemory(table, settings)
    from logitlab.cluster.source import OnCluster

    return OnCluster(table, settings, build.source.absolute())
