"""Time the commands that put a model to use, on the loans table.

uv run python benchmarks/in_use.py

Each time is the median of three runs.
"""

import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from commands import Cost, measure_logitlab, median_of_runs
from job_files import loans

TRAINING_ROWS = 100_000  # the model is trained on so many rows, and all the others are new to it
# The column `c3` is a category of five levels.
COMMANDS = [
    "predict ../new.csv",
    "predict ../new.csv --reasons 3 --drift drift.json --output reasons.csv",
    "evaluate ../new.csv",
    "evaluate ../new.csv evaluation.by=c3",
    "recalibrate ../new.csv --out recalibrated",
    "export --sql postgres",
]


def measure_afresh(project: Path, trained: Path, command: str) -> Cost:
    """Each run finds the project as training left it, so that none finds its work done."""
    shutil.rmtree(project)
    shutil.copytree(trained, project)
    return measure_logitlab(project, *command.split())


def main() -> None:
    rows = loans(np.random.default_rng(0), scale=1.0)
    with TemporaryDirectory() as folder:
        rows[:TRAINING_ROWS].to_csv(Path(folder, "old.csv"), index=False)
        rows[TRAINING_ROWS:].to_csv(Path(folder, "new.csv"), index=False)
        project = Path(folder, "project")
        project.mkdir()
        measure_logitlab(project, "run", "../old.csv", "--target", "y")
        trained = shutil.copytree(project, Path(folder, "trained"))
        print("| Command | Time, s | Memory, MB |\n|---|--:|--:|")
        for command in COMMANDS:
            cost = median_of_runs(partial(measure_afresh, project, trained, command))
            print(f"| `{command}` | {cost.seconds:.1f} | {cost.peak_megabytes:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
