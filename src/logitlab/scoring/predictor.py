"""`logitlab.load` gives a predictor, which scores a DataFrame as `logitlab predict` does a file."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from logitlab.data.formats.frames import frame_cells
from logitlab.data.formats.names import find_column
from logitlab.data.formats.raw_table import RawTable, rows_at_a_time
from logitlab.errors import UserError
from logitlab.scoring.damage import require_undamaged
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
