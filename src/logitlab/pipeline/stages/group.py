"""Group the rows for subgroups and Table 1. Only the report reads the groups, and no fit does."""

from functools import cache

from logitlab.config import Settings
from logitlab.data.formats.reading import read_cells
from logitlab.data.grouping import group_for_table_one, group_rows
from logitlab.data.loading import reading_for
from logitlab.data.table import Table
from logitlab.pipeline.stages import Build


def run(settings: Settings, build: Build) -> None:
    table = build.read("prepare", Table)
    options = reading_for(settings.data)
    read_file = cache(lambda: read_cells(build.source, options))
    build.write("group", group_rows(table, settings, read_file))
    build.write("group", group_for_table_one(table, settings, read_file))
