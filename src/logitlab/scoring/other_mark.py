"""Refuse a cell whose value is in doubt, because it may have the other decimal mark.

A model that was trained on 39.1 reads 39,1 too, since that has only one meaning. But beside such a
cell 3.750 most likely means 3750, and the model would read it as 3.75. A row is judged by its own
cells and the training values, so it is refused alone as it is in a file. Other rows can only add a
refusal, and never change a score.
"""

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints, Mask
from logitlab.errors import UserError
from logitlab.io.names import match_names
from logitlab.io.raw_table import RawTable
from logitlab.scoring.model import Model
from logitlab.scoring.unreadable import STRAYS_ALWAYS_TOLERATED
from logitlab.table.parse import Typed
from logitlab.table.schema import Column
from logitlab.table.stored import MixedCells
from logitlab.table.unknown_mark import IMPLAUSIBLE_FACTOR, has_two_readings

ROWS_THAT_SHOW_THE_MARK = 100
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
        self.is_rewritten: dict[str, bool] = {}  # by mark, whether the first rows have the other

    def require_no_doubt(self, cells: RawTable, typed: Typed) -> None:
        """Look at the next piece of the file."""
        if cells.decimal:
            return
        for mark, columns in self.columns_by_mark.items():
            names_in_file = match_names(columns, cells.frame.columns.tolist())
            written = cells.frame[list(names_in_file.values())].select_dtypes(exclude="number")
            if written.empty:
                continue
            if mark not in self.is_rewritten:
                shown = _other_marks(written.iloc[:ROWS_THAT_SHOW_THE_MARK], mark).sum()
                self.is_rewritten[mark] = bool(shown > STRAYS_ALWAYS_TOLERATED)
            values = typed.all_columns
            for name, name_in_file in names_in_file.items():
                if name_in_file in written:
                    in_doubt = self._in_doubt(
                        columns[name], values[name].to_numpy(), written, name_in_file
                    )
                    if len(in_doubt):
                        raise _two_readings(cells.source, in_doubt, mark)

    def _in_doubt(
        self, column: Column, values: Floats, written: pd.DataFrame, name: str
    ) -> pd.Series:
        """Return the column's cells that may well have their other reading."""
        mark = column.decimal or "point"
        if self.is_rewritten[mark]:
            text = _written_text(written[name])
            return text[has_two_readings(text)]
        sizes = np.abs(values)
        other_sizes = np.where(sizes < 1000, sizes * 1000, sizes / 1000)
        rows = np.flatnonzero((sizes >= 1) & self._is_plausible(column, other_sizes, NEAR_FACTOR))
        text = written[name].iloc[rows]
        if len(rows):
            rows = rows[has_two_readings(_written_text(text))]
        if not len(rows):
            return text.iloc[:0]
        other_marks = _other_marks(written.iloc[rows], mark)
        is_implausible = ~self._is_plausible(column, sizes[rows], IMPLAUSIBLE_FACTOR)
        is_doubtful = (other_marks > 0) | ((other_marks == 0) & is_implausible)
        return written[name].iloc[rows[is_doubtful]]

    def _is_plausible(self, column: Column, sizes: Floats, factor: float) -> Mask:
        """Mark the sizes within a factor of the training values. Without a profile, all are."""
        profile = self.profiles.get(column.name)
        if not profile or not (spread := profile.spread):
            return np.isfinite(sizes)
        known = np.abs([spread.low, *spread.deciles, spread.high])
        least = 0.0 if spread.low < 0 < spread.high else known.min() / factor
        is_plausible = (sizes >= least) & (sizes <= known.max() * factor)
        # A decile lies between two training values, and so may have one decimal more than they do.
        if column.groups_thousands and np.allclose(known, known.round(2), rtol=1e-12, atol=0):
            is_plausible &= np.isclose(sizes, sizes.round(2), rtol=1e-12, atol=0)
        return is_plausible


def _written_text(cells: pd.Series) -> pd.Series:
    """Return the cells that are text. A number that is stored as such has no mark to read."""
    return MixedCells.of(cells).text if cells.dtype == object else cells


def _other_marks(written: pd.DataFrame, mark: str) -> Ints:
    """Count in each row the cells that show the other mark, less those that show this one."""
    text = pd.Series(written.to_numpy(object).ravel(), dtype="str")
    with_other = text.str.contains(SHOWS[OTHER_MARK[mark]]).to_numpy(int)
    with_this = text.str.contains(SHOWS[mark]).to_numpy(int)
    return (with_other - with_this).reshape(written.shape).sum(axis=1)


def _two_readings(source: str, in_doubt: pd.Series, mark: str) -> UserError:
    other = OTHER_MARK[mark]
    return UserError(
        f"{source} seems to have a decimal {other}, and the training file had a decimal {mark}. "
        f'So "{in_doubt.iloc[0]}" in row {in_doubt.index[0]} of column "{in_doubt.name}" could be '
        f"read in two ways.\nPut data.decimal={other} or data.decimal={mark} after the file's name."
    )
