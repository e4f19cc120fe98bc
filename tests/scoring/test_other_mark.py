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
