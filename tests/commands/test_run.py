"""`logitlab run` goes from a data file to a results folder."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import QUICK, SAMPLES, load, patients

from logitlab.model.fast import kernels


@pytest.mark.parametrize(
    ("sample", "highest_log_loss"),
    [("breast_cancer", 0.1), ("digits", 0.25), ("penguins", 0.1), ("spambase", 0.27)],
)
def test_each_sample_gives_a_good_model(cli, sample, highest_log_loss):
    assert "Results:" in cli("run", f"data={sample}", "tracking.enabled=false")
    assert load("results/metrics.json")["log_loss"] < highest_log_loss
    assert load("results/run.json")["reference"]["verdict"] == "agrees"


def test_predict_keeps_the_cells_and_adds_probabilities(cli):
    cli("run", "data=penguins", *QUICK)
    cli("predict", SAMPLES / "penguins.csv", "--output", "scored.csv")
    given = pd.read_csv(SAMPLES / "penguins.csv", dtype=str)
    assert pd.read_csv("scored.csv", dtype=str)[given.columns].equals(given)
    scored = pd.read_csv("scored.csv")
    assert np.allclose(scored.filter(like="probability_").sum(axis=1), 1)
    assert (scored.prediction == scored.species).mean() > 0.98


def test_a_failed_run_leaves_earlier_results_whole(cli):
    cli.fit(patients(), "ill")
    before = {path: path.read_bytes() for path in Path("results").iterdir()}
    assert "too high" in cli.fit(patients(), "ill", "optimizer=gd", "optimizer.lr=500", status=2)
    assert {path: path.read_bytes() for path in Path("results").iterdir()} == before


def test_a_fit_that_stopped_early_is_reported_as_that(cli):
    cli.fit(patients(), "ill", "optimizer=gd", "optimizer.epochs=3")
    facts = load("results/run.json")
    assert facts["status"] == "out of steps"
    assert facts["reference"]["verdict"] == "stopped early"


def test_the_reference_catches_a_wrong_fit_that_claims_convergence(cli, monkeypatch):
    correct = kernels._binary

    def doubled(z, signs):
        value, slope = correct(z, signs)
        return 2 * value, 2 * slope

    monkeypatch.setattr(kernels, "_binary", doubled)
    printed = cli.fit(patients(), "ill", "penalty=ridge", "penalty.strength=0.1", status=2)
    assert "disagrees with scikit-learn" in printed
