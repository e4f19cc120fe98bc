"""Time whole jobs beside the script that they replace, and everyday commands beside a release.

uv run --group benchmarks python benchmarks/whole_jobs.py [--data FOLDER] [--scale 0.1] [NAME ...]
"""

import json
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from commands import Cost, measure_afresh, measure_logitlab, measure_python, median_of_runs
from everyday import print_everyday_table
from job_files import JOBS

USUAL_JOB = Path(__file__).with_name("usual_job.py").resolve()
# Each job has the solver that suits its shape, and the ratio that we aim for.
SOLVERS_AND_AIMS = {
    "loans": ("lbfgs", 4),
    "shops": ("newton-cholesky", 2.5),
    "tickets": ("newton-cg", 4),
    "genes": ("lbfgs", 2),
    "products": ("lbfgs", 1.5),
    "survey": ("lbfgs", 2),
    "merchants": ("newton-cg", 2),
}
AIM_OF_PREDICT = 4


def print_row(name: str, script: Cost, ours: Cost, aim: float) -> None:
    ratio = script.seconds / ours.seconds
    verdict = f"{aim}" if ratio >= aim else f"{aim}, missed"
    print(
        f"| {name} | {script.seconds:.1f} | {ours.seconds:.1f} | {ours.peak_megabytes:,.0f} "
        f"| {ratio:.2f} | {verdict} |",
        flush=True,
    )


def measure_script(folder: Path, *arguments: object) -> Cost:
    """Give the script the better of one BLAS thread and all, since either can be far faster."""
    run = partial(measure_python, folder, USUAL_JOB, *arguments)
    one_thread = {"OPENBLAS_NUM_THREADS": "1"}
    on_one = run(variables=one_thread)
    on_all = run(most_seconds=on_one.seconds)
    best, variables = (on_all, {}) if on_all.seconds < on_one.seconds else (on_one, one_thread)
    known = [best]
    return median_of_runs(lambda: known.pop() if known else run(variables=variables))


def time_job(name: str, file: Path, folder: Path) -> None:
    """Run logitlab with its defaults. The script then tunes a penalty only if logitlab did."""
    solver, aim = SOLVERS_AND_AIMS[name]
    project = folder / "project"
    project.mkdir()
    ours = measure_afresh(project, "run", file, "--target", "y")
    measure_logitlab(project, "run", file, "--target", "y")  # This one leaves its results.
    penalty = json.loads((project / "results" / "run.json").read_bytes())["penalty"]
    tuning = ["--tune"] if penalty["tuned"] else []
    print_row(name, measure_script(folder, "train", file, solver, *tuning), ours, aim)
    if name == "loans":
        ours = measure_afresh(project, "predict", file)
        script = measure_script(folder, "predict", file)
        print_row("predict on loans", script, ours, AIM_OF_PREDICT)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*JOBS, "everyday"])
    parser.add_argument("--data", type=Path, help="a folder with NAME.csv, in place of new files")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    args = parser.parse_args()
    print("| Job | Script, s | logitlab, s | logitlab, MB | Ratio | Aim |")
    print("|---|--:|--:|--:|--:|---|")
    for name in (name for name in args.names if name in JOBS):
        with TemporaryDirectory() as folder:
            file = Path(args.data or folder, f"{name}.csv").resolve()
            if not args.data:
                JOBS[name](np.random.default_rng(0), args.scale).to_csv(file, index=False)
            time_job(name, file, Path(folder))
    if "everyday" in args.names:
        print_everyday_table()


if __name__ == "__main__":
    main()
