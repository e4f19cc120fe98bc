"""A version 1 model has no decimal mark, and still scores each row by that row alone."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from logitlab.data.formats.raw_table import RawTable
from logitlab.data.numbers import NumberFormat, parse_numbers
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import typed_for

SAVED = Path(__file__).parents[1] / "saved_models" / "1" / "written"


@pytest.mark.parametrize(
    ("quantiles", "cells", "expected"),
    [
        ((800, 3000, 9000), ["$1,048", "1.048", "6,81", "6.81"], [1048, 1048, 6.81, 6.81]),
        ((0, 4.5, 9.25), ["1,048", "$1.048", "-2.500", "1.234,5"], [1.048, 1.048, -2.5, 1234.5]),
        ((0, 0, 99999), ["7,688", "1,234,567", "0.125", "1.048e+03"], [7688, 1234567, 0.125, 1048]),
        ((0, 900, 99999), ["7.688", "(7,688)"], [7688, -7688]),
        ((0.012, 40.5, 2500.125), ["1.048", "1,048"], [1.048, 1.048]),
        ((0, 40, 150), ["1.048", "1,048"], [1.048, 1048]),
        ((0.5, 40.125, 9000.75), ["1.048", "1,048", "1,048.5"], [np.nan, np.nan, 1048.5]),
    ],
)
def test_the_training_values_settle_a_cell_or_leave_it_unreadable(quantiles, cells, expected):
    written = NumberFormat(unit="$", training_quantiles=quantiles)
    numbers = parse_numbers(pd.Series(cells, dtype="str"), written)
    np.testing.assert_array_equal(numbers.values, expected)
    assert list(numbers.stray) == list(np.isnan(expected))


def test_a_cell_is_read_alike_beside_any_other():
    model = Model.load(SAVED / "model.json")
    rows = pd.read_csv(SAVED / "new.csv", dtype=str)[:2]
    for neighbour in "6,81 mg", "6.81 mg", "1,234,567 mg":
        cells = RawTable(rows.assign(dose=["3,140 mg", neighbour]), "new.csv")
        assert typed_for(model, cells).features.dose[0] == 3140


def test_an_open_cell_is_flagged_with_its_cause_and_the_setting_settles_it(cli):
    content = json.loads((SAVED / "model.json").read_bytes())
    (dose,) = [
        encoder for encoder in content["encoding"]["encoders"] if encoder["column"] == "dose"
    ]
    dose["low"] = 0
    dose["edges"][0] = 0.125
    Path("old").mkdir()
    Path("old/model.json").write_text(json.dumps(content))
    rows = pd.read_csv(SAVED / "new.csv", dtype=str)[:2].assign(dose=["3,140 mg", "6,81 mg"])

    assert "unreadable: dose" in cli.predict(rows, "--model", "old")["flags"][0]
    assert "stored no decimal mark" in " ".join(cli.printed.split())
    assert "dose" not in cli.predict(rows, "data.decimal=point", "--model", "old")["flags"][0]
