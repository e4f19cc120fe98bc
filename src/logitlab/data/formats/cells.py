"""Turn what Arrow, pandas or a request holds into the cells of a `RawTable`.

Every route ends in the same cells, so a row gets one score whatever its format.
"""

import datetime
import decimal
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray
from pyarrow import csv

from logitlab.data.formats.raw_table import MOST_COLUMNS, RawTable, tidy
from logitlab.errors import UserError, quoted

TICKS_IN_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}

SOURCE = "The request"
PLAIN_DTYPES = (np.dtype("float64"), np.dtype("int64"))  # These are cells as they stand.

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)  # pandas calls this "str"


def column_names(stored_names: list[str], source: str) -> list[str]:
    """Return the names without stray spaces. Too many names, or one used twice, are refused."""
    if len(stored_names) > MOST_COLUMNS:
        raise UserError(
            f"{source} has {len(stored_names):,} columns, and the limit is {MOST_COLUMNS:,}."
        )
    names = [tidy(name) for name in stored_names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{source} has more than one column {quoted(repeated)}. Rename one.")
    return names


def cells_of(table: pa.Table, rows_before: int) -> pd.DataFrame:
    """Return the table as text and numbers, with its rows numbered after `rows_before`."""
    columns = dict(zip(table.column_names, map(_arrow_cells, table.columns), strict=True))
    row_numbers = pd.RangeIndex(rows_before + 1, rows_before + 1 + len(table))
    return pd.DataFrame(columns, row_numbers, copy=False)


def _arrow_cells(column: pa.ChunkedArray) -> np.ndarray | ExtensionArray:
    """Return one column as text or as numbers."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_duration(column.type):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        column = pc.divide(ticks, TICKS_IN_A_SECOND[column.type.unit])
    if pa.types.is_decimal(column.type):
        column = _decimals_as_numbers(column)
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float32())

    if pa.types.is_integer(column.type) and column.null_count:
        # NumPy would turn integers with gaps into floats, which lose the digits of a long code.
        return pd.arrays.ArrowExtensionArray(column)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.to_numpy()
    try:
        return pd.arrays.ArrowStringArray(column.cast(pa.large_string()).fill_null(""), dtype=TEXT)
    except pa.ArrowException:  # Arrow has no text for lists, structures and bytes.
        return pd.array(["" if cell is None else str(cell) for cell in column.to_pylist()], TEXT)


def _decimals_as_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type.scale == 0:
        with suppress(pa.ArrowInvalid):  # It may be too large for an integer.
            return column.cast(pa.int64())
    # By way of text, each decimal becomes the very float that it would be in a CSV file.
    return column.cast(pa.string()).cast(pa.float64())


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
    columns = {name: _series_cells(name, column) for name, column in frame.items()}
    return RawTable(pd.DataFrame(columns, row_numbers), SOURCE)


def listed_cells(columns: Mapping[str, Iterable[Any]], rows: int) -> RawTable:
    """Return the cells of a request that lists each column's values, which may be of any types."""
    cells = {name: _mixed_cells(name, values) for name, values in columns.items()}
    return RawTable(pd.DataFrame(cells, pd.RangeIndex(1, rows + 1)), SOURCE)


def _series_cells(name: str, column: pd.Series) -> Any:
    if column.dtype in PLAIN_DTYPES:
        return column.to_numpy()
    if column.dtype != object:
        with suppress(pa.ArrowException):  # Arrow has no type for mixed categories.
            return _arrow_cells(pa.chunked_array(_chunks(column)))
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


def split_columns(text: bytes, width: int, **parsing: Any) -> tuple[pa.Table, dict[int, str]]:
    """Return the rows that have `width` cells, and the text of the others by position from 0."""
    irregular = {}

    def set_aside(row: csv.InvalidRow) -> str:
        irregular[row.number - 1] = row.text
        return "skip"

    names = [str(column) for column in range(width)]
    table = csv.read_csv(
        pa.BufferReader(text),
        # With threads, Arrow would not know the number of an irregular row.
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
        csv.ParseOptions(
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
            **parsing,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    )
    return table, irregular


def bytes_of(text: pa.LargeStringArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bytes of all cells, and where each cell starts, followed by where the last ends.

    One look at these often settles what would otherwise need a pattern for each cell.
    """
    _, offsets, content = text.buffers()
    starts = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    return np.frombuffer(content or b"", np.uint8), starts


def as_frame(columns: list[pa.ChunkedArray], names: list[str], numbers: np.ndarray) -> pd.DataFrame:
    """Wrap columns of text, without a copy, in a frame that is indexed by row number."""
    arrays = [pd.arrays.ArrowStringArray(column, dtype=TEXT) for column in columns]
    return pd.DataFrame(dict(zip(names, arrays, strict=True)), pd.Index(numbers), copy=False)
