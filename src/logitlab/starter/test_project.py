"""These tests are of this project's data and features. Add what else must hold of them."""

import json
import math
from pathlib import Path

import pandas as pd
import pytest

from logitlab.cli import main
from project import features


@pytest.fixture(scope="module")
def results(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Train with the project's settings. Nothing is logged, and `results/` stays as it is."""
    folder = tmp_path_factory.mktemp("run") / "results"
    assert main(["run", "tracking.enabled=false", "--out", str(folder)]) == 0
    return folder


def test_the_data_pass_every_check(results: Path) -> None:
    findings = json.loads((results / "checks.json").read_bytes())["findings"]
    assert [finding["message"] for finding in findings if finding["severity"] == "error"] == []


def test_the_predictors_beat_having_none(results: Path) -> None:
    metrics = json.loads((results / "metrics.json").read_bytes())
    if "log_loss" not in metrics:
        pytest.skip("the project has no validation")
    assert metrics["log_loss"] < metrics["baseline_log_loss"]


@pytest.mark.skipif(not hasattr(features, "roundness"), reason="the example has been replaced")
def test_a_circle_has_a_roundness_of_one() -> None:
    circle = pd.DataFrame({"mean_area": [math.pi], "mean_perimeter": [2 * math.pi]})
    assert features.roundness(circle).tolist() == pytest.approx([1.0])
