"""A table that stands for many files: a seeded sample of their rows, and a census of all."""

from collections import Counter
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from logitlab.cluster.pieces import Pieces
from logitlab.cluster.session import each
from logitlab.config import ComputeSettings, DataSettings
from logitlab.errors import UserError, counted
from logitlab.io.raw_table import RawTable, ReadOptions
from logitlab.io.reading import estimated_cells, in_order_of, joined, stream_cells, table_files
from logitlab.table.infer import MOST_LEVELS
from logitlab.table.loading import reading_for, spelt_as_in, table_from
from logitlab.table.read_log import Census, ReadLog
from logitlab.table.table import Table

EXAMPLES = 5  # rows of each value of a column, so that no level or class is missed
MOST_CELLS, FEW_NUMBERS = 10_000_000, 100


def sampled_table(
    client: Any, path: Path, data: DataSettings, missing: str, compute: ComputeSettings
) -> Table:
    files, reading = table_files(path), reading_for(data)
    if not files:
        raise UserError("compute=dask reads CSV and Parquet files, not images.")
    sizes = np.array([estimated_cells(file, reading) + 1 for file in files])
    jobs = list(zip(range(len(files)), files, sizes / sizes.sum(), strict=True))
    surveys = list(each(client, _survey, jobs, reading, compute))
    *offsets, _ = accumulate((last for _, _, last in surveys), initial=0)
    names, pieces = list(surveys[0][0].frame), []
    for (cells, _, _), offset in zip(surveys, offsets, strict=True):
        frame = in_order_of(names, cells)
        pieces.append(replace(cells, frame=frame.set_axis(frame.index + offset)))
    cells, keys = joined(pieces, path.name), np.concatenate([keys for _, keys, _ in surveys])
    drawn = np.argsort(np.argsort(keys)) < min(compute.sample_rows, MOST_CELLS // len(names))
    drawn &= np.isfinite(keys)
    drawn[np.cumsum([0] + [len(piece.frame) for piece in pieces[:-1]])] = True  # every file
    order = np.argsort(~drawn, kind="stable")
    drawn[order] |= _examples(cells.frame.iloc[order])
    cells = replace(cells, frame=cells.frame[drawn])

    table = table_from(cells, data, missing)
    distinct = len(table.features.drop_duplicates()) > 0.99 * len(table)
    census = Census(
        data=spelt_as_in(cells, data).model_copy(update={"path": path.name}),
        offsets=offsets,
        by_content=distinct or table.read_log.copy_count > 0,
    )
    source = Pieces(path, table.schema, census, missing)
    _count(table, census, list(each(client, _tally, source.files, source)))
    return source.keyed(table, cells)


def _survey(
    job: tuple[int, Path, float], reading: ReadOptions, compute: ComputeSettings
) -> tuple[RawTable, np.ndarray, int]:
    """The rows with the lowest random keys, examples of each value, and the last row's number."""
    number, file, share = job
    rng, kept, keys = np.random.default_rng([compute.seed, number]), None, np.empty(0)
    for cells in stream_cells(file, reading):
        rows = min(compute.sample_rows, MOST_CELLS // cells.frame.shape[1])
        quota, keys = 100 + int(1.1 * share * rows), np.append(keys, rng.random(len(cells.frame)))
        kept = pd.concat([kept, cells.frame])
        drawn = keys <= (np.partition(keys, quota)[quota] if len(keys) > quota else 1.0)
        keep = drawn | _examples(kept)
        kept, keys = kept[keep], np.where(drawn, keys, np.inf)[keep]
    return replace(cells, frame=kept), keys, int(cells.frame.index[-1])


def _examples(frame: pd.DataFrame) -> np.ndarray:
    """The first few rows of each value, in the columns that have few values."""
    needed = np.zeros(len(frame), bool)
    for _, cells in frame.items():
        head = cells.iloc[:2000]
        wordy = cells.dtype == "str" and head.str.contains(r"[^\W\de]").mean() > 0.5
        most = MOST_LEVELS if wordy else FEW_NUMBERS
        if head.nunique() <= most and (codes := pd.factorize(cells)[0]).max() < most:
            needed |= pd.Series(codes).groupby(codes).cumcount().to_numpy() < EXAMPLES
    return needed


def _tally(file: tuple[Path, int], source: Pieces) -> tuple[ReadLog, Counter[Any]]:
    read_log, counts = ReadLog(), Counter[Any]()
    for table in source.tables(file, read_log):
        counts.update(dict(enumerate(table.class_weights)))
        for name in table.features.select_dtypes("category"):
            levels, gaps = table.level_counts(name)
            counts.update({(name, level): n for level, n in levels.items()} | {(name, ""): gaps})
    return read_log, counts


def _count(table: Table, census: Census, tallies: list[tuple[ReadLog, Counter[Any]]]) -> None:
    """Replace the sample's counts in the table's read_log with those of all rows."""
    read_log, counts = table.read_log, sum((counts for _, counts in tallies), Counter[Any]())
    census.class_weights = [counts[k] for k in range(len(table.schema.classes))]
    census.fraction = table.weight.sum() / sum(census.class_weights)
    for name, level in (key for key in counts if isinstance(key, tuple)):
        census.levels.setdefault(name, {})[level] = counts[name, level]
    read_log.census, read_log.rows_read = census, sum(own.rows_read for own, _ in tallies)
    read_log.dropped = dict(sum((Counter(own.dropped) for own, _ in tallies), Counter[str]()))
    for own, _ in tallies:
        for name, stray in own.strays.items():
            read_log.strays.setdefault(name, stray.model_copy(update={"share": 1 / len(table)}))
    read_log.notices = [
        notice for notice in read_log.notices if "dropped_rows" not in notice.values
    ]
    for reason, rows in read_log.dropped.items():
        read_log.note("data_quality", [], f"Dropped {counted(rows, 'row')} with {reason}.")
