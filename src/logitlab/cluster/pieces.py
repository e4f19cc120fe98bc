"""A folder's files as small typed tables, read where they are needed."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Mask
from logitlab.io.names import match_names
from logitlab.io.raw_table import RawTable
from logitlab.io.reading import stream_cells, table_files
from logitlab.table.loading import NoRows, labelled_table, reading_for, subject_names
from logitlab.table.read_log import Census, ReadLog
from logitlab.table.schema import Schema
from logitlab.table.table import Table


@dataclass(frozen=True)
class Pieces:
    path: Path
    schema: Schema
    census: Census
    missing: str

    @property
    def files(self) -> list[tuple[Path, int]]:
        """Each with the number of rows before it."""
        return list(zip(table_files(self.path), self.census.offsets, strict=True))

    def tables(self, file: tuple[Path, int], total: ReadLog) -> Iterator[Table]:
        path, offset = file
        for piece in stream_cells(path, reading_for(self.census.data)):
            cells = replace(piece, frame=piece.frame.set_axis(piece.frame.index + offset))
            read_log = ReadLog()
            with suppress(NoRows):
                table = labelled_table(cells, self.schema, read_log, self.missing, self.census.data)
                yield self.keyed(table, cells)
            total.rows_read += len(cells.frame)
            total.dropped = dict(Counter(total.dropped) + Counter(read_log.dropped))
            total.strays = read_log.strays | total.strays

    def keyed(self, table: Table, cells: RawTable) -> Table:
        """Units become hashes, on which workers agree without talking to one another."""
        rows = table.rows
        if self.census.by_content:
            unit = pd.util.hash_pandas_object(table.features, index=False).to_numpy()
        else:
            unit = pd.util.hash_array(rows.index.to_numpy())
        if group := self.schema.group:
            names = subject_names(cells.frame[match_names([group], cells.frame)[group]])[rows.index]
            unit = np.where(names.isna(), unit, pd.util.hash_pandas_object(names, index=False))
        return replace(table, rows=rows.assign(unit=unit.view(np.int64)))


@dataclass(frozen=True)
class Holdout:
    """Whether a row is held out follows from the row alone."""

    share: float
    seed: int
    last_time: float | None  # of training, if the holdout is by time

    def sides(self, table: Table) -> tuple[Mask, Mask]:
        """For training, and for testing."""
        salt = pd.util.hash_array(np.array([self.seed]))
        draw: Floats = pd.util.hash_array(table.unit.view(np.uint64) ^ salt) / 2.0**64
        if self.last_time is None:
            return draw >= self.share, draw < self.share
        later = table.rows["time"].to_numpy() > self.last_time
        if not table.schema.group:
            return ~later, later
        return ~later & (draw >= 1 / 3), later & (draw < 1 / 3)
