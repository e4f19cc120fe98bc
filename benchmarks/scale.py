"""Time training on Dask and streaming prediction, from one to ten million rows of 40 columns.

uv run --extra cluster --with dask-glm python benchmarks/scale.py
"""

import pickle
import time
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from commands import measure_logitlab
from scipy.special import expit

from logitlab.cli import main as cli
from logitlab.pipeline.cluster import rows
from logitlab.pipeline.cluster.session import connected

COLUMNS = 40
FILE_ROWS = 250_000
WORKERS = 2
WORKER_MEMORY = "400MB"  # so that the largest data set is four times the cluster's memory
BETA = np.random.default_rng(0).normal(0, 0.3, COLUMNS)
# A time counts only if the fit is right. Chance alone almost never exceeds these limits.
MOST_STANDARD_ERRORS = 4.5
MOST_ABSOLUTE_ERROR = 0.02  # for dask-glm, which gives no standard errors


@dataclass(frozen=True)
class Pass:
    """One pass over all rows took this time, and these bytes travelled for each file."""

    seconds: float
    bytes_sent: int
    bytes_received: int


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


def train(root: Path) -> tuple[float, list[Pass]]:
    """Run logitlab on the files, and return the whole run's seconds and each pass's cost."""
    passes = []
    unmeasured_total = rows.ClusterRows.total

    def measured_total(cluster_rows: rows.ClusterRows, kernel: Any) -> Any:
        start = time.perf_counter()
        sums = unmeasured_total(cluster_rows, kernel)
        seconds = time.perf_counter() - start
        request = pickle.dumps((cluster_rows.encoded, kernel))
        passes.append(Pass(seconds, len(request), len(pickle.dumps(sums))))
        return sums

    settings = [
        "compute=dask",
        f"compute.workers={WORKERS}",
        f"compute.memory_limit={WORKER_MEMORY}",
        "validation=none",
        "tracking.enabled=false",
    ]
    log = StringIO()
    start = time.perf_counter()
    with (
        chdir(root),
        patch.object(rows.ClusterRows, "total", measured_total),
        redirect_stdout(log),
        redirect_stderr(log),
    ):
        assert cli(["run", "parts", "--target", "y", *settings]) == 0, log.getvalue()
    seconds = time.perf_counter() - start
    slopes = pd.read_csv(root / "results/coefficients.csv")[1:]
    assert ((slopes.estimate - BETA) / slopes.se).abs().max() < MOST_STANDARD_ERRORS
    return seconds, passes


def read_predictors(file: Path) -> np.ndarray:
    """Read a file with ones in place of its outcome. They are the intercept's column."""
    return pd.read_parquet(file).assign(y=1.0).to_numpy()


def read_outcome(file: Path) -> np.ndarray:
    return pd.read_parquet(file, columns=["y"])["y"].to_numpy(float)


def time_dask_glm(folder: Path) -> str:
    """Time dask-glm, which only reads and fits, and holds all rows in the workers' memory."""
    try:
        import dask
        import dask.array as da
        from dask_glm.algorithms import lbfgs
    except ImportError:
        return "not installed"

    def lazy_array(read: Any, file_shape: tuple[int, ...]) -> Any:
        parts = [dask.delayed(read)(file) for file in sorted(folder.iterdir())]
        return da.concatenate([da.from_delayed(part, file_shape, float) for part in parts])

    X = lazy_array(read_predictors, (FILE_ROWS, COLUMNS + 1))
    y = lazy_array(read_outcome, (FILE_ROWS,))
    with (
        connected(None, WORKERS) as client,
        dask.config.set(scheduler=client),
        warnings.catch_warnings(action="ignore"),
    ):
        start = time.perf_counter()
        beta = lbfgs(*dask.persist(X, y), regularizer=None, tol=1e-8)
        assert np.abs(beta[:-1] - BETA).max() < MOST_ABSOLUTE_ERROR
        return f"{time.perf_counter() - start:.0f}"


def main() -> None:
    print(
        "| Rows | Whole run, s | Passes | In passes, s | dask-glm, s | Predict, s | Predict, MB |"
    )
    print("|---|---|---|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "parts")
        folder.mkdir()
        for millions in (1, 3, 10):
            write_files(folder, millions)
            seconds, passes = train(Path(scratch))
            seconds_in_passes = sum(one_pass.seconds for one_pass in passes)
            predict = measure_logitlab(scratch, "predict", folder, "--output", "scored.parquet")
            print(
                f"| {millions} million | {seconds:.0f} | {len(passes)} | "
                f"{seconds_in_passes:.1f} | {time_dask_glm(folder)} | "
                f"{predict.seconds:.0f} | {predict.peak_megabytes:.0f} |",
                flush=True,
            )
    print("\n| Pass, s | Bytes to a file's task | Bytes back |\n|---|---|---|")
    for one_pass in passes:
        print(f"| {one_pass.seconds:.2f} | {one_pass.bytes_sent} | {one_pass.bytes_received} |")


if __name__ == "__main__":
    main()
