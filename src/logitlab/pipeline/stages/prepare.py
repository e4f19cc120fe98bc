"""Read the data file into a typed table, and group its rows for subgroups and Table 1."""

from functools import cache
from pathlib import Path

from logitlab.config import Settings
from logitlab.data.formats.reading import read_cells
from logitlab.data.grouping import group_for_table_one, group_rows
from logitlab.data.loading import read_table, reading_for
from logitlab.data.table import Table
from logitlab.data.user_code import FeatureFile
from logitlab.pipeline.cluster.sampling import sampled_table
from logitlab.pipeline.cluster.session import cluster_for
from logitlab.pipeline.stages import Build, Result
from logitlab.pipeline.workspace.project import Project


def run_prepare(settings: Settings, build: Build) -> None:
    for result in _read(build.source, settings, build.project_root):
        build.write("prepare", result)


def run_group(settings: Settings, build: Build) -> None:
    """Group the rows. Only the report reads the groups, so other groups refit nothing."""
    table = build.read("prepare", Table)
    options = reading_for(settings.data)
    read_file = cache(lambda: read_cells(build.source, options))
    build.write("group", group_rows(table, settings, read_file))
    build.write("group", group_for_table_one(table, settings, read_file))


def prepared(source: Path, settings: Settings) -> Table:
    """Return the table that this stage would make of a file."""
    return _read(source, settings)[0]


def _read(
    source: Path, settings: Settings, project_root: Path | None = None
) -> tuple[Table] | tuple[Table, Result]:
    """Return the table and, on Dask, what later stages need to read the files again."""
    missing = settings.features.missing
    compute = settings.compute
    root = project_root or Project.find().root
    code = FeatureFile(root, settings.features.file, settings.features.derived)
    if compute.name == "memory":
        return (read_table(source, settings.data, missing, code),)
    with cluster_for(compute) as cluster:
        path = source.absolute()
        return sampled_table(cluster.client, path, settings.data, missing, compute, code)
