"""Refuse a file whose scores would be wrong, although each of its rows could be given one.

- `UnreadableCells`: an unreadable cell counts as a gap, and is flagged. But a column that is mostly
  unreadable is not the column that the model learnt from.
- `OtherDecimalMark`: a model that was trained on 39.1 reads 39,1 too, since that has one meaning.
  But beside such a cell 3.750 most likely means 3750. A row is judged by its own cells and the
  training values. Other rows can decide whether it is refused, but never change its score.
- `BlankColumns`: a gap is filled and flagged. But a large column of nothing but gaps was most
  likely lost on its way here.

Unreadable cells and gaps are counted over the whole file, wherever its pieces are cut.
"""

import sys
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints, Mask
from logitlab.data.formats.raw_table import MixedCells, RawTable, match_names
from logitlab.data.labels import MISSING
from logitlab.data.numbers import IMPLAUSIBLE_FACTOR, has_two_readings
from logitlab.data.parse import Typed
from logitlab.data.schema import Column, Schema
from logitlab.data.table import float_columns
from logitlab.errors import UserError, counted, quoted
from logitlab.features.steps.text import Text
from logitlab.scoring.model import Model
from logitlab.scoring.reasons import word_shares

# One or two unreadable cells may be slips, even in a batch that has no other rows.
STRAYS_ALWAYS_TOLERATED = 2
OPEN_MARK_ADVICE = (
    "This model is from logitlab 0.1, which stored no decimal mark, and its training values do not "
    "show whether a cell such as 1,048 or 1.048 is near one or over a thousand. Put "
    "data.decimal=point or data.decimal=comma after the file's name, or train again."
)

ROWS_THAT_SHOW_THE_MARK = 100
ROUNDING_NOISE = 1e-12
NEAR_FACTOR = 2  # The other reading casts doubt only if it comes this near the training values.
# Three digits after a mark may be thousands, so they show nothing unless a zero comes before.
SHOWS_MARK = r"[0-9]{0}(?:[0-9]{{1,2}}|[0-9]{{4,}})(?:[^0-9.,]|$)|(?:^|[^0-9])0{0}[0-9]"
SHOWS = {"point": SHOWS_MARK.format(r"\."), "comma": SHOWS_MARK.format(",")}
# A spreadsheet that shows three decimals saves twelve as 12.000.
PADDED = {"point": r"[0-9]\.000(?:[^0-9.,]|$)", "comma": r"[0-9],000(?:[^0-9.,]|$)"}
OTHER_MARK = {"point": "comma", "comma": "point"}

# Fewer rows may be one patient's visits or one day's cases, which can all lack the same value.
FEWEST_ROWS_TO_REFUSE = 100
# A batch is refused if gaps at the training rate would fill it less often than this.
SMALLEST_CHANCE = 1e-6
# A column with this share of gaps records something rare, which even a large batch may not have.
NEARLY_ALWAYS_BLANK = 0.95


def columns_with_open_mark(schema: Schema, typed: Typed) -> set[str]:
    """Name the columns with cells that are unreadable only for want of a decimal mark."""
    if not typed.strays:
        return set()
    lack_a_mark = {column.name for column in schema.inputs if column.training_quantiles}
    return {
        name
        for name, strays in typed.strays.items()
        if name in lack_a_mark and has_two_readings(strays).any()
    }


class UnreadableCells:
    """The count of each column's unreadable cells, in the pieces that have been seen so far."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.readable = Counter[str]()
        self.unreadable = Counter[str]()
        self.first_example: dict[str, tuple[str, int, str]] = {}  # the file, the row and the cell
        self.with_open_mark: set[str] = set()

    def add(self, typed: Typed, gap_counts: dict[str, int], source: str) -> None:
        """Count one piece of the file that is named `source`."""
        rows = len(typed.features)
        self.readable.update({name: rows - gaps for name, gaps in gap_counts.items()})
        self.with_open_mark |= columns_with_open_mark(self.schema, typed)
        for name, strays in typed.strays.items():
            self.unreadable[name] += len(strays)
            self.first_example.setdefault(name, (source, strays.index[0], strays.iloc[0]))

    def require_few(self) -> None:
        """Raise a UserError for the first column that is mostly unreadable."""
        for column in self.schema.inputs:
            unreadable = self.unreadable[column.name]
            if unreadable > max(STRAYS_ALWAYS_TOLERATED, self.readable[column.name]):
                source, row, cell = self.first_example[column.name]
                advice = _date_advice(column) if column.kind == "date" else _number_advice(column)
                if column.name in self.with_open_mark:
                    advice = OPEN_MARK_ADVICE
                raise UserError(
                    f'{source}: column "{column.name}" cannot be read as it was in training, in '
                    f'{counted(unreadable, "row")}. Row {row} has "{cell}".\n{advice}'
                )


def _date_advice(column: Column) -> str:
    if column.dayfirst is None:
        order = "that did not show whether the day or the month comes first"
    elif column.dayfirst:
        order = "with the day first, as in 31/01/2024"
    else:
        order = "with the month first, as in 01/31/2024"
    return (
        f"In training it held dates {order}. "
        "Dates that start with the year, as in 2024-01-31, are always read."
    )


def _number_advice(column: Column) -> str:
    example = "12,5" if column.decimal == "comma" else "12.5"
    if column.unit == "%":
        written = (
            f"percentages, as in {example}%. A bare 0.5 could be on either percent scale (0.5% or "
            "50%), so write the % sign, or give the cells a percent format in a workbook"
        )
    elif column.unit:
        written = f'numbers such as {example} with the unit "{column.unit}". No other is converted'
    else:
        written = f"numbers with no unit or % sign, as in {example}"
    if column.decimal is None:
        return f"In training it held {written}."
    other_mark = "point" if column.decimal == "comma" else "comma"
    return (
        f"In training it held {written}. The decimal mark was a {column.decimal}. If this file "
        f"has a decimal {other_mark}, put data.decimal={other_mark} after its name."
    )


@dataclass(frozen=True)
class PlausibleSizes:
    """The sizes that are like a column's training values. Without a profile, any size is."""

    least: float = 0.0
    most: float = sys.float_info.max
    # These describe the training values, and are false unless the other mark may group thousands.
    lack_third_decimal: bool = False
    are_whole: bool = False

    @classmethod
    def of(cls, model: Model, column: Column, factor: float) -> Self:
        """Allow sizes within this factor of the training values."""
        profile = model.profiles.get(column.name)
        if not profile or not (spread := profile.spread):
            return cls()
        known = np.abs([spread.low, *spread.deciles, spread.high])
        # A decile lies between two training values, and so may have one decimal more.
        are_whole = not (known[[0, -1]] % 1).any() and np.allclose(known, known.round(1), 0, 1e-6)
        return cls(
            least=0.0 if spread.low < 0 < spread.high else float(known.min()) / factor,
            most=min(float(known.max()) * factor, sys.float_info.max),
            lack_third_decimal=column.groups_thousands and not _has_third_decimal(known).any(),
            are_whole=column.groups_thousands and are_whole,
        )

    def include(self, sizes: Floats) -> Mask:
        is_included = (sizes >= self.least) & (sizes <= self.most)
        return is_included & ~_has_third_decimal(sizes) if self.lack_third_decimal else is_included


def columns_by_mark(schema: Schema) -> dict[str, dict[str, Column]]:
    """Group the columns of numbers by their decimal mark, and then by their names."""
    by_mark: dict[str, dict[str, Column]] = {}
    for column in schema.inputs:
        # A model that stored no mark judges each cell by the training values instead.
        if column.kind == "number" and not column.training_quantiles:
            by_mark.setdefault(column.decimal or "point", {})[column.name] = column
    return by_mark


class OtherDecimalMark:
    """Every piece of a file is searched for a cell in doubt."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.columns_by_mark = columns_by_mark(model.data)
        self.rewritten: set[str] | None = None  # the marks for which the first rows have the other
        self.padded: set[str] = set()  # the columns that write whole numbers with three decimals

    def require_no_doubt(self, cells: RawTable, typed: Typed) -> None:
        """Look at the next piece of the file."""
        if cells.decimal:
            return
        # A number that is stored as such has no mark to doubt.
        dtypes = zip(cells.frame.columns.tolist(), cells.frame.dtypes.tolist(), strict=True)
        with_text = {name for name, dtype in dtypes if dtype.kind not in "iuf"}
        if not with_text:
            return
        if self.rewritten is None:
            self.rewritten = self._rewritten_marks(cells.frame)
        numbers = float_columns(typed.all_columns)
        for mark, columns in self.columns_by_mark.items():
            for name, name_in_file in match_names(columns, cells.frame.columns.tolist()).items():
                if name_in_file not in with_text:
                    continue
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
        near = PlausibleSizes.of(self.model, column, NEAR_FACTOR)
        may_be_other = (sizes >= 1) & near.include(other_sizes)
        rows: Ints = np.flatnonzero(may_be_other)
        if len(rows):
            rows = rows[has_two_readings(_written_text(cells.frame[name].iloc[rows]))]
        if not len(rows):
            return rows
        mark = column.decimal or "point"
        other_marks = self._other_marks(cells.frame.iloc[rows], mark)
        plausible = PlausibleSizes.of(self.model, column, IMPLAUSIBLE_FACTOR)
        is_implausible = ~plausible.include(sizes[rows])
        if plausible.are_whole:
            if _is_padded(_written_text(cells.frame[name]), mark, rows):
                self.padded.add(column.name)
            # Among whole numbers 3.750 is strange, and so is 12.000 unless the column is padded.
            is_expected = (sizes[rows] % 1 == 0) & (column.name in self.padded)
            is_implausible |= (sizes[rows] < 1000) & ~is_expected
        return rows[(other_marks > 0) | ((other_marks == 0) & is_implausible)]

    def _other_marks(self, rows: pd.DataFrame, mark: str) -> Ints:
        """Count in each row the numbers that show the other mark, less those that show this one."""
        names = match_names(self.columns_by_mark[mark], rows.columns.tolist()).values()
        written = rows[list(names)].select_dtypes(exclude="number")
        text = pd.Series(written.to_numpy(object).ravel(), dtype="str")
        with_other = text.str.contains(SHOWS[OTHER_MARK[mark]]).to_numpy(int)
        with_this = text.str.contains(SHOWS[mark]).to_numpy(int)
        return (with_other - with_this).reshape(written.shape).sum(axis=1)


def _is_padded(text: pd.Series, mark: str, rows_in_doubt: Ints) -> bool:
    """Say whether the other cells of a column show that its 12.000 means twelve.

    One cell such as 4386.000 shows it. Cells such as 350.000, which would be far too large as
    thousands, have to outnumber those in doubt.
    """
    others = text[np.isin(np.arange(len(text)), rows_in_doubt, invert=True)]
    padded = others[others.str.contains(PADDED[mark])]
    return len(padded) > len(rows_in_doubt) or not has_two_readings(padded).all()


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


class BlankColumns:
    """This finds the predictors that have no value in any of the pieces seen so far."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.rows = 0
        self.sources: set[str] = set()
        sources = model.data.summarised_sources
        self.gap_shares = {column.name: summary.gap_share for column, summary in sources}
        self.blank = [*model.data.columns, *(column for column, _ in sources)]

    def add(self, typed: Typed, gap_counts: dict[str, int], source: str) -> None:
        """Look at one piece of the file that is named `source`."""
        rows = len(typed.features)
        self.rows += rows
        self.sources.add(source)

        def is_blank(column: Column) -> bool:
            if column.kind == "text":
                return not any(map(str.strip, typed.all_columns[column.name].dropna()))
            return gap_counts[column.name] == rows

        self.blank = list(filter(is_blank, self.blank))

    def require_none(self) -> None:
        """Raise a UserError if a predictor is blank in more rows than chance can explain."""
        if self.rows < FEWEST_ROWS_TO_REFUSE:
            return
        lost = [column.name for column in self.blank if self._is_lost(column.name)]
        if not lost:
            return
        source = min(self.sources) if len(self.sources) == 1 else "The folder"
        problem = f"column {quoted(lost)} is" if len(lost) == 1 else f"columns {quoted(lost)} are"
        advice = "Restore the values, or train a model without them by setting data.exclude."
        derived = self.model.data.derived
        if derived and not set(lost).isdisjoint([*derived.names, *self.gap_shares]):
            advice = f"Restore the values from which {derived.file} derives its columns."
        raise UserError(
            f"{source}: {problem} blank in all {counted(self.rows, 'row')}, which the gaps in "
            f"training cannot explain.\n{advice} If the rows were chosen for their gaps, score "
            "them together with the other rows."
        )

    def _is_lost(self, name: str) -> bool:
        share = self.gap_shares.get(name) or _training_share_of_gaps(self.model, name)
        return share < NEARLY_ALWAYS_BLANK and share**self.rows < SMALLEST_CHANCE


def _training_share_of_gaps(model: Model, name: str) -> float:
    """Return the share of a predictor's training cells that were blank."""
    if profile := model.profiles.get(name):
        levels = model.recipe.levels(name) or []
        return profile.shares[levels.index(MISSING) if MISSING in levels else -1]
    for step in model.recipe.steps:
        if isinstance(step, Text) and step.column == name:
            # Text has no profile. At most, the rows without its commonest word were blank.
            return 1 - float(word_shares(model, step).max(initial=0.0))
    return 0.0  # An image has all its pixels, and any other source had no gaps.
