"""Working on many columns or pieces at once must give what one at a time gives."""

import numpy as np
import pandas as pd
import pytest
from support import table_of

from logitlab.data import numbers as batches
from logitlab.data.formats.threads import in_background, map_in_threads
from logitlab.data.identifiers import copy_numbers
from logitlab.data.numbers import NumberFormat


@pytest.mark.parametrize("cells_in_a_batch", [1, 6, 1000])
def test_each_column_keeps_its_own_cells_and_format(monkeypatch, cells_in_a_batch):
    monkeypatch.setattr(batches, "CELLS_IN_A_BATCH", cells_in_a_batch)
    text = {"a": ["1.5", "", "9"], "b": ["1,5", "2", "9"], "c": ["x", "4", "9"]}
    frame = pd.DataFrame(text | {"d": [1.0, 2.0, 9.0], "e": [9.0, 5.0, 6.0], "f": [1, "2", ""]})
    readings = dict.fromkeys(frame, batches.Reading(NumberFormat(), ("9",)))
    readings["b"] = batches.Reading(NumberFormat("comma"), ())
    parsed = batches.parse_number_columns(frame, readings)
    gap = np.nan
    expected = [[1.5, gap, gap], [1.5, 2, 9], [gap, 4, gap], [1, 2, gap], [gap, 5, 6], [1, 2, gap]]
    np.testing.assert_array_equal([parsed[name].values for name in frame], expected)
    assert [name for name in frame if parsed[name].stray.any()] == ["c"]


def test_stored_integers_with_gaps_are_read_together():
    frame = pd.DataFrame({"a": [1, None], "b": [None, 2]}, dtype="int64[pyarrow]")
    readings = dict.fromkeys(frame, batches.Reading(NumberFormat(), ()))
    parsed = batches.parse_number_columns(frame, readings)
    np.testing.assert_array_equal(
        [parsed[name].values for name in frame], [[1, np.nan], [np.nan, 2]]
    )


def test_rows_that_differ_only_in_the_last_column_are_no_copies():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 70)))
    frame.iloc[1] = frame.iloc[0]
    frame.iloc[2, :-1] = frame.iloc[0, :-1]
    assert copy_numbers(frame, np.zeros(50, bool)).tolist() == [0, *range(49)]


def test_a_named_category_whose_many_levels_recur_is_no_identifier():
    shops = np.arange(66_000) % 1100
    y = np.random.default_rng(0).integers(2, size=len(shops))
    table = table_of(pd.DataFrame({"shop_id": shops, "y": y}))
    assert len(table.schema.columns[0].levels) == 1100


def test_threads_keep_the_order_and_raise_the_last_error():
    assert list(map_in_threads(str, range(50))) == list(map(str, range(50)))
    with pytest.raises(ValueError, match="last"), in_background(int) as start:
        start("1")
        start("last")
