"""Time training on Dask and streaming prediction, on millions of rows of 40 columns.

uv run --extra cluster --group benchmarks --with dask-glm python benchmarks/scale.py --millions 1 10

Each time is that of a whole process, and is the median of three runs.
"""

import json
import pickle
import shutil
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from commands import Cost, measure_logitlab, measure_python, median_of_runs
from scipy.special import expit
from usual_scale import BETA_FILE

from logitlab.cli import main as cli
from logitlab.pipeline.cluster import rows

# Without -P, a library that dask-glm imports would take our coverage.py for the package.
PEERS = ["-P", Path(__file__).with_name("usual_scale.py").absolute()]
PASSES_FILE = "passes.json"
COLUMNS = 40
FILE_ROWS = 250_000
WORKERS = 2
WORKER_MEMORY = "400MB"  # so that the largest data set is four times the cluster's memory
BETA = np.random.default_rng(0).normal(0, 0.3, COLUMNS)
# A time counts only if the fit is right. Chance alone almost never exceeds these limits.
MOST_STANDARD_ERRORS = 4.5
MOST_ABSOLUTE_ERROR = 0.02  # for dask-glm, which gives no standard errors

TRAINING = [
    *["run", "parts", "--target", "y", "validation=none", "tracking.enabled=false"],
    *["compute=dask", f"compute.workers={WORKERS}", f"compute.memory_limit={WORKER_MEMORY}"],
]


def write_files(folder: Path, millions: int) -> None:
    """Add files to the folder until it holds this many million rows."""
    existing_files = len(list(folder.iterdir()))
    for number in range(existing_files, millions * 1_000_000 // FILE_ROWS):
        rng = np.random.default_rng(number)
        X = rng.normal(size=(FILE_ROWS, COLUMNS))
        y = rng.random(FILE_ROWS) < expit(X @ BETA)
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
        path = folder / f"{number:03}.parquet"
        frame.to_parquet(path, row_group_size=25_000, use_dictionary=False)


def train_and_record_passes() -> None:
    """Run logitlab here, and save the cost of each pass that the workers really make.

    A pass that is asked for twice is made once. The first pass also encodes the files.
    """
    passes = []
    unmeasured = rows.map_in_order

    def measured(client: Any, function: Any, files: Any, *arguments: Any) -> Iterator[Any]:
        start = time.perf_counter()
        sums = list(unmeasured(client, function, files, *arguments))
        seconds = time.perf_counter() - start
        passes.append([seconds, len(pickle.dumps(arguments)), len(pickle.dumps(sums[0]))])
        return iter(sums)

    with patch.object(rows, "map_in_order", measured):
        assert cli(TRAINING) == 0
    Path(PASSES_FILE).write_text(json.dumps(passes))


def train(root: Path) -> Cost:
    shutil.rmtree(root / "results", ignore_errors=True)
    cost = measure_python(root, Path(__file__).absolute(), "--train-once")
    slopes = pd.read_csv(root / "results/coefficients.csv")[1:]
    assert ((slopes.estimate - BETA) / slopes.se).abs().max() < MOST_STANDARD_ERRORS
    return cost


def train_peer(root: Path) -> Cost:
    cost = measure_python(root, *PEERS, "train", "parts", WORKERS)
    assert np.abs(np.load(root / BETA_FILE)[:-1] - BETA).max() < MOST_ABSOLUTE_ERROR
    return cost


def predict(root: Path) -> Cost:
    (root / "ours.parquet").unlink(missing_ok=True)
    return measure_logitlab(root, "predict", "parts", "--output", "ours.parquet")


def predict_peer(root: Path) -> Cost:
    (root / "peer.parquet").unlink(missing_ok=True)
    model = "results/coefficients.csv"
    cost = measure_python(root, *PEERS, "predict", "parts", model, "peer.parquet")
    ours = pd.read_parquet(root / "ours.parquet", columns=["probability_true"])
    theirs = pd.read_parquet(root / "peer.parquet", columns=["probability"])
    assert np.allclose(ours, theirs)
    return cost


def print_tables(sizes: list[int]) -> None:
    jobs = [
        ("Train", train, "dask-glm", train_peer),
        ("Predict", predict, "Polars", predict_peer),
    ]
    print("| Job | Rows | logitlab, s | logitlab, MB | Peer | Peer, s | Peer, MB |")
    print("|---|---|--:|--:|---|--:|--:|")
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "parts").mkdir()
        for millions in sorted(sizes):
            write_files(root / "parts", millions)
            for job, measure, peer, measure_peer in jobs:
                ours = _cells(median_of_runs(partial(measure, root)))
                theirs = "not installed |"
                if find_spec(peer.lower().replace("-", "_")):
                    theirs = _cells(median_of_runs(partial(measure_peer, root)))
                print(f"| {job} | {millions} million | {ours} | {peer} | {theirs} |", flush=True)
        encoding, *passes = json.loads((root / PASSES_FILE).read_text())
    print(f"\nThe last run encoded the files in {encoding[0]:.1f} s, and made these passes.\n")
    print("| Pass | Time, s | Bytes to a file's task | Bytes back |\n|--:|--:|--:|--:|")
    for number, (seconds, sent, received) in enumerate(passes, start=1):
        print(f"| {number} | {seconds:.2f} | {sent:,} | {received:,} |")


def _cells(cost: Cost) -> str:
    return f"{cost.seconds:.1f} | {cost.peak_megabytes:,.0f}"


if __name__ == "__main__":
    parser = ArgumentParser(description="Time training on Dask and streaming prediction.")
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 3, 10], help="of rows")
    parser.add_argument("--train-once", action="store_true", help="the step that is timed")
    given = parser.parse_args()
    if given.train_once:
        train_and_record_passes()
    else:
        print_tables(given.millions)
