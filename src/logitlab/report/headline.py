"""DVC shows a few scores, from a file that is small enough to read in a pull request."""

from pathlib import Path

from logitlab.files import read_json, round_for_hashing, write_json

SCORES = ["log_loss", "roc_auc", "brier", "calibration_slope", "accuracy"]
DIGITS = 4  # Later digits are far within a score's error, and would only clutter a diff.


def write_headline(results: Path, file: Path) -> None:
    """Copy the main scores from `metrics.json`, under the names that they have there."""
    metrics = read_json(results / "metrics.json")
    names = SCORES
    if "log_loss" not in metrics:  # With no validation, only the training rows were scored.
        names = [f"train_{name}" for name in SCORES]
    headline = {name: metrics[name] for name in [*names, "baseline_log_loss"] if name in metrics}
    write_json(file, round_for_hashing(headline, DIGITS))
