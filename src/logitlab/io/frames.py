"""Read a DataFrame, or the values of a request, as the cells that a file would give."""

import datetime
import decimal
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from logitlab.errors import UserError
from logitlab.io.arrow_cells import cells_of, column_names
from logitlab.io.raw_table import RawTable

SOURCE = "The request"


def frame_cells(frame: pd.DataFrame) -> RawTable:
    """Return the cells of a request, with its rows numbered from 1.

    A column that has one type is converted as a Parquet file's is. Any other may hold a mixture.
    """
    column_names(list(frame.columns), SOURCE)  # This refuses a name that is used twice.
    typed_columns = {}
    for name, column in frame.items():
        if column.dtype != object:
            with suppress(pa.ArrowException):  # Arrow has no type for mixed categories.
                typed_columns[name] = pa.array(column)
    typed_cells = cells_of(pa.table(typed_columns), rows_before=0)
    columns = {
        name: typed_cells[name] if name in typed_columns else _mixed_cells(name, frame[name])
        for name in frame
    }
    return RawTable(pd.DataFrame(columns, pd.RangeIndex(1, len(frame) + 1)), SOURCE)


def _mixed_cells(name: str, column: pd.Series) -> pd.Series:
    values = [_cell(name, value) for value in column]
    cells = pd.Series(values, pd.RangeIndex(1, len(values) + 1), dtype=object)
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
