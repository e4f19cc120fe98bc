"""Rank runs by out-of-sample log-loss, and say which are within noise of the best."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.evaluation.estimates import Difference, on_blocks
from logitlab.analysis.evaluation.order import ORDER_NAMES
from logitlab.analysis.evaluation.run_record import RunRecord

METRICS = ["log_loss", "roc_auc", "brier", "accuracy"]
METHODS = {
    "cv": "random folds",
    "holdout": "a random holdout",
    "bootstrap": "the bootstrap",
    "none": "no validation",
}
# Optimisers that reach the same optimum give losses that differ only beyond this decimal place.
TIE_DECIMALS = 6
# Subtraction leaves rounding errors beyond this decimal place, which would clutter the table.
SHOWN_DECIMALS = 10


@dataclass(frozen=True, eq=False)
class Entry:
    """An entry is one run on a leaderboard. It equals only itself, so it can key a dictionary."""

    keys: dict[str, str]  # the settings that may set it apart from the other runs
    record: RunRecord
    metrics: dict[str, Any] = field(default_factory=dict)
    run_id: str = ""

    @property
    def is_scored(self) -> bool:
        """Say whether the run has an out-of-sample score."""
        return "log_loss" in self.metrics

    @property
    def log_loss(self) -> float:
        """Return the out-of-sample log-loss, or infinity for a run that has none."""
        loss = self.metrics.get("log_loss")
        return np.inf if loss is None else loss

    @property
    def method(self) -> str:
        """Name the method of validation that was used: cv, holdout, bootstrap or none."""
        settings = self.record.settings
        method = str(settings.get("validation", "none"))
        if method != "none" and settings.get("compute") == "dask":
            return "holdout"  # a cluster has no other method
        return method

    @property
    def validation(self) -> str:
        """Describe the kind of validation. Seeds and numbers of folds do not change the kind."""
        time_column = self.record.settings.get("data.time")
        group_column = self.record.settings.get("data.group")
        words = [METHODS[self.method]]
        if time_column and self.method in ("cv", "holdout"):
            periods = "later periods" if self.method == "cv" else "a holdout"
            if after := self.record.settings.get("validation.after"):
                periods = f"the rows from {after} on"
            words = [periods, f'out of time by "{time_column}"']
        if group_column and self.method != "none":
            words.append(f'grouped by "{group_column}"')
        return ", ".join(words)

    def has_folds_of(self, other: "Entry") -> bool:
        """Say whether both runs predicted the same outcomes of the same rows, fold by fold."""
        if self.record.folds is None:
            return False
        same_data = self.record.dataset == other.record.dataset
        return same_data and self.record.folds == other.record.folds

    def minus(self, other: "Entry") -> Difference:
        """Return the paired difference in log-loss from a run that had the same folds."""
        blocks = np.subtract(self.record.block_losses, other.record.block_losses)
        return on_blocks(self.log_loss - other.log_loss, blocks)


def ranked(entries: list[Entry]) -> list[list[Entry]]:
    """Return one list, best first, for each data set and kind of validation.

    Trials that failed before they had read their data come at the end of the last list.
    """
    groups: dict[tuple[str, str], list[Entry]] = {}
    without_data = []
    for entry in entries:
        if entry.record.dataset:
            groups.setdefault((entry.record.dataset, entry.validation), []).append(entry)
        else:
            without_data.append(entry)
    lists = list(groups.values()) or [[]]
    lists[-1] += without_data
    return [sorted(group, key=_sort_key) for group in lists]


def heading(group: list[Entry]) -> str:
    """Name the data and the kind of validation that the runs of one ranked list share."""
    for entry in group:
        if entry.record.dataset:
            return f"{entry.record.source}, with {entry.validation}"
    return ""


def distinct_heading(group: list[Entry], groups: list[list[Entry]]) -> str:
    """Head one of several lists with its rows, and the settings that set it apart from its like."""
    title = heading(group)
    members = _with_data(group)
    if len(groups) == 1 or not members:
        return title
    lookalikes = [entry for other in groups if heading(other) == title for entry in other]
    shared_keys = members[0].keys.keys() - set(varying_keys(members))
    details = [
        f"{key}={members[0].keys[key]}"
        for key in varying_keys(_with_data(lookalikes))
        if key in shared_keys
    ]
    if rows := members[0].record.rows:
        details.append(f"{rows:,} rows")
    return f"{title} ({', '.join(details)})" if details else title


def _with_data(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.record.dataset]


def varying_keys(entries: list[Entry]) -> list[str]:
    """List the settings that do not have the same value in all of these runs."""
    all_keys = dict.fromkeys(key for entry in entries for key in entry.keys)
    return [key for key in all_keys if len({entry.keys.get(key) for entry in entries}) > 1]


def leaderboard(entries: list[Entry], keys: list[str]) -> pd.DataFrame:
    """Make the table of one ranked list, with a column for each of the settings in `keys`."""
    of_order = [name for name in ORDER_NAMES if any(name in entry.metrics for entry in entries)]
    rows = []
    for rank, entry in enumerate(entries, 1):
        row: dict[str, Any] = {"rank": rank if np.isfinite(entry.log_loss) else None}
        row |= {key: entry.keys.get(key) for key in keys}
        row |= {name: entry.metrics.get(name) for name in [*METRICS, *of_order]}
        row |= _gap_to_best(entry, entries[0])
        row["status"] = entry.record.status
        row["source"] = entry.record.source
        row["message"] = entry.record.message
        row["run_id"] = entry.run_id
        row["validated_with"] = entry.validation if entry.record.dataset else None
        row["rows"] = entry.record.rows
        rows.append(row)
    return pd.DataFrame(rows).astype({"rank": "Int64", "rows": "Int64"})


def _sort_key(entry: Entry) -> tuple[float, bool, float]:
    """Order runs by their loss. Among equal losses, a converged fit comes first."""
    is_unconverged = entry.record.status != "converged"
    return round(entry.log_loss, TIE_DECIMALS), is_unconverged, entry.log_loss


def _gap_to_best(entry: Entry, best: Entry) -> dict[str, Any]:
    """Measure the gap, and test it by a paired t-test at 5% if both runs had the same folds."""
    gap: dict[str, Any] = {"difference": None, "difference_se": None, "within_noise": None}
    if not np.isfinite(entry.log_loss):
        return gap
    gap["difference"] = round(entry.log_loss - best.log_loss, SHOWN_DECIMALS)
    if entry.has_folds_of(best):
        paired = entry.minus(best)
        gap["difference_se"] = round(paired.se, SHOWN_DECIMALS)
        gap["within_noise"] = bool(paired.low <= 10**-TIE_DECIMALS)
    return gap
