"""A file with the other decimal mark gets the same scores, or a message that names the cause."""

from pathlib import Path

import pandas as pd
import pytest

MODEL = Path(__file__).parents[1] / "saved_models" / "2" / "regression_fills"


def test_thousands_in_a_file_with_the_other_mark_are_not_read_as_decimals(cli):
    expected = pd.read_csv(MODEL / "predictions.csv").probability_Adelie.to_numpy()
    rows = pd.read_csv(MODEL / "new.csv").convert_dtypes()
    rows.to_csv("plain.csv", sep=";", decimal=",", index=False)
    scored = cli.predict("plain.csv", "--model", MODEL)
    assert scored.probability_Adelie.to_numpy() == pytest.approx(expected)

    rows["body_mass_g"] = rows.body_mass_g.map(
        lambda mass: f"{mass / 1000:.3f}", na_action="ignore"
    )
    rows.to_csv("grouped.csv", sep=";", decimal=",", index=False)
    for command in ("predict", "evaluate"):
        printed = cli(command, "grouped.csv", "--model", MODEL, status=2)
        assert "body_mass_g" in printed
        assert "data.decimal=comma" in printed
    scored = cli.predict("grouped.csv", "data.decimal=comma", "--model", MODEL)
    assert scored.probability_Adelie.to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("length", ["39,1", "39"])
def test_a_row_alone_is_refused_as_it_is_in_a_file(cli, length):
    row = pd.read_csv(MODEL / "new.csv", dtype=str)[:1].assign(bill_depth_mm="18")
    row.assign(bill_length_mm=length, body_mass_g="3.750").to_csv("one.csv", sep=";", index=False)
    assert "data.decimal=comma" in cli("predict", "one.csv", "--model", MODEL, status=2)


def test_three_decimals_that_fit_the_training_values_are_not_in_doubt(cli):
    rows = pd.read_csv(MODEL / "new.csv", dtype=str)[:1].assign(bill_length_mm="39.125")
    assert "bill_length_mm" not in cli.predict(rows, "--model", MODEL)["flags"][0]
