"""A file with the other decimal mark gets the same scores, or a message that names the cause."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from logitlab.scoring.model import Model
from logitlab.scoring.predictor import Predictor
from logitlab.scoring.sql.dialects import dialect_named
from logitlab.scoring.sql.scores import scoring_query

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


def amounts_model(cli, amounts):
    rng = np.random.default_rng(0)
    rows = {"amount": amounts, "rate": rng.normal(40, 5, 200).round(1), "y": [0, 1] * 100}
    cli.fit(pd.DataFrame(rows), "y")
    return Model.load(Path("results/model.json"))


WHOLE = np.random.default_rng(1).gamma(1, 9000, 200).round().astype(int).clip(0, None)
WHOLE[0] = 0
AMOUNTS = {
    "whole": WHOLE,
    "large": WHOLE + 2500,
    "cents": WHOLE + 0.25,
    "grouped": [f"{amount + 0.25:,.2f}" for amount in WHOLE],
    "padded": [f"{amount:.3f}" for amount in WHOLE],
    "dollars": [f"${amount:,}" for amount in WHOLE],
}


@pytest.mark.parametrize("others", [[4386], [0], [350, 420]])
@pytest.mark.parametrize("pattern", ["{:.3f}", "{:,.3f}", "{:.1f}"])
def test_whole_numbers_that_a_spreadsheet_padded_are_not_in_doubt(pattern, others, cli):
    predictor = Predictor(amounts_model(cli, WHOLE))
    rows = pd.DataFrame({"amount": [12, *others], "rate": "39"})
    padded = rows.assign(amount=rows["amount"].map(pattern.format))
    pd.testing.assert_frame_equal(predictor.predict(padded), predictor.predict(rows))


def test_round_thousands_are_not_taken_for_padding(cli):
    predictor = Predictor(amounts_model(cli, WHOLE))
    for amounts in ["12.000", "8.000", "350.000"], ["12.000", "950"], ["3.750", "4386.000"]:
        with pytest.raises(ValueError, match="read in two ways"):
            predictor.predict(pd.DataFrame({"amount": amounts, "rate": "39"}))


@pytest.mark.parametrize(
    ("kind", "refused"),
    [
        ("whole", ["3.750", "3.751", "-12.000"]),
        ("large", ["3.750", "3.751", "-12.000"]),
        ("dollars", ["3.750", "3.751", "-12.000"]),
        ("grouped", ["3.751"]),
        ("cents", []),
        ("padded", []),
    ],
)
def test_a_query_gives_no_score_where_predict_refuses(cli, database, kind, refused):
    model = amounts_model(cli, AMOUNTS[kind])
    cells = ["3.750", "3.751", "-12.000", "3.75", "3.7500", "0.750", "03.750", "900.000", "3750"]
    cells += [
        "3.750e0",
        "1234.750",
        *(["3,750", "3,750.000"] if "," in str(AMOUNTS[kind][1]) else []),
    ]
    # A rate of 39.1 shows that the row has a decimal point, and one of 39 shows nothing.
    rows = pd.DataFrame(product(cells, ["39", "39.1"]), columns=["amount", "rate"])
    rows.to_csv("new.csv", index=False)
    query = scoring_query(model, dialect_named(database.dialect))
    result = database.run(query, Path("new.csv").absolute(), is_typed=False)
    for position, (amount, rate) in enumerate(rows.to_numpy()):
        row, by_query = rows[position : position + 1], result.iloc[position]
        if amount in refused and rate == "39":
            with pytest.raises(ValueError, match="read in two ways"):
                Predictor(model).predict(row)
            assert pd.isna(by_query["probability_1"])
            assert f"not readable in SQL: amount={amount}" in by_query["flags"]
        else:
            expected = Predictor(model).predict(row)["probability_1"].item()
            assert by_query["probability_1"] == pytest.approx(expected), amount
