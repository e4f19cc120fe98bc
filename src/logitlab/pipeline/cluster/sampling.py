"""A seeded sample of every file's rows stands for a folder that memory cannot hold.

Each row gets a random key, and the rows with the lowest keys are the sample. So a worker can
choose from its own file, a piece at a time, without knowing the others.
Workers then count all rows, so that the counts that the user sees are never those of a sample.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Mask
from logitlab.config import ComputeSettings, DataSettings
from logitlab.data.formats.raw_table import RawTable, ReadOptions
from logitlab.data.formats.reading import (
    Part,
    estimated_part_cells,
    in_order_of,
    joined,
    read_part,
    stacked,
    table_parts,
)
from logitlab.data.infer_derived import split_settings
from logitlab.data.loading import reading_for, spelt_as_in, table_from
from logitlab.data.read_log import ReadLog
from logitlab.data.table import Table, Totals
from logitlab.data.user_code import FeatureFile
from logitlab.errors import UserError, counted
from logitlab.pipeline.cluster.pieces import Census, File, Pieces
from logitlab.pipeline.cluster.session import map_in_order

MOST_SAMPLE_CELLS = 10_000_000  # A wide table gets fewer rows, so that its sample fits in memory.
# A file's share of the rows is only estimated from its size, so it offers somewhat more.
QUOTA_MARGIN = 1.1
SPARE_ROWS = 100
EXAMPLES_OF_A_VALUE = 5  # These rows are added to the sample, so that no level or class is missed.
MOST_NUMERIC_CODES = 100  # A column with more distinct numbers is a measurement, not a category.
MOST_WORDS_WITH_EXAMPLES = 1000  # Examples of more levels than this would swamp the random rows.
ROWS_TO_JUDGE_A_COLUMN = 2000  # These are enough to show whether a column has few values.
LETTER = r"[^\W\de]"  # The letter e is left out, since a number such as 1e5 has it.
# If this share of the rows differ, two equal rows are more likely copies than alike by chance.
DISTINCT_SHARE = 0.99


@dataclass(frozen=True)
class _FileToSurvey:
    number: int
    part: Part
    share: float  # of all cells in the folder, as estimated


@dataclass(frozen=True)
class _Survey:
    """A survey holds the rows that one file offers for the sample."""

    cells: RawTable
    keys: Floats  # infinite for a row that is offered only as an example of a value
    last_row: int  # the number of the file's last row


def sampled_table(
    client: Any,
    path: Path,
    data: DataSettings,
    missing: str,
    compute: ComputeSettings,
    code: FeatureFile | None = None,
) -> tuple[Table, Census]:
    """Return a sample that knows the totals of all rows, and what is needed to read those."""
    surveys = _survey_files(client, path, reading_for(data), compute)
    offsets = np.cumsum([0] + [survey.last_row for survey in surveys[:-1]]).tolist()
    cells = _draw_sample(surveys, offsets, path.name, compute)
    sample = table_from(cells, data, missing, code)
    of_file, _ = split_settings(cells, data, code)
    nearly_all_differ = len(sample.features.drop_duplicates()) > DISTINCT_SHARE * len(sample)
    census = Census(
        data=spelt_as_in(cells, of_file).model_copy(update={"path": path.name}),
        offsets=offsets,
        mean_weight=sample.read_log.mean_weight,
        equal_rows_are_copies=nearly_all_differ or sample.read_log.copy_count > 0,
    )
    pieces = Pieces(path, sample.schema, census, missing)
    return _count_all_rows(client, pieces.with_hashed_units(sample, cells), pieces)


def _survey_files(
    client: Any, path: Path, reading: ReadOptions, compute: ComputeSettings
) -> list[_Survey]:
    parts = table_parts(path, reading)
    if not parts:
        raise UserError("compute=dask reads CSV and Parquet files, not images.")
    sizes = np.array([estimated_part_cells(part, reading) + 1 for part in parts])  # never all zero
    shares = sizes / sizes.sum()
    files = [_FileToSurvey(number, part, shares[number]) for number, part in enumerate(parts)]
    return list(map_in_order(client, _survey_file, files, reading, compute))


def _survey_file(file: _FileToSurvey, reading: ReadOptions, compute: ComputeSettings) -> _Survey:
    """Keep the file's rows with the lowest keys, and examples of each value."""
    rng = np.random.default_rng([compute.seed, file.number])
    kept = None
    keys = np.empty(0)
    highest_key = 1.0
    for piece in read_part(file.part, reading):
        if kept is None:
            most_values = _columns_of_few_values(piece.frame)
            quota = SPARE_ROWS + int(QUOTA_MARGIN * file.share * _sample_rows(piece.frame, compute))
        new_keys = rng.random(len(piece.frame))
        keys = np.append(keys, new_keys)
        if len(keys) > quota:
            highest_key = np.partition(keys, quota)[quota]
        # Few of the new rows can stay, so only those are copied.
        may_stay = (new_keys <= highest_key) | _is_example(piece.frame, most_values)
        keys = np.append(keys[: -len(new_keys)], new_keys[may_stay])
        offered = piece.frame[may_stay]
        kept = offered if kept is None else stacked([kept, offered])
        is_drawn = keys <= highest_key
        keep = is_drawn | _is_example(kept, most_values)
        kept = kept[keep]
        keys = np.where(is_drawn, keys, np.inf)[keep]
    return _Survey(replace(piece, frame=kept), keys, int(piece.frame.index[-1]))


def _draw_sample(
    surveys: list[_Survey], offsets: list[int], name: str, compute: ComputeSettings
) -> RawTable:
    """Take the rows with the lowest keys of all, a row of each file, and examples of each value."""
    columns = list(surveys[0].cells.frame)
    offers = []
    for survey, offset in zip(surveys, offsets, strict=True):
        frame = in_order_of(columns, survey.cells)
        offers.append(replace(survey.cells, frame=frame.set_axis(frame.index + offset)))
    cells = joined(offers, name)
    keys = np.concatenate([survey.keys for survey in surveys])
    ranks = np.argsort(np.argsort(keys))
    is_drawn = (ranks < _sample_rows(cells.frame, compute)) & np.isfinite(keys)
    first_row_of_each_file = np.cumsum([0] + [len(offer.frame) for offer in offers[:-1]])
    is_drawn[first_row_of_each_file] = True
    # Rows that are drawn anyway serve as examples first, so that few rows are added.
    drawn_first = np.argsort(~is_drawn, kind="stable")
    in_order = cells.frame.iloc[drawn_first]
    is_drawn[drawn_first] |= _is_example(in_order, _columns_of_few_values(in_order))
    return replace(cells, frame=cells.frame[is_drawn])


def _sample_rows(frame: pd.DataFrame, compute: ComputeSettings) -> int:
    return min(compute.sample_rows, MOST_SAMPLE_CELLS // frame.shape[1])


def _columns_of_few_values(frame: pd.DataFrame) -> dict[str, int]:
    """Return the columns that start with few values, each with the most that it may have."""
    limits = {}
    for name, head in frame.iloc[:ROWS_TO_JUDGE_A_COLUMN].items():
        has_text = not pd.api.types.is_numeric_dtype(head)
        is_mostly_words = has_text and head.astype(str).str.contains(LETTER).mean() > 0.5
        most_values = MOST_WORDS_WITH_EXAMPLES if is_mostly_words else MOST_NUMERIC_CODES
        if head.nunique() <= most_values:
            limits[str(name)] = most_values
    return limits


def _is_example(frame: pd.DataFrame, most_values: dict[str, int]) -> Mask:
    """Mark the first few rows of each value, in those of these columns that have few values."""
    is_example = np.zeros(len(frame), bool)
    for name, limit in most_values.items():
        codes = pd.factorize(frame[name])[0]
        if codes.max(initial=0) < limit:
            earlier_equal_cells = pd.Series(codes).groupby(codes).cumcount().to_numpy()
            is_example |= earlier_equal_cells < EXAMPLES_OF_A_VALUE
    return is_example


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


def _count_all_rows(client: Any, sample: Table, pieces: Pieces) -> tuple[Table, Census]:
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
