"""Dates are read back as Python writes them, and an ambiguous one is never guessed."""

import numpy as np
import pandas as pd
import pytest

from logitlab.data.dates import infer_date_format, parse_dates
from logitlab.errors import UserError


def read_dates(cells, dayfirst):
    return parse_dates(cells, infer_date_format(cells, dayfirst))


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%d %b %Y"]
)
def test_dates(form):
    days = pd.date_range("2020-01-01", periods=60)
    assert list(read_dates(pd.Series(days.strftime(form)), None)) == list(range(18262, 18322))


def test_an_ambiguous_date_is_not_guessed():
    cells = pd.Series(["01/02/1970", "03/02/1970"], name="seen")
    with pytest.raises(UserError, match=r"01/02/1970.*data.dayfirst"):
        read_dates(cells, None)
    assert list(read_dates(cells, True)) == [31, 33]


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%SZ", "%B %d, %Y %H:%M", "%d-%b-%Y %I:%M %p"])
def test_written_dates_are_read_back(form):
    minutes = np.random.default_rng(0).integers(-(3 * 10**7), 5 * 10**7, 20)
    cells = pd.Series(pd.to_datetime(minutes, unit="m").strftime(form), dtype="str", name="x")
    days = parse_dates(cells, infer_date_format(cells, None))
    assert days == pytest.approx(minutes / (24 * 60), abs=1e-7, rel=0)
