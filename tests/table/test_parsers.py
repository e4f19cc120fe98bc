"""The number and date parsers read what Python writes, and each cell on its own."""

import numpy as np
import pandas as pd
import pytest

from logitlab.data.dates import infer_date_format, parse_dates
from logitlab.data.number_formats import infer_number_format
from logitlab.data.numbers import NumberFormat, parse_numbers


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


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%SZ", "%B %d, %Y %H:%M", "%d-%b-%Y %I:%M %p"])
def test_written_dates_are_read_back(form):
    minutes = np.random.default_rng(0).integers(-(3 * 10**7), 5 * 10**7, 20)
    cells = column(pd.to_datetime(minutes, unit="m").strftime(form))
    days = parse_dates(cells, infer_date_format(cells, None))
    assert days == pytest.approx(minutes / (24 * 60), abs=1e-7, rel=0)
