"""Put the rows in the groups of `evaluation.by`. Only the report reads them, and no fit does."""

from logitlab.config import Settings
from logitlab.io.reading import read_cells
from logitlab.stages import Build
from logitlab.table.grouping import group_rows
from logitlab.table.loading import reading_for
from logitlab.table.table import Table


def run(settings: Settings, build: Build) -> None:
    table = build.read("prepare", Table)
    options = reading_for(settings.data)
    build.write("group", group_rows(table, settings, lambda: read_cells(build.source, options)))
