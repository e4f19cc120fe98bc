"""Time a default run on each sample, and the checks on a million rows.

uv run python benchmarks/pipeline.py [FOLDER WITH adult.csv.gz]
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import workloads
from commands import measure_logitlab
from tables import as_table, project_settings

from logitlab.checks import run_checks

SAMPLE_NAMES = ["breast_cancer", "digits", "penguins", "spambase"]


def time_runs(adult_folders: list[str]) -> None:
    arguments_by_name = {name: [f"data={name}"] for name in SAMPLE_NAMES}
    for folder in adult_folders:
        adult_file = Path(folder, "adult.csv.gz").resolve()
        arguments_by_name["adult"] = [str(adult_file), "--target", "income"]
    print("| Data | First run, s | With the MLflow store in place, s |\n|---|---|---|")
    for name, arguments in arguments_by_name.items():
        with TemporaryDirectory() as folder:
            first = measure_logitlab(folder, "run", *arguments, "seed=0")
            # With another seed this is a new run, which the store does not have yet.
            second = measure_logitlab(folder, "run", *arguments, "seed=1")
        print(f"| {name} | {first.seconds:.1f} | {second.seconds:.1f} |", flush=True)


def time_checks() -> None:
    X, y, _ = workloads.w1()
    settings = project_settings()
    table = as_table(X, y, settings)
    start = time.perf_counter()
    run_checks(table, settings)
    seconds = time.perf_counter() - start
    print(f"\nAll checks on {len(table):,} rows by {X.shape[1]} columns: {seconds:.1f} s")


if __name__ == "__main__":
    time_runs(sys.argv[1:])
    time_checks()
