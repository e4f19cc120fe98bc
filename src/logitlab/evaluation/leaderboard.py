"""Rank runs by out-of-sample log-loss, and say which are within noise of the best."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

METRICS = ["log_loss", "roc_auc", "brier", "accuracy"]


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


def ranked(entries: list[Entry]) -> list[list[Entry]]:
    """One list for each data set, best first. Among equals, a converged fit comes first."""
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        if "dataset" in entry.about:
            groups.setdefault(entry.about["dataset"], []).append(entry)
    lists = list(groups.values()) or [[]]
    lists[-1] += [entry for entry in entries if "dataset" not in entry.about]
    return [
        sorted(
            own, key=lambda e: (round(e.log_loss, 6), e.about["status"] != "converged", e.log_loss)
        )
        for own in lists
    ]


def leaderboard(entries: list[Entry], keys: list[str]) -> pd.DataFrame:
    """Of one ranked list."""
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
        )
    return pd.DataFrame(rows).astype({"rank": "Int64"})


def _paired(entry: Entry, best: Entry) -> tuple[float | None, float | None, bool | None]:
    """A paired t-test at 5%, which needs both runs to have had the same folds."""
    if not np.isfinite(entry.log_loss):
        return None, None, None
    difference = round(entry.log_loss - best.log_loss, 10)
    if entry.about["folds"] != best.about["folds"]:
        return difference, None, None
    blocks = np.subtract(entry.about["block_losses"], best.about["block_losses"])
    se = float(np.std(blocks) * len(blocks) / np.sqrt(max(len(blocks) - 1, 1)))
    limit = stdtrit(max(len(blocks) - 1, 1), 0.975) * se
    return difference, round(se, 10), bool(difference <= limit + 1e-6)
