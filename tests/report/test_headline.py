"""The few scores that DVC shows."""

from pathlib import Path

import pytest
from support import load, patients

from logitlab.report.headline import write_headline


@pytest.mark.parametrize(("validation", "prefix"), [("holdout", ""), ("none", "train_")])
def test_six_scores_keep_their_names_and_four_digits(cli, validation, prefix):
    cli.fit(patients(), "ill", f"validation={validation}")
    write_headline(Path("results"), Path("headline.json"))
    metrics = load("results/metrics.json")
    scores = ["log_loss", "roc_auc", "brier", "calibration_slope", "accuracy"]
    names = [*(prefix + name for name in scores), "baseline_log_loss"]
    assert load("headline.json") == {name: float(f"{metrics[name]:.4g}") for name in names}
