"""A folder's files are read as small typed tables, on the worker that needs them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from logitlab.config import DataSettings
from logitlab.data.formats.raw_table import RawTable, match_names
from logitlab.data.formats.reading import Part, read_part, table_parts
from logitlab.data.loading import NoRows, labelled_table, reading_for, subject_names
from logitlab.data.read_log import ReadLog
from logitlab.data.schema import Record, Schema
from logitlab.data.table import Table
from logitlab.files import read_json, write_json


class Census(Record):
    """The census is what the survey of a folder learnt about reading all its rows again."""

    data: DataSettings  # with the columns spelt as in the files
    offsets: list[int]  # the number of rows before each file
    equal_rows_are_copies: bool  # rather than alike by chance
    mean_weight: float  # of the sample, by which every file divides its sampling weights
    fraction: float = 1.0  # the sample's share of all observations

    def save(self, folder: Path) -> None:
        write_json(folder / "census.json", self.model_dump())

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**read_json(folder / "census.json"))


class File(NamedTuple):
    part: Part
    rows_before: int  # in the earlier files, so that a row's number is unique in the folder


@dataclass(frozen=True)
class Pieces:
    """This is all that a worker needs to read any file of the folder as the sample was read."""

    path: Path
    schema: Schema
    census: Census
    missing: str  # the setting features.missing

    @property
    def files(self) -> list[File]:
        parts = table_parts(self.path, reading_for(self.census.data))
        return [File(*pair) for pair in zip(parts, self.census.offsets, strict=True)]

    def tables(self, file: File, file_log: ReadLog, for_holdout: bool = False) -> Iterator[Table]:
        """Yield the file's rows a piece at a time, and add what was met to `file_log`.

        Only a holdout needs units on which all workers agree, and those take time to hash.
        """
        data = self.census.data
        for piece in read_part(file.part, reading_for(data)):
            row_numbers = piece.frame.index + file.rows_before
            cells = replace(piece, frame=piece.frame.set_axis(row_numbers))
            piece_log = ReadLog()
            with suppress(NoRows):
                table = labelled_table(
                    cells,
                    self.schema,
                    piece_log,
                    self.missing,
                    data,
                    mean_weight=self.census.mean_weight,
                    seeks_copies=False,
                )
                yield self.with_hashed_units(table, cells) if for_holdout else table
            piece_log.rows_read = len(cells.frame)
            file_log.include(piece_log)

    def with_hashed_units(self, table: Table, cells: RawTable) -> Table:
        """Make each unit a hash, on which workers agree without talking to one another."""
        rows = table.rows
        if self.census.equal_rows_are_copies:
            unit = pd.util.hash_pandas_object(table.features, index=False).to_numpy()
        else:
            unit = pd.util.hash_array(rows.index.to_numpy())
        if group := self.schema.group:
            group_column = match_names([group], cells.frame)[group]
            subjects = subject_names(cells.frame[group_column])[rows.index]
            subject_hashes = pd.util.hash_pandas_object(subjects, index=False)
            unit = np.where(subjects.isna(), unit, subject_hashes)
        return replace(table, rows=rows.assign(unit=unit.view(np.int64)))
