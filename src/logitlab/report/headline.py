"""The headline scores sum up a run: in the terminal, and in the small file that DVC shows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from logitlab.files import read_json, round_for_hashing, write_json

SCORES = ["log_loss", "roc_auc", "brier", "calibration_slope", "accuracy", "concordance"]
DIGITS = 4  # Later digits are far within a score's error, and would only clutter a diff.


def write_headline(results: Path, file: Path) -> None:
    """Copy the main scores from `metrics.json`, under the names that they have there."""
    metrics = read_json(results / "metrics.json")
    names = SCORES
    if "log_loss" not in metrics:  # With no validation, only the training rows were scored.
        names = [f"train_{name}" for name in SCORES]
    headline = {name: metrics[name] for name in [*names, "baseline_log_loss"] if name in metrics}
    write_json(file, round_for_hashing(headline, DIGITS))


@dataclass(frozen=True)
class HeadlineScores:
    """The scores are out of sample, unless the run had no validation."""

    log_loss: float
    roc_auc: float | None  # None if the rows hold one class only
    brier: float
    accuracy: float
    baseline_log_loss: float
    threshold: float | None  # None unless the run chose one

    @classmethod
    def from_metrics(cls, metrics: dict[str, float]) -> Self:
        prefix = "" if "log_loss" in metrics else "train_"
        return cls(
            log_loss=metrics[f"{prefix}log_loss"],
            roc_auc=metrics.get(f"{prefix}roc_auc"),
            brier=metrics[f"{prefix}brier"],
            accuracy=metrics[f"{prefix}accuracy"],
            baseline_log_loss=metrics["baseline_log_loss"],
            threshold=metrics.get("threshold"),
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.from_metrics(read_json(folder / "metrics.json"))
