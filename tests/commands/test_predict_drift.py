"""`predict --drift` writes a file for a scheduler, and replaces only its like."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from support import load, simulated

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
    monkeypatch.setattr("logitlab.data.formats.locator.rows_at_a_time", lambda *_: 60)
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


def test_small_shifts_add_up(cli, case):
    case.fit("decision.costs=[1,9]")
    before = cli.predict(case.folder / "train.csv", "--drift", "drift.json")
    assert load("drift.json")["drifted"] is False
    after = cli.predict(case.folder / "score.csv", "--drift", "drift.json")
    then, now = before.prediction.mean(), after.prediction.mean()
    assert (then, now) == pytest.approx((0.24, 0.42), abs=0.01)
    assert f'{now:.0%} are predicted "1", against {then:.0%}' in " ".join(cli.printed.split())

    drift = load("drift.json")
    assert drift["drifted"]
    assert not any(column["drifted"] for column in drift["columns"].values())
    score = drift["score"]
    assert (score["share_flagged_in_training"], score["share_flagged"]) == pytest.approx(
        (then, now)
    )
    edges = [0, *before.probability_1.quantile(np.arange(1, 10) / 10), 1]
    shares = np.histogram(after.probability_1, edges)[0] / len(after)
    assert score["share_moved"] == pytest.approx(np.abs(shares - 0.1).sum() / 2, abs=0.002)
    assert "The score has drifted" in cli("evaluate", case.folder / "score.csv")


def test_the_score_of_several_classes_drifts_with_the_predicted_class(cli):
    X, y = simulated(1200, classes=3)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    cli.fit(frame[:600], "y", "penalty=none")
    predicted = cli.predict(frame[600:], "--drift", "drift.json").prediction.to_numpy()
    assert not load("drift.json")["score"]["drifted"]
    cli.predict(frame[600:][predicted > 0], "--drift", "drift.json")
    assert load("drift.json")["score"]["drifted"]
