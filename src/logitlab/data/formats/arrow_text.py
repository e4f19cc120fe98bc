"""Split delimited text into columns of text with Arrow's CSV reader."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)  # pandas calls this "str"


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
