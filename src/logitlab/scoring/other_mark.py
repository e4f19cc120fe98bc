"""Refuse a cell whose value is in doubt, because it may have the other decimal mark.

A model that was trained on 39.1 reads 39,1 too, since that has only one meaning. But beside such a
cell 3.750 most likely means 3750, and the model would read it as 3.75. A row is judged by its own
cells and the training values, so it is refused alone as it is in a file. Other rows can only add a
refusal, and never change a score.
"""

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints, Mask
from logitlab.data.formats.names import match_names
from logitlab.data.formats.raw_table import RawTable
from logitlab.data.parse import Typed
from logitlab.data.schema import Column
from logitlab.data.stored import MixedCells
from logitlab.data.table import float_columns
from logitlab.data.unknown_mark import IMPLAUSIBLE_FACTOR, has_two_readings
from logitlab.errors import UserError
from logitlab.scoring.model import Model
from logitlab.scoring.unreadable import STRAYS_ALWAYS_TOLERATED

ROWS_THAT_SHOW_THE_MARK = 100
ROUNDING_NOISE = 1e-12
NEAR_FACTOR = 2  # The other reading casts doubt only if it comes this near the training values.
# Three digits after a mark may be thousands, so they show nothing unless a zero comes before.
SHOWS_MARK = r"[0-9]{0}(?:[0-9]{{1,2}}|[0-9]{{4,}})(?:[^0-9.,]|$)|(?:^|[^0-9])0{0}[0-9]"
SHOWS = {"point": SHOWS_MARK.format(r"\."), "comma": SHOWS_MARK.format(",")}
OTHER_MARK = {"point": "comma", "comma": "point"}


class OtherDecimalMark:
    """Every piece of a file is searched for a cell in doubt."""

    def __init__(self, model: Model) -> None:
        self.profiles = model.profiles
        self.columns_by_mark: dict[str, dict[str, Column]] = {}
        for column in model.data.inputs:
            # A model that stored no mark judges each cell by the training values instead.
            if column.kind == "number" and not column.training_quantiles:
                self.columns_by_mark.setdefault(column.decimal or "point", {})[column.name] = column
        self.rewritten: set[str] | None = None  # the marks for which the first rows have the other

    def require_no_doubt(self, cells: RawTable, typed: Typed) -> None:
        """Look at the next piece of the file."""
        if cells.decimal:
            return
        if all(dtype.kind in "iuf" for dtype in cells.frame.dtypes.tolist()):
            return
        if self.rewritten is None:
            self.rewritten = self._rewritten_marks(cells.frame)
        numbers = float_columns(typed.all_columns)
        for mark, columns in self.columns_by_mark.items():
            for name, name_in_file in match_names(columns, cells.frame.columns.tolist()).items():
                if mark in self.rewritten:
                    text = _written_text(cells.frame[name_in_file])
                    rows: Ints = np.flatnonzero(has_two_readings(text))
                else:
                    rows = self._rows_in_doubt(columns[name], numbers[name], cells, name_in_file)
                if len(rows):
                    raise _two_readings(cells.source, cells.frame[name_in_file].iloc[rows], mark)

    def _rewritten_marks(self, frame: pd.DataFrame) -> set[str]:
        if len(frame) <= STRAYS_ALWAYS_TOLERATED:
            return set()
        first_rows = frame.iloc[:ROWS_THAT_SHOW_THE_MARK]
        shown = {mark: self._other_marks(first_rows, mark).sum() for mark in self.columns_by_mark}
        return {mark for mark in shown if shown[mark] > STRAYS_ALWAYS_TOLERATED}

    def _rows_in_doubt(self, column: Column, values: Floats, cells: RawTable, name: str) -> Ints:
        """Find the rows in which the column's cell may well have its other reading."""
        sizes = np.abs(values)
        other_sizes = np.where(sizes < 1000, sizes * 1000, sizes / 1000)
        may_be_other = (sizes >= 1) & self._is_plausible(column, other_sizes, NEAR_FACTOR)
        rows: Ints = np.flatnonzero(may_be_other)
        if len(rows):
            rows = rows[has_two_readings(_written_text(cells.frame[name].iloc[rows]))]
        if not len(rows):
            return rows
        other_marks = self._other_marks(cells.frame.iloc[rows], column.decimal or "point")
        is_implausible = ~self._is_plausible(column, sizes[rows], IMPLAUSIBLE_FACTOR)
        return rows[(other_marks > 0) | ((other_marks == 0) & is_implausible)]

    def _is_plausible(self, column: Column, sizes: Floats, factor: float) -> Mask:
        """Mark the sizes within a factor of the training values. Without a profile, all are."""
        profile = self.profiles.get(column.name)
        if not profile or not (spread := profile.spread):
            return np.isfinite(sizes)
        known = np.abs([spread.low, *spread.deciles, spread.high])
        least = 0.0 if spread.low < 0 < spread.high else known.min() / factor
        is_plausible = (sizes >= least) & (sizes <= known.max() * factor)
        if column.groups_thousands and not _has_third_decimal(known).any():
            is_plausible &= ~_has_third_decimal(sizes)
        return is_plausible

    def _other_marks(self, rows: pd.DataFrame, mark: str) -> Ints:
        """Count in each row the numbers that show the other mark, less those that show this one."""
        names = match_names(self.columns_by_mark[mark], rows.columns.tolist()).values()
        written = rows[list(names)].select_dtypes(exclude="number")
        text = pd.Series(written.to_numpy(object).ravel(), dtype="str")
        with_other = text.str.contains(SHOWS[OTHER_MARK[mark]]).to_numpy(int)
        with_this = text.str.contains(SHOWS[mark]).to_numpy(int)
        return (with_other - with_this).reshape(written.shape).sum(axis=1)


def _has_third_decimal(sizes: Floats) -> Mask:
    return np.abs(sizes - sizes.round(2)) > ROUNDING_NOISE * sizes


def _written_text(cells: pd.Series) -> pd.Series:
    """Return the cells that are text. A number that is stored as such has no mark to read."""
    if cells.dtype == object:
        return MixedCells.of(cells).text
    return cells if cells.dtype.kind not in "iuf" else pd.Series("", cells.index, "str")


def _two_readings(source: str, in_doubt: pd.Series, mark: str) -> UserError:
    other = OTHER_MARK[mark]
    return UserError(
        f"{source} seems to have a decimal {other}, and the training file had a decimal {mark}. "
        f'So "{in_doubt.iloc[0]}" in row {in_doubt.index[0]} of column "{in_doubt.name}" could be '
        f"read in two ways.\nPut data.decimal={other} or data.decimal={mark} after the file's name."
    )
