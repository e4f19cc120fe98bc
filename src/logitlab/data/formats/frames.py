"""Read a DataFrame, or the values of a request, as the cells that a file would give."""

import datetime
import decimal
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from logitlab.data.formats.arrow_cells import column_cells, column_names
from logitlab.data.formats.raw_table import RawTable
from logitlab.errors import UserError

SOURCE = "The request"
PLAIN_DTYPES = (np.dtype("float64"), np.dtype("int64"))  # These are cells as they stand.


def frame_cells(frame: pd.DataFrame) -> RawTable:
    """Return the cells of a request, with its rows numbered from 1.

    A column that has one type is converted as a Parquet file's is. Any other may hold a mixture.
    """
    column_names(frame.columns.tolist(), SOURCE)  # This refuses a name that is used twice.
    row_numbers = pd.RangeIndex(1, len(frame) + 1)
    dtypes = set(frame.dtypes.tolist())
    if dtypes.issubset(PLAIN_DTYPES):
        if len(dtypes) == 1:  # One block of numbers makes every later step quicker.
            block = pd.DataFrame(frame.to_numpy(), row_numbers, frame.columns, copy=False)
            return RawTable(block, SOURCE)
        return RawTable(frame.set_axis(row_numbers), SOURCE)
    if dtypes == {np.dtype(object)}:  # Records come so, and need not be taken apart by pandas.
        by_column = zip(frame.columns.tolist(), frame.to_numpy().T, strict=True)
        return listed_cells(dict(by_column), len(frame))
    columns = {name: _column_cells(name, column) for name, column in frame.items()}
    return RawTable(pd.DataFrame(columns, row_numbers), SOURCE)


def listed_cells(columns: Mapping[str, Iterable[Any]], rows: int) -> RawTable:
    """Return the cells of a request that lists each column's values, which may be of any types."""
    cells = {name: _mixed_cells(name, values) for name, values in columns.items()}
    return RawTable(pd.DataFrame(cells, pd.RangeIndex(1, rows + 1)), SOURCE)


def _column_cells(name: str, column: pd.Series) -> Any:
    if column.dtype in PLAIN_DTYPES:
        return column.to_numpy()
    if column.dtype != object:
        with suppress(pa.ArrowException):  # Arrow has no type for mixed categories.
            return column_cells(pa.chunked_array(_chunks(column)))
    return _mixed_cells(name, column)


def _chunks(column: pd.Series) -> list[pa.Array] | pa.ChunkedArray:
    cells = pa.array(column)
    return cells if isinstance(cells, pa.ChunkedArray) else [cells]


def _mixed_cells(name: str, values: Iterable[Any]) -> np.ndarray:
    """Return the cells as objects. A DataFrame makes text of them if all are strings."""
    return np.array([_cell(name, value) for value in values], dtype=object)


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
