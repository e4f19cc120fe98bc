"""A stage finds its rows in the prepared table, or in the files that the table was drawn from."""

from functools import partial

from logitlab.analysis.fitting.dataset import Dataset
from logitlab.config import Settings
from logitlab.pipeline.stages import Build
from logitlab.pipeline.stages.prepared import prepared_rows


def dataset_of(settings: Settings, build: Build) -> Dataset:
    """Return the dataset of all rows. This is the one place that chooses between its two kinds."""
    in_memory = prepared_rows(settings, build)
    if in_memory.table.all_rows is None:
        return in_memory
    from logitlab.pipeline.cluster.dataset import (
        DaskDataset,  # it brings in the readers of all formats
    )

    return DaskDataset.of(in_memory, build.source.absolute(), partial(build.read, "prepare"))
