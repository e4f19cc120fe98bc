"""Lay out one ranked list of runs for the terminal."""

import io
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from logitlab.analysis.evaluation.leaderboard import Entry, leaderboard, varying_keys

MOST_ROWS = 20  # this fits on one screen, and leaderboard.csv has every row
MOST_FAILURES = 3  # trials that fail mostly fail for the same few reasons
ID_LENGTH = 8  # `promote` and `compare` accept the start of an id
CONSOLE_WIDTH = 400  # wide enough that Rich never wraps a cell
FAILED_STATUSES = ["failed", "diverged", "separated"]


def ranked_list_as_text(group: list[Entry], title: str) -> str:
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
