"""`logitlab.load` gives a predictor, which scores a DataFrame as `logitlab predict` does a file.

pandas may have changed the cells on their way, as it does when MLflow's server reads CSV. The level
"NA" arrives as NaN, the code "038.9" as 38.9, and "1.250" (with a decimal comma, over a thousand)
as 1.25. The model cannot tell these from a true gap or number, so it answers only where every
original has the same score.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from logitlab.data.formats.cells import frame_cells
from logitlab.data.formats.raw_table import RawTable, find_column, rows_at_a_time
from logitlab.data.labels import as_labels
from logitlab.data.numbers import IMPLAUSIBLE_FACTOR
from logitlab.data.schema import Column
from logitlab.errors import UserError, quoted
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import needed_columns, no_scores, score, typed_pieces
from logitlab.scoring.reasons import Reasons

SOURCE = "The DataFrame"
DAMAGE_ADVICE = (
    'Give its cells as text, with "" for a gap. To read a file in that way, use '
    "pd.read_csv(file, dtype=str, keep_default_na=False)."
)
# Arrow cannot hold these as the values that they show, so they are read a cell at a time.
DTYPES_BEYOND_ARROW = (pd.SparseDtype, pd.PeriodDtype, pd.IntervalDtype)

# `pandas.read_csv` documents these as its default `na_values`.
READ_AS_NAN = [
    *["#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"],
    *["<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"],
]


class Predictor:
    """A predictor scores raw rows with a frozen model."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def __repr__(self) -> str:
        schema = self.model.data
        return f"Predictor(target={schema.target!r}, classes={schema.classes!r})"

    def predict(self, frame: pd.DataFrame, reasons: int | None = None) -> pd.DataFrame:
        """Return `prediction`, `probability_<class>` and `flags`, under the frame's own index.

        With `reasons=N`, the columns `reason_1` to `reason_N` follow. The frame is not changed.
        Rows that `logitlab predict` would refuse raise a ValueError with the same message.
        """
        if not isinstance(frame, pd.DataFrame):
            raise UserError(f"Give the rows as a pandas DataFrame, not a {type(frame).__name__}.")
        wanted_reasons = None if reasons is None else Reasons(self.model, reasons)
        rows = frame.set_axis([str(name) for name in frame.columns], axis=1)
        if len(rows) == 0:  # A function that derives a column may fail on no rows.
            for column in self.model.data.inputs:
                find_column(column.name, rows.columns.tolist(), SOURCE)
            return no_scores(self.model, wanted_reasons).set_axis(frame.index)
        pieces = typed_pieces(self.model, _pieces(self._cells(rows)))
        scores = [score(self.model, typed, reasons=wanted_reasons) for _, typed in pieces]
        return pd.concat(scores).set_axis(frame.index)

    def _cells(self, frame: pd.DataFrame) -> RawTable:
        """Return the cells that the model needs, unless pandas may have changed their meaning."""
        rows, given_names = needed_columns(self.model, frame)
        cells = frame_cells(_with_plain_dtypes(rows))
        for column in self.model.data.inputs:
            name = given_names.get(column.name)
            # A number is taken as it stands, as it is from a Parquet file.
            if name and column.kind in ("category", "text"):
                require_undamaged(self.model, column, rows[name], cells.frame[name], DAMAGE_ADVICE)
        return replace(cells, source=SOURCE)


def _with_plain_dtypes(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows in types that are read rightly, and quickly where that is possible."""
    plain = rows.copy(deep=False)
    for position, dtype in enumerate(rows.dtypes):
        is_category = isinstance(dtype, pd.CategoricalDtype)
        value_dtype = dtype.categories.dtype if is_category else dtype
        if isinstance(value_dtype, DTYPES_BEYOND_ARROW):
            plain.isetitem(position, rows.iloc[:, position].astype(object))
        elif pd.api.types.is_object_dtype(dtype):
            column = rows.iloc[:, position]
            if pd.api.types.infer_dtype(column) == "string":
                plain.isetitem(position, column.astype("str"))
    return plain


def _pieces(cells: RawTable) -> Iterator[RawTable]:
    """Cut the rows into pieces, so that the terms of all rows are never in memory together."""
    size = rows_at_a_time(max(cells.frame.shape[1], 1))
    for start in range(0, len(cells.frame), size):
        yield replace(cells, frame=cells.frame.iloc[start : start + size])


def may_be_damaged(column: Column) -> bool:
    """Say whether pandas can misread the column. Numbers are safe unless points group thousands."""
    if column.kind in ("category", "text") or _zeros_read_as_nan(column):
        return True
    return _groups_by_points(column)


def _zeros_read_as_nan(column: Column) -> list[str]:
    return [token for token in READ_AS_NAN if token.lower() in column.zeros]


def _groups_by_points(column: Column) -> bool:
    return column.decimal == "comma" and column.groups_thousands


def require_undamaged(
    model: Model, column: Column, given: pd.Series, cells: pd.Series, advice: str
) -> None:
    """Check one column, which arrived as `given` and was converted to the raw `cells`."""
    if column.kind == "category":
        doubt = _doubt_about_gaps(column, given) or _doubt_about_codes(column, cells)
    elif column.kind == "text":
        doubt = None if _regains_its_zeros(model, column) else _doubt_about_text(cells)
    else:
        doubt = _doubt_about_thousands(model, column, cells)
        if column.zeros:
            doubt = doubt or _doubt_about_gaps(column, given)
    if doubt:
        raise UserError(f'Column "{column.name}" {doubt}. {advice}')


def _doubt_about_gaps(column: Column, given: pd.Series) -> str | None:
    gaps = np.asarray(given.array[pd.isna(given.array)], object)
    # pandas marks what it read as missing with NaN, so None is a gap that the caller meant.
    if all(gap is None for gap in gaps):
        return None
    # Had pandas read this column, none of these spellings would be left in it.
    if given.dropna().isin(READ_AS_NAN).any():
        return None
    labels = set(_labels(column, pd.Series(READ_AS_NAN, dtype="str")))
    lost_levels = [level for level in column.levels if level in labels] or _zeros_read_as_nan(
        column
    )
    if not lost_levels:
        return None
    return f"has a missing value, which may have been {quoted(lost_levels)} before pandas read it"


def _doubt_about_codes(column: Column, cells: pd.Series) -> str | None:
    """A number is certain if it is read as the only level that has its value, or none has it."""
    if cells.dtype == "str":
        return None
    numbers = _stored_numbers(cells).drop_duplicates()
    if numbers.empty:
        return None
    levels = pd.Series(column.levels, dtype=object)
    values = pd.to_numeric(levels, errors="coerce")
    for number, label in zip(numbers, _labels(column, numbers), strict=True):
        other_levels = levels[(values == number) & (levels != label)]
        if len(other_levels):
            return (
                f"has the number {number}, which may have been the code {quoted(other_levels)} "
                "before pandas read it"
            )
    return None


def _regains_its_zeros(model: Model, column: Column) -> bool:
    """A source's codes are padded again, if they all had one length in training."""
    return any(
        source.name == column.name and len(summary.code_lengths) == 1
        for source, summary in model.data.summarised_sources
    )


def _doubt_about_text(cells: pd.Series) -> str | None:
    numbers = _stored_numbers(cells)
    if numbers.empty:
        return None
    return f"holds text, but has the number {numbers.iloc[0]}, whose spelling is lost"


def _doubt_about_thousands(model: Model, column: Column, cells: pd.Series) -> str | None:
    """Where points group thousands, a float with up to three decimals has two readings."""
    if not _groups_by_points(column) or cells.dtype.kind != "f":
        return None
    profile = model.profiles.get(column.name)
    largest = np.inf
    if profile and profile.spread:
        largest = max(abs(profile.spread.low), abs(profile.spread.high))
    sizes = cells.abs()
    fits_one_group = (sizes >= 1) & (sizes < 1000) & (sizes == sizes.round(3))
    doubtful = cells[fits_one_group & (1000 * sizes < IMPLAUSIBLE_FACTOR * largest)]
    if doubtful.empty:
        return None
    number = doubtful.iloc[0]
    return (
        f'has the number {number}, which may have been "{number:.3f}" before pandas read it. '
        "In training the column had a decimal comma, and a point grouped thousands"
    )


def _stored_numbers(cells: pd.Series) -> pd.Series:
    if cells.dtype == "str":
        return cells.iloc[:0]
    if cells.dtype == object:
        return cells[[not isinstance(cell, str) for cell in cells]]
    return cells.dropna()


def _labels(column: Column, cells: pd.Series) -> list[str]:
    return as_labels(cells, column.levels, [], column.exact).tolist()
