"""Turn Arrow's typed columns into the cells of a `RawTable`."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from logitlab.data.formats.arrow_text import TEXT
from logitlab.data.formats.names import tidy
from logitlab.data.formats.raw_table import MOST_COLUMNS
from logitlab.errors import UserError, quoted

TICKS_IN_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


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
    columns = dict(zip(table.column_names, map(column_cells, table.columns), strict=True))
    row_numbers = pd.RangeIndex(rows_before + 1, rows_before + 1 + len(table))
    return pd.DataFrame(columns, row_numbers, copy=False)


def column_cells(column: pa.ChunkedArray) -> np.ndarray | ExtensionArray:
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
