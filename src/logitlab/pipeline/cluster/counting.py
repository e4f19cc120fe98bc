"""Workers count all rows, so that the counts that the user sees are never those of a sample."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from logitlab.data.read_log import ReadLog
from logitlab.data.table import Table, Totals
from logitlab.errors import counted
from logitlab.pipeline.cluster.census import Census
from logitlab.pipeline.cluster.pieces import File, Pieces
from logitlab.pipeline.cluster.session import map_in_order


@dataclass
class _Counts:
    """These are the observations in one file or in several, and what reading them met."""

    read_log: ReadLog = field(default_factory=ReadLog)
    classes: Counter[int] = field(default_factory=Counter)
    class_counts: Counter[int] = field(default_factory=Counter)
    levels: Counter[tuple[str, str]] = field(default_factory=Counter)  # by column and level
    gaps: Counter[str] = field(default_factory=Counter)  # by column

    def add(self, other: "_Counts") -> None:
        self.classes += other.classes
        self.class_counts += other.class_counts
        self.levels += other.levels
        self.gaps += other.gaps
        self.read_log.include(other.read_log)


def count_all_rows(client: Any, sample: Table, pieces: Pieces) -> tuple[Table, Census]:
    """Return the sample with the totals of all rows, and the census with the sample's share."""
    counts = _Counts()
    for file_counts in map_in_order(client, _count_file, pieces.files, pieces):
        counts.add(file_counts)
    classes = [float(counts.classes[k]) for k in range(len(sample.schema.classes))]
    levels: dict[str, dict[str, float]] = defaultdict(dict)
    for (column, level), observations in counts.levels.items():
        levels[column][level] = observations
    class_counts = [float(counts.class_counts[k]) for k in range(len(classes))]
    fraction = float(sample.observations.sum() / sum(class_counts))
    totals = Totals(
        classes=classes,
        class_counts=class_counts,
        levels=levels,
        gaps=dict(counts.gaps),
        exceeds_table=fraction < 1,
    )
    table = replace(sample, read_log=_log_of_all_rows(sample, counts.read_log), all_rows=totals)
    return table, pieces.census.model_copy(update={"fraction": fraction})


def _count_file(file: File, pieces: Pieces) -> _Counts:
    counts = _Counts()
    for table in pieces.tables(file, counts.read_log):
        counts.classes.update(dict(enumerate(table.class_weights)))
        counts.class_counts.update(dict(enumerate(table.class_counts)))
        for column in table.features.select_dtypes("category"):
            by_level, gaps = table.level_counts(column)
            counts.levels.update({(column, level): count for level, count in by_level.items()})
            counts.gaps.update({column: gaps})
    return counts


def _log_of_all_rows(sample: Table, files_log: ReadLog) -> ReadLog:
    """Return the sample's log, with the dropped rows and the stray text of all files."""
    read_log = sample.read_log.model_copy(deep=True)
    read_log.rows_read = files_log.rows_read
    read_log.dropped = files_log.dropped
    for column, stray in files_log.strays.items():
        # Text that the sample missed is rarer than one row of the sample.
        rare_stray = stray.model_copy(update={"share": 1 / len(sample)})
        read_log.strays.setdefault(column, rare_stray).count = stray.count
    read_log.notices = [
        notice for notice in read_log.notices if "dropped_rows" not in notice.values
    ]
    for reason, rows in read_log.dropped.items():
        read_log.note("data_quality", [], f"Dropped {counted(rows, 'row')} with {reason}.")
    return read_log
