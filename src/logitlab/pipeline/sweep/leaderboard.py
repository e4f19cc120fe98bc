"""Present ranked runs as `leaderboard.csv`, as plots and as text."""

import io
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from logitlab.analysis.evaluation.leaderboard import (
    Entry,
    distinct_heading,
    leaderboard,
    varying_keys,
)
from logitlab.data.formats.writing import write_csv
from logitlab.errors import UserError
from logitlab.pipeline.sweep.plan import TRIALS_FOLDER
from logitlab.pipeline.workspace.ownership import is_leaderboard_file, plot_name
from logitlab.pipeline.workspace.results import publish

SETTING_PLOT_INCHES = (5.5, 3.6)
MOST_SUMMARY_LINES = 10  # more would push the rest of an MLflow page out of sight

MOST_ROWS = 20  # this fits on one screen, and leaderboard.csv has every row
MOST_FAILURES = 3  # trials that fail mostly fail for the same few reasons
ID_LENGTH = 8  # `promote` and `compare` accept the start of an id
CONSOLE_WIDTH = 400  # wide enough that Rich never wraps a cell
FAILED_STATUSES = ["failed", "diverged", "separated"]


@dataclass(frozen=True)
class Leaderboard:
    """A leaderboard has one list of runs, best first, for each data set and kind of validation."""

    groups: list[list[Entry]]

    @property
    def winner(self) -> Entry | None:
        """Return the best run. Several lists have no winner, as their scores do not compare."""
        best = self.groups[0][0]
        return best if len(self.groups) == 1 and best.is_scored else None

    def __str__(self) -> str:
        parts = [
            _ranked_list_as_text(group, distinct_heading(group, self.groups))
            for group in self.groups
        ]
        if len(parts) > 1:
            parts.append("Runs on other rows, or validated another way, are not ranked together.")
        return "\n\n".join(parts)

    def summary(self) -> str:
        """List the best runs of each ranked list, as plain text that reads well as Markdown."""
        paragraphs = []
        for group in self.groups:
            paragraphs.append(distinct_heading(group, self.groups))
            paragraphs.append("\n".join(_summary_lines(group)))
        return "\n\n".join(paragraphs).strip()

    def write(self, folder: Path, curves: dict[Entry, pd.DataFrame]) -> list[Path]:
        """Write the table and the plots into an empty folder, and return the files."""
        keys = varying_keys([entry for group in self.groups for entry in group])
        tables = [leaderboard(group, keys) for group in self.groups]
        write_csv(pd.concat(tables), folder / "leaderboard.csv")
        for number, (group, table) in enumerate(zip(self.groups, tables, strict=True), 1):
            ending = f"_{number}.png" if len(tables) > 1 else ".png"
            _write_plots(group, table, curves, folder, ending)
        return sorted(folder.iterdir())


def publish_leaderboard(files: list[Path], out: Path) -> None:
    """Replace the folder's leaderboard and its plots, and leave other results as they are."""
    if (out / TRIALS_FOLDER).exists() and (out / "model.json").exists():
        raise UserError(
            f"{out} holds a sweep's best model, which would pass for the best of this "
            "leaderboard. Give another --out."
        )
    publish(files, out, keep=lambda name: not is_leaderboard_file(name))


def _write_plots(
    group: list[Entry],
    table: pd.DataFrame,
    curves: dict[Entry, pd.DataFrame],
    folder: Path,
    ending: str,
) -> None:
    """Plot the loss curves of one ranked list, and its log-loss against each varying setting."""
    from logitlab.report import sweep_plots  # Matplotlib is slow to import
    from logitlab.report.figures import write_png

    keys = varying_keys(group)
    labelled_curves = {
        _label(entry, keys): curves[entry] for entry in group if entry in curves and entry.is_scored
    }
    if not labelled_curves:
        return
    write_png(
        partial(sweep_plots.overlaid_curves, labelled_curves), folder / f"loss_curves{ending}"
    )
    for key in keys:
        file = folder / (plot_name(key) + ending)
        write_png(partial(sweep_plots.against_key, table, key), file, SETTING_PLOT_INCHES)


def _summary_lines(group: list[Entry]) -> list[str]:
    keys = varying_keys(group)
    leaders = group[:MOST_SUMMARY_LINES]
    rows = leaderboard(leaders, []).to_dict("records")
    lines = []
    for rank, (entry, row) in enumerate(zip(leaders, rows, strict=True), 1):
        facts = [entry.record.status]
        if entry.is_scored:
            facts.insert(0, f"log-loss {entry.log_loss:.4f}")
        if rank > 1 and row["within_noise"] is True:
            facts.append("within noise of the best")
        lines.append(f"{rank}. {_label(entry, keys)}: {', '.join(facts)}")
    return lines


def _label(entry: Entry, keys: list[str]) -> str:
    return " ".join(f"{key}={entry.keys.get(key)}" for key in keys) or "the run"


def _ranked_list_as_text(group: list[Entry], title: str) -> str:
    """Give the heading, the table of the best runs, and remarks on the rest."""
    keys = varying_keys(group)
    board = leaderboard(group, keys)
    lines = [title] if title else []
    lines += _table_lines(board.head(MOST_ROWS), keys)
    lines += _remarks(board)
    return "\n".join(lines)


def _table_lines(board: pd.DataFrame, keys: list[str]) -> list[str]:
    headings = ["", *keys, "log-loss", "behind by", "within noise", "ROC AUC", "status", "run"]
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in board.to_dict("records"):
        table.add_row(*map(Text, _cells(row, keys)))  # Rich would read "[red]" in a str as markup
    text = io.StringIO()
    Console(file=text, width=CONSOLE_WIDTH, force_jupyter=False, color_system=None).print(table)
    return [line.rstrip() for line in text.getvalue().splitlines()]


def _cells(row: dict[str, Any], keys: list[str]) -> list[str]:
    behind_by = ""
    if row["rank"] != 1:
        behind_by = _formatted(row["difference"]) + _formatted(row["difference_se"], " ± {:.4f}")
    return [
        _formatted(row["rank"], "{:.0f}"),
        *(_formatted(row[key], "{:.30}") for key in keys),
        _formatted(row["log_loss"]),
        behind_by,
        {True: "yes", False: "no"}.get(row["within_noise"], ""),
        _formatted(row["roc_auc"]),
        row["status"],
        row["run_id"][:ID_LENGTH],
    ]


def _remarks(board: pd.DataFrame) -> list[str]:
    remarks = []
    is_within_noise = board["within_noise"].eq(True)
    if len(board) > MOST_ROWS:
        hidden = len(board) - MOST_ROWS
        remarks.append(f"... and {hidden} more. In all, {is_within_noise.sum()} are within noise.")
    sound_ranks = board["rank"][is_within_noise & (board["status"] == "converged")].tolist()
    if sound_ranks and sound_ranks[0] > 1:
        remarks.append(f"The best has not converged. Number {sound_ranks[0]} has, within noise.")
    failures = board["message"][board["status"].isin(FAILED_STATUSES)].unique()
    return remarks + [f"\n{message}" for message in failures[:MOST_FAILURES]]


def _formatted(value: object, template: str = "{:.4f}") -> str:
    return "" if pd.isna(value) else template.format(value)
