"""`predict --drift` writes a file for a scheduler, and replaces only its like."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from support import load

SAVED = Path(__file__).parents[1] / "saved_models" / "1" / "mixed"


@pytest.fixture
def rows(cli):
    shutil.copytree(SAVED, "results")
    return pd.read_csv(SAVED / "new.csv", dtype=str).iloc[[0] * 100]


def test_the_file_has_psi_beside_the_test(cli, rows, monkeypatch):
    model = load(SAVED / "model.json")
    encoders = model["encoding"]["encoders"]
    (ward,) = [encoder for encoder in encoders if encoder.get("column") == "ward"]
    counts = np.array([70, 20, 0, 0, 10])
    cells = [*np.repeat(ward["levels"], counts[:-1]), *[""] * 4, *["moon"] * 6]
    monkeypatch.setattr("logitlab.io.locator.rows_at_a_time", lambda width: 60)
    cli.predict(rows.assign(ward=cells), "--drift", "watch/drift.json")

    training = np.array(ward["shares"])
    expected = np.where(training == 0, 0.0001, training)
    actual = np.array([0.7, 0.2, 0.0001, 0.0001, 0.1])
    table = [training * sum(model["class_counts"]), counts]
    drift = load("watch/drift.json")
    assert (drift["drifted"], drift["rows"], len(drift["not_tested"])) == (True, 100, 1)
    assert drift["columns"]["ward"] == {
        "psi": pytest.approx(((actual - expected) * np.log(actual / expected)).sum()),
        "p_value": pytest.approx(chi2_contingency(table, lambda_="log-likelihood").pvalue),
        "share_moved": pytest.approx(np.maximum(counts / 100 - training, 0).sum()),
        "share_blank": 0.04,
        "drifted": True,
    }

    cli.predict(rows[:1], "--drift", "watch/drift.json")
    assert load("watch/drift.json")["drifted"] is False


def test_nothing_else_is_replaced(cli, rows):
    rows.to_csv("new.csv", index=False)
    Path("mine.json").write_text('{"drifted": true}')
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for name in ("new.csv", "predictions.csv", "mine.json", "results", "results/model.json"):
        assert "--drift" in cli("predict", "new.csv", "--drift", name, status=2)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
