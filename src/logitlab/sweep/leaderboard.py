"""A leaderboard as text, as `leaderboard.csv` and as plots."""

import io
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from logitlab.errors import UserError
from logitlab.evaluation.comparison import Entry, heading, leaderboard
from logitlab.io.writing import write_csv
from logitlab.workspace.ownership import is_standings_file, plot_name
from logitlab.workspace.results import publish

MOST_SHOWN = 20
TRIALS_FOLDER = ".trials"


@dataclass(frozen=True)
class Leaderboard:
    groups: list[list[Entry]]  # one for each data set, best first

    @property
    def winner(self) -> Entry | None:
        """There is none across data sets."""
        best = self.groups[0][0]
        return best if len(self.groups) == 1 and "log_loss" in best.metrics else None

    @cached_property
    def keys(self) -> list[str]:
        return _varying([entry for group in self.groups for entry in group])

    def __str__(self) -> str:
        parts = [self._text(group) for group in self.groups]
        if len(parts) > 1:
            parts.append(
                "Runs that differ in their data or kind of validation are not ranked together."
            )
        return "\n\n".join(parts)

    def write(self, folder: Path, curves: dict[int, pd.DataFrame]) -> list[Path]:
        """`curves` are by the id of their entry."""
        from logitlab.report import plots
        from logitlab.report.figures import write_png

        boards = [leaderboard(group, self.keys) for group in self.groups]
        write_csv(pd.concat(boards), folder / "leaderboard.csv")
        for i, (group, board) in enumerate(zip(self.groups, boards, strict=True), 1):
            keys, ending = _varying(group), f"_{i}.png" if len(boards) > 1 else ".png"
            named = {
                _label(entry, keys): curves[id(entry)]
                for entry in group
                if id(entry) in curves and "log_loss" in entry.metrics
            }
            if named:
                write_png(partial(plots.overlaid_curves, named), folder / f"loss_curves{ending}")
                for key in keys:
                    name = plot_name(key) + ending
                    write_png(partial(plots.against_key, board, key), folder / name, (5.5, 3.6))
        return sorted(folder.iterdir())

    def _text(self, group: list[Entry]) -> str:
        keys = _varying(group)
        board = leaderboard(group, keys)
        headings = ["", *keys, "log-loss", "behind by", "within noise", "ROC AUC", "status", "run"]
        table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in board.head(MOST_SHOWN).to_dict("records"):
            behind = _shown(row["difference"]) + _shown(row["difference_se"], " ± {:.4f}")
            cells = [
                _shown(row["rank"], "{:.0f}"),
                *(_shown(row[key], "{:.30}") for key in keys),
                _shown(row["log_loss"]),
                behind if row["rank"] != 1 else "",
                {True: "yes", False: "no"}.get(row["within_noise"], ""),
                _shown(row["roc_auc"]),
                row["status"],
                row["run_id"][:8],
            ]
            table.add_row(*map(Text, cells))
        text = io.StringIO()
        Console(file=text, width=400, force_jupyter=False, color_system=None).print(table)
        lines = [*filter(None, [heading(group)]), *map(str.rstrip, text.getvalue().splitlines())]
        if len(board) > MOST_SHOWN:
            close = board["within_noise"].eq(True).sum()
            lines.append(
                f"... and {len(board) - MOST_SHOWN} more. In all, {close} are within noise."
            )
        sound = board[board["within_noise"].eq(True) & (board["status"] == "converged")]
        if len(sound) and sound.index[0]:
            lines.append(
                f"The best has not converged. Number {sound.index[0] + 1} has, within noise."
            )
        failures = board["message"][board["status"].isin(["failed", "diverged", "separated"])]
        return "\n".join(lines + [f"\n{message}" for message in failures.unique()[:3]])


def publish_standings(files: list[Path], out: Path) -> None:
    """Replace the folder's leaderboard and its plots, and leave other results as they are."""
    if (out / TRIALS_FOLDER).exists() and (out / "model.json").exists():
        raise UserError(
            f"{out} holds a sweep's best model, which would pass for the best of this "
            "leaderboard. Give another --out."
        )
    publish(files, out, keep=lambda name: not is_standings_file(name))


def _varying(entries: list[Entry]) -> list[str]:
    keys = dict.fromkeys(key for entry in entries for key in entry.keys)
    return [key for key in keys if len({entry.keys.get(key) for entry in entries}) > 1]


def _label(entry: Entry, keys: list[str]) -> str:
    return " ".join(f"{key}={entry.keys.get(key)}" for key in keys) or "the run"


def _shown(value: object, form: str = "{:.4f}") -> str:
    return "" if pd.isna(value) else form.format(value)
