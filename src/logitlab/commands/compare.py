"""Rank past runs, separately for each data set and each kind of validation."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from logitlab.errors import UserError
from logitlab.evaluation.comparison import Entry, ranked
from logitlab.sweep.leaderboard import Leaderboard, publish_standings
from logitlab.tracking.runs import COMPARISON, PARENT, as_entry
from logitlab.tracking.store import Store
from logitlab.workspace.project import Project
from logitlab.workspace.results import require_publishable

MOST_CURVES = 30
UNTOLD = ("penalty.used", "data.path")  # they follow from what is shown


def compare(project: Project, experiment: str, wanted: list[str], out: Path | None) -> None:
    """`wanted` holds the starts of ids, of runs or of their sweeps."""
    out = out or project.outputs / "compare"
    require_publishable(out, ["leaderboard.csv", "loss_curves.png"])
    store = Store.of(project.home)
    with store.explaining():
        found = store.client.get_experiment_by_name(experiment)
        runs = [
            run
            for run in (store.runs([found.experiment_id], {}) if found else [])
            if COMPARISON in run.data.tags and run.info.status in ("FINISHED", "FAILED")
        ]
        if starts := tuple(wanted):
            runs = [
                run
                for run in runs
                if run.info.run_id.startswith(starts)
                or run.data.tags.get(PARENT, "").startswith(starts)
            ]
        entries = [_told(entry) for entry in map(as_entry, runs) if "dataset" in entry.about]
        if not entries:
            raise UserError(f'There are no such runs in the experiment "{experiment}" of {store}.')
        standings = Leaderboard(ranked(entries))
        leaders = [entry for group in standings.groups for entry in group[:MOST_CURVES]]
        curves = {id(entry): _curve(store, entry) for entry in leaders}
    with TemporaryDirectory() as scratch:
        publish_standings(standings.write(Path(scratch), curves), out)
    print(f"{standings}\n\nResults: {out} (leaderboard.csv and plots)")


def _told(entry: Entry) -> Entry:
    return replace(entry, keys={key: v for key, v in entry.keys.items() if key not in UNTOLD})


def _curve(store: Store, entry: Entry) -> pd.DataFrame:
    history = store.client.get_metric_history(entry.run_id, "val_log_loss")
    return pd.DataFrame({"val_log_loss": {m.step: m.value for m in history}}).sort_index()
