"""Show whether a search of 16 trials gets within noise of the best of a 48-point grid.

uv run python benchmarks/search.py [--seeds N]
"""

import argparse
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from logitlab.analysis.evaluation.leaderboard import Entry, leaderboard, ranked
from logitlab.pipeline.sweep.plan import Space
from logitlab.pipeline.sweep.search import open_search
from logitlab.pipeline.sweep.trial import Cache, Trial
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.settings import Request

FIXED = [
    "data=penguins",
    "validation=holdout",
    "optimizer=gd",
    "optimizer.epochs=50",
    "penalty=ridge",
]
GRID = [
    "optimizer.lr=0.001,0.00373,0.0139,0.0518,0.193,0.72,2.68,10",
    "penalty.strength=0.00001,0.0001,0.001,0.01,0.1,1",
]
SEARCH = [
    "optimizer.lr=tag(log,interval(0.001,10))",
    "penalty.strength=tag(log,interval(0.00001,1))",
    "search.trials=16",
]


def ranked_trials(words: list[str], cache: Cache) -> list[Entry]:
    """Run a sweep's trials with no tracking and no plots, and return them best first."""
    project = Project.find()
    request = Request(words)
    trial = Trial(project, request, cache, destination=None)
    with (
        redirect_stdout(StringIO()),
        redirect_stderr(StringIO()),
        open_search(Space.read(project.conf, request), trial) as search,
    ):
        outcomes = search(trial)
    (entries,) = ranked([outcome.entry for outcome in outcomes])
    return entries


def compare_on(seed: int, cache: Cache) -> dict[str, object]:
    """Run both on one holdout. The seed sets the holdout and the search's proposals."""
    words = [*FIXED, f"seed={seed}"]
    grid = ranked_trials([*words, *GRID], cache)
    search = ranked_trials([*words, *SEARCH], cache)
    gap = leaderboard([grid[0], search[0]], []).iloc[1]
    return {
        "seed": seed,
        "grid's best": grid[0].log_loss,
        "search's best": search[0].log_loss,
        "difference": gap["difference"],
        "standard error": gap["difference_se"],
        "within noise": gap["within_noise"],
        "better grid points": sum(entry.log_loss < search[0].log_loss for entry in grid),
        "grid points within noise": leaderboard(grid, [])["within_noise"].eq(True).sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    with TemporaryDirectory() as folder:
        cache = Cache(Path(folder) / "trials")
        rows = [compare_on(seed, cache) for seed in seeds]
    print(pd.DataFrame(rows).round(4).to_string(index=False))


if __name__ == "__main__":
    main()
