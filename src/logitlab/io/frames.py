"""Read a DataFrame, or the values of a request, as the cells that a file would give."""

import datetime
import decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from logitlab.errors import UserError, quoted
from logitlab.io.raw_table import RawTable
from logitlab.io.reading import _from_arrow


def frame_cells(frame: pd.DataFrame) -> RawTable:
    """Return the cells of a request, with its rows numbered from 1."""
    if len(repeated := frame.columns[frame.columns.duplicated()].unique()):
        raise UserError(f"The request has more than one column {quoted(repeated)}. Rename one.")
    columns = {name: _column_cells(column).array for name, column in frame.items()}
    row_numbers = pd.RangeIndex(1, len(frame) + 1)
    return RawTable(pd.DataFrame(columns, row_numbers), "The request")


def _column_cells(column: pd.Series) -> pd.Series:
    """Convert a typed column as Parquet's are. A column of objects may hold any mixture."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype != object:
        try:
            return _from_arrow(pa.chunked_array(pa.array(column)).combine_chunks())
        except pa.ArrowException:
            column = column.astype(object)
    cells = pd.Series([_cell(str(column.name), value) for value in column], dtype=object)
    if pd.api.types.infer_dtype(cells) == "string":
        return cells.astype("str")
    return cells


def _cell(name: str, value: Any) -> str | int | float:
    if isinstance(value, np.ndarray) and value.ndim == 0:  # MLflow wraps a record's values
        value = value[()]
    if pd.api.types.is_list_like(value):
        raise UserError(
            f'Column "{name}" of the request holds a list or an object. Give one value a cell.'
        )
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(value).total_seconds()
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating | decimal.Decimal):
        return float(str(value))  # by its digits, so that a 32-bit 0.1 stays 0.1
    return str(value)  # a date or a time is written in ISO form
