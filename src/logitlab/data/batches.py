"""Read many short columns as one long one, since a call for each would cost more than its cells.

This is sound because a cell's value depends only on that cell and its column's format.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from logitlab.data.formats.threads import map_in_threads
from logitlab.data.numbers import NumberFormat, Numbers, parse_numbers

CELLS_IN_A_BATCH = 200_000  # These outweigh the cost of a call, and still fit the cache.
LONG_COLUMN = 10_000  # With so many rows, copying a column costs more than a call for it.


class Reading(NamedTuple):
    """This is all that decides the values of a column's cells."""

    written: NumberFormat
    missing: tuple[str, ...]


def batches(frame: pd.DataFrame, keys: Mapping[str, Hashable]) -> Iterator[list[str]]:
    """Group the named columns into batches that each have one key and one dtype."""
    dtypes = dict(zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True))
    groups = defaultdict(list)
    for name, key in keys.items():
        groups[key, dtypes[name]].append(name)
    width = max(1, CELLS_IN_A_BATCH // max(1, len(frame)))
    for (_, dtype), names in groups.items():
        if dtype.kind in "iuf" and len(frame) >= LONG_COLUMN:  # Joining them would only copy them.
            yield from ([name] for name in names)
            continue
        for start in range(0, len(names), width):
            yield names[start : start + width]


def end_to_end(frame: pd.DataFrame, names: list[str]) -> pd.Series:
    """Return the cells of some columns that have one dtype, with one column after another."""
    first = frame[names[0]]
    if len(names) == 1:
        return first
    if isinstance(first.array, pd.arrays.ArrowExtensionArray):  # text, or integers with gaps
        columns = [frame[name].array.__arrow_array__() for name in names]
        chunks = [chunk for column in columns for chunk in column.chunks]
        is_long = len(frame) >= LONG_COLUMN
        joined = pa.chunked_array(chunks) if is_long else pa.concat_arrays(chunks)
        return pd.Series(first.dtype.__from_arrow__(joined), copy=False)
    if names != frame.columns.tolist():
        frame = frame.take([frame.columns.get_loc(name) for name in names], axis=1)
    cells = frame.to_numpy().ravel(order="F")
    return pd.Series(cells, dtype=first.dtype, copy=False)


def parse_number_columns(
    frame: pd.DataFrame, readings: Mapping[str, Reading]
) -> dict[str, Numbers]:
    """Read each of the named columns as `parse_numbers` would."""

    def parse(names: list[str]) -> dict[str, Numbers]:
        numbers = parse_numbers(end_to_end(frame, names), *readings[names[0]])
        shape = (len(names), len(frame))
        by_column = map(Numbers, numbers.values.reshape(shape), numbers.stray.reshape(shape))
        return dict(zip(names, by_column, strict=True))

    is_small = len(frame) * len(readings) < CELLS_IN_A_BATCH
    map_over = map if is_small else map_in_threads
    parsed: dict[str, Numbers] = {}
    for batch in map_over(parse, batches(frame, readings)):
        parsed |= batch
    return parsed
