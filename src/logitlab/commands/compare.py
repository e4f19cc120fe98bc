"""`logitlab compare` ranks past runs, separately for each data set and kind of validation."""

from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.analysis.evaluation.leaderboard import ranked
from logitlab.errors import UserError
from logitlab.pipeline.sweep.leaderboard import Leaderboard, publish_leaderboard
from logitlab.pipeline.tracking.history import past_entries, validation_curve
from logitlab.pipeline.tracking.store import Store
from logitlab.pipeline.workspace.ownership import LEADERBOARD_FILES
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.results import require_publishable
from logitlab.pipeline.workspace.settings import load_settings

MOST_CURVES = 30  # for each ranked list, because every curve is one more request to the store


def compare(project: Project, experiment: str | None, id_prefixes: list[str], out: Path) -> None:
    """Rank the runs whose id, or whose sweep's id, has one of the prefixes. With none, rank all."""
    experiment = experiment or load_settings(project).tracking.experiment
    require_publishable(out, LEADERBOARD_FILES)
    store = Store.of(project.home)
    with store.explaining():
        entries = past_entries(store, experiment, id_prefixes)
        if not entries:
            raise UserError(f'There are no such runs in the experiment "{experiment}" of {store}.')
        leaderboard = Leaderboard(ranked(entries))
        leaders = [entry for group in leaderboard.groups for entry in group[:MOST_CURVES]]
        curves = {entry: validation_curve(store, entry.run_id) for entry in leaders}
    with TemporaryDirectory() as scratch:
        publish_leaderboard(leaderboard.write(Path(scratch), curves), out)
    print(f"{leaderboard}\n\nResults: {out} (leaderboard.csv and plots)")
