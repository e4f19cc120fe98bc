"""Time the commands that put a model to use, on the loans table.

uv run python benchmarks/in_use.py

Each time is the median of three runs.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from commands import measure_afresh, measure_logitlab
from job_files import loans

TRAINING_ROWS = 100_000  # the model is trained on so many rows, and all the others are new to it
# The column `c3` is a category of five levels.
COMMANDS = [
    "predict NEW",
    "predict NEW --reasons 3 --drift drift.json --output reasons.csv",
    "evaluate NEW",
    "evaluate NEW evaluation.by=c3",
    "recalibrate NEW --out recalibrated",
    "export --sql postgres",
]


def main() -> None:
    rows = loans(np.random.default_rng(0), scale=1.0)
    with TemporaryDirectory() as folder:
        rows[:TRAINING_ROWS].to_csv(Path(folder, "old.csv"), index=False)
        rows[TRAINING_ROWS:].to_csv(Path(folder, "new.csv"), index=False)
        project = Path(folder, "project")
        project.mkdir()
        measure_logitlab(project, "run", "../old.csv", "--target", "y")
        print("| Command | Time, s | Memory, MB |\n|---|--:|--:|")
        for command in COMMANDS:
            words = [Path(folder, "new.csv") if word == "NEW" else word for word in command.split()]
            cost = measure_afresh(project, *words)
            print(f"| `{command}` | {cost.seconds:.1f} | {cost.peak_megabytes:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
