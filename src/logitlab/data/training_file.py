"""Hold what every guess about a training file needs: its cells, the settings and the log."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from logitlab.arrays import Ints
from logitlab.config import DataSettings
from logitlab.data.formats.raw_table import Decimal, RawTable
from logitlab.data.labels import as_text, missing_among_numbers, present
from logitlab.data.number_formats import file_decimal
from logitlab.data.numbers import Numbers
from logitlab.data.read_log import ReadLog

# About this many rows, spread over the file, decide a column's type.
SAMPLE_ROWS = 5000


@dataclass
class TrainingFile:
    """A training file, while its columns are being typed."""

    cells: RawTable
    data: DataSettings  # with names spelt as in the file
    read_log: ReadLog
    parsed: dict[str, Numbers] = field(default_factory=dict)  # kept, so that none is read twice
    subjects: pd.Series | None = None  # the number of each row's subject, if rows share subjects
    _spellings: dict[str, pd.Series] = field(default_factory=dict)
    _rows_by_value: dict[str, Ints] = field(default_factory=dict)

    @cached_property
    def decimal(self) -> Decimal | None:
        return file_decimal(self.cells)

    @cached_property
    def has_na_among_numbers(self) -> bool:
        """Say whether the file writes NA for a missing number, as R does."""
        for name, text in self.cells.frame.select_dtypes("str").items():
            sample = self.spread_rows[name]
            if sample.str.fullmatch(r"[-\d.,e]+|NA").all() and (text == "NA").any():
                return True
        return False

    @cached_property
    def spread_rows(self) -> pd.DataFrame:
        """Take evenly spaced rows from a long file, and all of a short one."""
        frame = self.cells.frame
        step = len(frame) // SAMPLE_ROWS
        return frame.iloc[::step] if step > 1 else frame

    def missing(self, name: str) -> list[str]:
        """Return the codes that the user has declared missing in this column."""
        return [*self.data.missing, *self.data.missing_in.get(name, [])]

    def zeros(self, name: str) -> tuple[str, ...]:
        """Return the words that the user has declared to be zero in this column, in lower case."""
        return tuple(word.strip().lower() for word in self.data.zero_in.get(name, []))

    def sample(self, name: str) -> pd.Series:
        """Return the text of cells from all over a column, without its gaps."""
        text = as_text(self.spread_rows[name]).str.strip()
        return text[~missing_among_numbers(text, [*self.missing(name), *self.zeros(name)])]

    def spellings(self, name: str) -> pd.Series:
        """Return the number of rows that have each spelling of a column."""
        if name not in self._spellings:
            self._spellings[name] = as_text(self.cells.frame[name]).value_counts(sort=False)
        return self._spellings[name]

    def rows_by_value(self, name: str) -> Ints:
        """Count the rows of each value, whatever its case and padding. Gaps are left out."""
        if name in self._rows_by_value:
            return self._rows_by_value[name]
        if self.spread_rows[name].is_unique:  # Counting the spellings first would save nothing.
            counts = present(self.cells.frame[name]).value_counts(sort=False).to_numpy()
        else:
            spellings = self.spellings(name)
            values = present(pd.Series(spellings.index))
            rows = spellings.to_numpy()[values.index]
            counts = np.bincount(pd.factorize(values)[0], rows).astype(int)
        self._rows_by_value[name] = counts
        return counts

    def where(self, name: str) -> str:
        """Return the words with which a message about this column starts."""
        return f'{self.cells.source}: column "{name}"'
