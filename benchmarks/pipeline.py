"""Time a default run on each sample, and the checks on a million rows.

uv run python benchmarks/pipeline.py [FOLDER WITH adult.csv.gz]
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import workloads
from commands import logitlab

from logitlab.checks import run_checks
from logitlab.io.raw_table import RawTable
from logitlab.table.loading import table_from
from logitlab.workspace.project import Project
from logitlab.workspace.settings import Request, composed


def runs() -> None:
    data = {name: [f"data={name}"] for name in ("breast_cancer", "digits", "penguins", "spambase")}
    for folder in sys.argv[1:]:
        data["adult"] = [str(Path(folder, "adult.csv.gz").resolve()), "--target", "income"]
    print("| Data | First run, s | With the MLflow store in place, s |\n|---|---|---|")
    for name, words in data.items():
        with TemporaryDirectory() as folder:
            first, later = (logitlab(folder, "run", *words, f"seed={seed}")[0] for seed in (0, 1))
        print(f"| {name} | {first:.1f} | {later:.1f} |", flush=True)


def checks() -> None:
    X, y, _ = workloads.w1()
    request = Request([], {"path": "w1", "target": "y"})
    settings = request.settings(composed(Project.find(), request))
    cells = RawTable(pd.DataFrame(X).add_prefix("x").assign(y=y), "w1")
    table, start = table_from(cells, settings.data, "impute"), time.perf_counter()
    run_checks(table, settings)
    print(f"\nAll checks on {len(table):,} rows by 50 columns: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    runs()
    checks()
