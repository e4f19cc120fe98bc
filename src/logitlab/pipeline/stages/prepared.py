"""The stages of one process share the prepared table and its design."""

from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.config import Settings
from logitlab.data.table import Table
from logitlab.pipeline.stages import Build


def prepared_rows(settings: Settings, build: Build) -> MemoryDataset:
    """Return the prepared table as a dataset, so that its design is learnt only once."""
    key = (build.key("prepare"), settings.features)
    table = build.read("prepare", Table)
    return build.latest.get(MemoryDataset, key, lambda: MemoryDataset(table, settings.features))
