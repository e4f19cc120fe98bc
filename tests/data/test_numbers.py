"""Numbers are read back as people write them, and each cell has its value on its own."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitlab.data.number_formats import infer_number_format
from logitlab.data.numbers import NumberFormat, Reading, parse_number_columns, parse_numbers


def column(cells):
    return pd.Series(cells, dtype="str", name="x")


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'."])
@pytest.mark.parametrize("form", ["{}", "${}", "{} kg"])
def test_written_numbers_are_read_back(marks, form):
    values = (-1.0) ** np.arange(1, 21) * np.geomspace(0.5, 1e7, 20).round(2)
    digits = [f"{abs(value):,.2f}".translate(str.maketrans(",.", marks)) for value in values]
    cells = column(map(form.format, digits))
    cells = cells.mask(values < 0, "(" + cells + ")")
    assert list(parse_numbers(cells, infer_number_format(cells, None)).values) == list(values)


@pytest.mark.parametrize("decimal", ["point", "comma"])
def test_a_cell_has_one_value_alone_and_among_text(decimal):
    """One word among the cells sends a whole column down the slower path."""
    cells = ["5,", "5.", ",5", ".5", "+5", "1e3", "1,e3", "1.e3", "1.234", "1,234", "inf", "1e400"]
    written = NumberFormat(decimal)
    together = parse_numbers(column([*cells, "word"]), written).values[:-1]
    alone = [parse_numbers(column([cell]), written).values[0] for cell in cells]
    np.testing.assert_array_equal(alone, together)


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_any_amount_survives_any_marks(cents, marks):
    text = [f"{c / 100:,.2f}".translate(str.maketrans(",.", marks)) for c in cents]
    numbers = parse_numbers(pd.Series(text), infer_number_format(pd.Series(text), None))
    assert list(numbers.values) == [c / 100 for c in cents]


@pytest.mark.parametrize("cells_in_a_batch", [1, 6, 1000])
def test_each_column_keeps_its_own_cells_and_format(monkeypatch, cells_in_a_batch):
    monkeypatch.setattr("logitlab.data.numbers.CELLS_IN_A_BATCH", cells_in_a_batch)
    text = {"a": ["1.5", "", "9"], "b": ["1,5", "2", "9"], "c": ["x", "4", "9"]}
    frame = pd.DataFrame(text | {"d": [1.0, 2.0, 9.0], "e": [9.0, 5.0, 6.0], "f": [1, "2", ""]})
    readings = dict.fromkeys(frame, Reading(NumberFormat(), ("9",)))
    readings["b"] = Reading(NumberFormat("comma"), ())
    parsed = parse_number_columns(frame, readings)
    gap = np.nan
    expected = [[1.5, gap, gap], [1.5, 2, 9], [gap, 4, gap], [1, 2, gap], [gap, 5, 6], [1, 2, gap]]
    np.testing.assert_array_equal([parsed[name].values for name in frame], expected)
    assert [name for name in frame if parsed[name].stray.any()] == ["c"]


def test_stored_integers_with_gaps_are_read_together():
    frame = pd.DataFrame({"a": [1, None], "b": [None, 2]}, dtype="int64[pyarrow]")
    readings = dict.fromkeys(frame, Reading(NumberFormat(), ()))
    parsed = parse_number_columns(frame, readings)
    np.testing.assert_array_equal(
        [parsed[name].values for name in frame], [[1, np.nan], [np.nan, 2]]
    )
