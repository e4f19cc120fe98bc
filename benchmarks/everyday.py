"""Time the everyday commands in a clone of the last commit, and in one of the first release."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from commands import RUNS

ROOT = Path(__file__).parents[1]
RELEASE = "caa059c"
NINE_TRIALS = ["data=digits", "optimizer=gd", "optimizer.lr=0.1,0.3,1", "strategy=softmax,ovr,ovo"]
# The commands run in this order in each clone. Each has the ratio that we aim for.
COMMANDS = {
    "`dvc repro`, all stages": (["dvc", "repro"], 2),
    "`dvc repro`, nothing to do": (["dvc", "repro"], 3),
    "`logitlab run`": (["logitlab", "run", "seed=1"], 1.8),
    "Nine trials on digits": (["logitlab", "sweep", *NINE_TRIALS], 3),
}
SERVED_ROW, AIM_OF_SERVED_ROW = "One served row", 10
TIME_ONE_ROW = """
import timeit, pandas
from logitlab.recipe.serving import _load_pyfunc
scorer = _load_pyfunc("results/model.json")
row = pandas.read_csv("data/breast_cancer.csv")[:1]
print(min(timeit.repeat(lambda: scorer.predict(row), number=5, repeat=10)) / 5)
"""


def run(clone: Path, *command: object) -> str:
    """Run a command with the clone's own code and this environment's libraries."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "PYTHONPATH": str(clone / "src")}
    words = list(map(str, command))
    done = subprocess.run(words, cwd=clone, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def seconds_at(commit: str) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        clone = Path(folder)
        run(clone, "git", "clone", "--quiet", ROOT, ".")
        run(clone, "git", "checkout", "--quiet", commit)
        run(clone, sys.executable, "-m", "compileall", "-q", "src")
        seconds = {}
        for name, (command, _) in COMMANDS.items():
            start = time.perf_counter()
            run(clone, *command)
            seconds[name] = time.perf_counter() - start
        seconds[SERVED_ROW] = float(run(clone, sys.executable, "-c", TIME_ONE_ROW))
        return seconds


def median_seconds_at(commit: str) -> dict[str, float]:
    runs = [seconds_at(commit) for _ in range(RUNS)]
    return {name: median(seconds[name] for seconds in runs) for name in runs[0]}


def print_everyday_table() -> None:
    released = median_seconds_at(RELEASE)
    now = median_seconds_at(run(ROOT, "git", "rev-parse", "HEAD").strip())
    aims = {name: aim for name, (_, aim) in COMMANDS.items()} | {SERVED_ROW: AIM_OF_SERVED_ROW}
    print("\n| Command | Version 0.1.0, s | Now, s | Ratio | Aim |\n|---|--:|--:|--:|---|")
    for name, aim in aims.items():
        ratio = released[name] / now[name]
        verdict = f"{aim}" if ratio >= aim else f"{aim}, missed"
        print(f"| {name} | {released[name]:.3g} | {now[name]:.3g} | {ratio:.1f} | {verdict} |")
