import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import load, patients

SAVED = Path(__file__).parents[1] / "saved_models" / "1" / "mixed"


@pytest.fixture
def model(cli):
    """A model in format version 1, with every kind of column. Later releases must open it."""
    shutil.copytree(SAVED, "results")
    return pd.read_csv(SAVED / "new.csv", dtype=str)


def test_columns_are_matched_by_name_and_a_row_does_not_depend_on_its_batch(cli, model):
    whole = cli.predict(model).probability_yes
    shuffled = model.iloc[:, ::-1].rename(columns=str.upper).assign(extra="x")
    for i in range(len(model)):
        assert cli.predict(shuffled[i : i + 1]).probability_yes[0] == pytest.approx(whole[i])


def test_a_missing_column_is_an_error_and_leaves_the_last_output(cli, model):
    before = cli.predict(model)
    model.drop(columns="dose").to_csv("new.csv", index=False)
    assert 'no column "dose"' in cli("predict", "new.csv", status=2)
    assert len(pd.read_csv("predictions.csv")) == len(before)
    assert "would replace" in cli("predict", "new.csv", "--output", "new.csv", status=2)


def test_cells_are_kept_but_formulas_are_defused(cli, model):
    cells = ["=1+1", "@SUM(A1)", "-2+3", "-5.5", "007", 'a "b", c\nd']
    cli.predict(model[:6].assign(memo=cells, prediction="old"))
    scored = pd.read_csv("predictions.csv", dtype=str)
    assert list(scored.memo) == ["'=1+1", "'@SUM(A1)", "'-2+3", *cells[3:]]
    assert list(scored.input_prediction) == ["old"] * 6


@pytest.mark.parametrize("output", ["a.csv", "a.tsv.gz", "a.parquet"])
def test_pieces_give_one_whole_output_or_none(cli, monkeypatch, output):
    cli.fit(patients(), "ill")
    expected = cli.predict(patients(500)).probability_yes
    monkeypatch.setattr("logitlab.data.formats.locator.rows_at_a_time", lambda *_: 70)
    cli("predict", "new.csv", "--output", output)
    table = (
        pd.read_parquet(output)
        if "parq" in output
        else pd.read_csv(output, sep="\t" if "tsv" in output else ",")
    )
    assert list(table.probability_yes) == pytest.approx(list(expected))
    Path("new.csv").write_text(Path("new.csv").read_text() + "1,2")
    assert "row 501" in cli("predict", "new.csv", "--output", f"bad_{output}", status=2)
    assert not list(Path().glob("*bad_*"))


def test_drift_allows_for_the_size_of_the_batch(cli):
    cli.fit(patients(2000), "ill")
    for rows, shift, drifts in (3, 1.5, False), (500, 1.5, True), (20_000, 0.1, False):
        new = patients(rows, seed=1)
        cli.predict(new.assign(dose=new.dose + shift))
        assert ('"dose"' in cli.printed, '"age"' in cli.printed) == (drifts, False)


def test_extreme_and_unreadable_cells_are_flagged_not_fatal(cli, model):
    scored = cli.predict(
        model[:3].assign(dose=["1e308", "pending", "5"], age=["-1e308", "50", "50"])
    )
    assert np.isfinite(scored.probability_yes).all()
    assert "outside the training range: dose" in scored["flags"][0]
    assert "unreadable: dose=pending" in scored["flags"][1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: json.dumps(m | {"format_version": 99}), "format version 99"),
        (lambda m: json.dumps(m | {"coefficients": [[1.0]]}), "damaged"),
        (lambda m: json.dumps(m | {"threshold": "x"}), "threshold"),
        (lambda m: json.dumps(m)[:-40], "damaged"),
        (lambda m: "[]", "not a logitlab model"),
    ],
)
def test_a_damaged_or_newer_model_gets_a_clear_message(cli, model, change, message):
    Path("results/model.json").write_text(change(load(SAVED / "model.json")))
    assert message in cli("predict", SAVED / "new.csv", status=2)
