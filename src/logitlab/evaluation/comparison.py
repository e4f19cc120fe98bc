"""Rank runs by out-of-sample log-loss, and say which are within noise of the best."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from logitlab.evaluation.differences import Difference, on_blocks

METRICS = ["log_loss", "roc_auc", "brier", "accuracy"]
METHODS = {
    "cv": "random folds",
    "holdout": "a random holdout",
    "bootstrap": "the bootstrap",
    "none": "no validation",
}


@dataclass(frozen=True)
class Entry:
    """One run: its `run.json` and `metrics.json`, and what sets it apart from the others."""

    keys: dict[str, str]
    about: dict[str, Any]
    metrics: dict[str, Any] = field(default_factory=dict)
    run_id: str = ""

    @property
    def log_loss(self) -> float:
        """Infinite for a run that cannot win."""
        loss = self.metrics.get("log_loss")
        return np.inf if loss is None else loss

    @property
    def method(self) -> str:
        """The method of validation that was used: cv, holdout, bootstrap or none."""
        settings = self.about.get("settings", {})
        method = str(settings.get("validation", "none"))
        if method != "none" and settings.get("compute") == "dask":
            return "holdout"  # a cluster has no other method
        return method

    @property
    def validation(self) -> str:
        """The kind of validation, in words. Seeds and numbers of folds do not change the kind."""
        settings = self.about.get("settings", {})
        words = [METHODS[self.method]]
        if settings.get("data.time") and self.method in ("cv", "holdout"):
            periods = "later periods" if self.method == "cv" else "a holdout"
            words = [periods, f'out of time by "{settings["data.time"]}"']
        if settings.get("data.group") and self.method != "none":
            words.append(f'grouped by "{settings["data.group"]}"')
        return ", ".join(words)

    def has_folds_of(self, other: "Entry") -> bool:
        """Say whether both runs predicted the same outcomes of the same rows, fold by fold."""
        if "folds" not in self.about:
            return False
        return all(self.about[key] == other.about.get(key) for key in ("dataset", "folds"))

    def minus(self, other: "Entry") -> Difference:
        """Return the paired difference in log-loss from a run that had the same folds."""
        blocks = np.subtract(self.about["block_losses"], other.about["block_losses"])
        return on_blocks(self.log_loss - other.log_loss, blocks)


def ranked(entries: list[Entry]) -> list[list[Entry]]:
    """Return one list, best first, for each data set and kind of validation.

    Trials that failed before they had read their data come at the end of the last list.
    """
    groups: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        if "dataset" in entry.about:
            groups.setdefault((entry.about["dataset"], entry.validation), []).append(entry)
    lists = list(groups.values()) or [[]]
    lists[-1] += [entry for entry in entries if "dataset" not in entry.about]
    return [sorted(group, key=_place) for group in lists]


def heading(group: list[Entry]) -> str:
    """Name the data and the kind of validation that the runs of one ranked list share."""
    for entry in group:
        if "dataset" in entry.about:
            return f"{entry.about['source']}, with {entry.validation}"
    return ""


def _place(entry: Entry) -> tuple[float, bool, float]:
    """Among equal losses, a converged fit comes first."""
    return round(entry.log_loss, 6), entry.about["status"] != "converged", entry.log_loss


def leaderboard(entries: list[Entry], keys: list[str]) -> pd.DataFrame:
    """Make the table of one ranked list."""
    rows = []
    for rank, entry in enumerate(entries, 1):
        difference, se, within = _paired(entry, entries[0])
        rows.append(
            {"rank": rank if np.isfinite(entry.log_loss) else None}
            | {key: entry.keys.get(key) for key in keys}
            | {name: entry.metrics.get(name) for name in METRICS}
            | {"difference": difference, "difference_se": se, "within_noise": within}
            | {name: entry.about.get(name) for name in ("status", "source", "message")}
            | {"run_id": entry.run_id}
            | {"validated_with": entry.validation if "dataset" in entry.about else None}
        )
    return pd.DataFrame(rows).astype({"rank": "Int64"})


def _paired(entry: Entry, best: Entry) -> tuple[float | None, float | None, bool | None]:
    """A paired t-test at 5%, which needs both runs to have had the same folds."""
    if not np.isfinite(entry.log_loss):
        return None, None, None
    difference = round(entry.log_loss - best.log_loss, 10)
    if not entry.has_folds_of(best):
        return difference, None, None
    paired = entry.minus(best)
    return difference, round(paired.se, 10), bool(paired.low <= 1e-6)
