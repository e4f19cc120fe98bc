"""Code the cells of two files so that equal values are equal numbers, whatever the formats."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logitlab.arrays import Ints, Mask
from logitlab.data.dates import infer_date_format, look_like_dates, parse_dates
from logitlab.data.formats.raw_table import RawTable, match_names
from logitlab.data.labels import FLAG_DIGITS, as_text, missing_among_numbers
from logitlab.data.parse import parse_columns, parse_outcomes
from logitlab.data.roles import read_events, read_numbers
from logitlab.data.schema import Schema
from logitlab.errors import UserError

MOST_COLUMNS = 100  # This many predictors, and as many other columns, tell any rows apart.
ROWS_THAT_SHOW_A_TYPE = 200
LONGEST_EXACT_NUMBER = 15  # A float would round a longer run of digits.


@dataclass(frozen=True)
class CodedRows:
    """These are the labelled rows of one file. The codes hold for the other file too."""

    cells: Ints  # (columns, rows); a gap has a code like any value
    outcomes: Ints
    # Rows that differ in their time, or in the people whom they count, are never the same row.
    occasions: Ints

    def __len__(self) -> int:
        return len(self.outcomes)


@dataclass(frozen=True)
class ComparableRows:
    """These are a training file and a new file, in the columns that both have."""

    old: CodedRows
    new: CodedRows
    may_identify: Mask  # by column: whether it is neither a predictor nor a measurement


def outcomes_in(cells: RawTable, schema: Schema) -> Ints:
    """Return each row's class, or its events under `data.trials`, and -1 where it has none."""
    return read_events(schema, cells) if schema.trials else parse_outcomes(schema, cells)


def only(cells: RawTable, rows: Mask) -> RawTable:
    return cells if rows.all() else replace(cells, frame=cells.frame[rows])


def comparable(old: RawTable, new: RawTable, schema: Schema, time: str | None) -> ComparableRows:
    """Code two tables of labelled rows. Columns that the model does not use count too."""
    # A predictor that the new file lacks is reported when the rows are scored.
    present = match_names((column.name for column in schema.plain_columns), new.frame)
    predictors = [column for column in schema.plain_columns if column.name in present]
    of_old, _ = parse_columns(predictors, schema.missing, old, None)
    of_new, _ = parse_columns(predictors, schema.missing, new, None)
    columns = [_codes(pd.Series(of_old[name]), pd.Series(of_new[name])) for name in of_old]
    columns = sorted(columns, key=lambda codes: -codes.max())[:MOST_COLUMNS]
    may_identify = [False] * len(columns)

    outcomes = np.concatenate([outcomes_in(old, schema), outcomes_in(new, schema)])
    occasions = outcomes if schema.trials else np.zeros(len(outcomes), np.int64)
    counts = [schema.trials, None if schema.has_sampling_weights else schema.weight]
    of_occasion = match_names(filter(None, [time, *counts]), old.frame).values()
    used = set(match_names([schema.target, *of_old], old.frame).values())
    others = [name for name in old.frame if name not in used][:MOST_COLUMNS]
    for name, new_name in match_names([*others, *of_occasion], new.frame).items():
        values = _values(old, name), _values(new, new_name)
        if values[0].dtype != values[1].dtype:
            values = _spellings(old, name), _spellings(new, new_name)
        codes = _codes(*values)
        if name in of_occasion:
            occasions = pd.factorize(occasions * (codes.max() + np.int64(1)) + codes)[0]
        else:
            columns.append(codes)
            may_identify.append(not _has_fractions(values[0]))

    # A column that is constant in training, such as the date of the export, tells nothing.
    split = len(old.frame)
    varies = np.array([codes[:split].max() > 0 for codes in columns], bool)
    cells = np.array(columns, np.int32).reshape(-1, len(outcomes))[varies]
    return ComparableRows(
        old=CodedRows(cells[:, :split], outcomes[:split], occasions[:split]),
        new=CodedRows(cells[:, split:], outcomes[split:], occasions[split:]),
        may_identify=np.array(may_identify, bool)[varies],
    )


def _codes(old: pd.Series, new: pd.Series) -> Ints:
    """Number the values as they first appear, with those of the training file first."""
    values = pd.concat([old, new], ignore_index=True)
    if _has_fractions(old):
        # Single precision hides the last digits, which programs write differently.
        with np.errstate(over="ignore"):
            values = values.astype(np.float32)
    return pd.factorize(values, use_na_sentinel=False)[0].astype(np.int32)


def _has_fractions(values: pd.Series) -> bool:
    return values.dtype.kind == "f" and bool(((values - values.round()).abs() > 0).any())


def _values(cells: RawTable, name: str) -> pd.Series:
    """Read a column that has no stored format as seconds, as numbers, or else as text."""
    first_cells = as_text(cells.frame[name].iloc[:ROWS_THAT_SHOW_A_TYPE]).str.strip()
    first_cells = first_cells[~missing_among_numbers(first_cells)]
    with suppress(UserError):  # Cells that can be read in two ways are compared as they stand.
        if look_like_dates(first_cells).any():
            text = as_text(cells.frame[name])
            days = parse_dates(text, infer_date_format(text, None, only_order=True))
            return pd.Series(days * pd.Timedelta(days=1).total_seconds()).round()
        is_long = first_cells.str.fullmatch(f"[0-9]{{{LONGEST_EXACT_NUMBER + 1},}}")
        if first_cells.str.match("[-+.,0-9]").all() and not is_long.any():
            numbers = read_numbers(cells, name, [])
            if not numbers.stray.any():
                return pd.Series(numbers.values)
    return _spellings(cells, name)


def _spellings(cells: RawTable, name: str) -> pd.Series:
    """Spell 7, 007 and 7.0 alike, and TRUE as 1, since a spreadsheet changes one into another."""
    text = as_text(cells.frame[name]).str.strip().str.lower().replace(FLAG_DIGITS)
    text = text.mask(missing_among_numbers(text), "")
    return text.str.replace(r"^0*([0-9]+)(?:\.0)?$", r"\1", regex=True)
