"""Training on Dask and streaming prediction, from one to ten million rows of 40 columns.

uv run --extra cluster --with dask-glm python benchmarks/scale.py
"""

import pickle
import time
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from commands import logitlab
from scipy.special import expit

from logitlab.cli import main as cli
from logitlab.cluster import rows
from logitlab.cluster.session import connected

COLUMNS, FILE_ROWS, WORKER_MEMORY = 40, 250_000, "400MB"
BETA = np.random.default_rng(0).normal(0, 0.3, COLUMNS)


def write_files(folder: Path, millions: int) -> None:
    for i in range(len(list(folder.iterdir())), millions * 1_000_000 // FILE_ROWS):
        rng = np.random.default_rng(i)
        X = rng.normal(size=(FILE_ROWS, COLUMNS))
        frame = pd.DataFrame(X).add_prefix("x").assign(y=rng.random(FILE_ROWS) < expit(X @ BETA))
        frame.to_parquet(folder / f"{i:03}.parquet", row_group_size=25_000, use_dictionary=False)


def train(root: Path) -> tuple[float, list[tuple[float, int, int]]]:
    """The whole run's seconds; and each pass's seconds, and its bytes for a file, out and back."""
    passes, total = [], rows.ClusterRows.total

    def counted(own: rows.ClusterRows, kernel: Any) -> Any:
        start, sums = time.perf_counter(), total(own, kernel)
        sizes = (len(pickle.dumps(message)) for message in ((own.part, kernel), sums))
        passes.append((time.perf_counter() - start, *sizes))
        return sums

    words = ["run", "parts", "--target", "y", "compute=dask", "compute.workers=2"]
    words += [f"compute.memory_limit={WORKER_MEMORY}", "validation=none", "tracking.enabled=false"]
    start, log = time.perf_counter(), StringIO()
    with (
        chdir(root),
        patch.object(rows.ClusterRows, "total", counted),
        redirect_stdout(log),
        redirect_stderr(log),
    ):
        assert cli(words) == 0, log.getvalue()
    seconds, found = time.perf_counter() - start, pd.read_csv(root / "results/coefficients.csv")[1:]
    assert ((found.estimate - BETA) / found.se).abs().max() < 4.5
    return seconds, passes


def read_with_ones(file: Path) -> np.ndarray:
    return pd.read_parquet(file).assign(y=1.0).to_numpy()


def read_outcome(file: Path) -> np.ndarray:
    return pd.read_parquet(file, columns=["y"])["y"].to_numpy(float)


def dask_glm(folder: Path) -> str:
    """Reading and fitting alone, with all rows held in the workers' memory."""
    try:
        import dask
        import dask.array as da
        from dask_glm.algorithms import lbfgs
    except ImportError:
        return "not installed"
    files = sorted(folder.iterdir())
    X, y = (
        da.concatenate([da.from_delayed(dask.delayed(read)(f), shape, float) for f in files])
        for read, shape in (
            (read_with_ones, (FILE_ROWS, COLUMNS + 1)),
            (read_outcome, (FILE_ROWS,)),
        )
    )
    with (
        connected(None, 2) as client,
        dask.config.set(scheduler=client),
        warnings.catch_warnings(action="ignore"),
    ):
        start = time.perf_counter()
        beta = lbfgs(*dask.persist(X, y), regularizer=None, tol=1e-8)
        assert np.abs(beta[:-1] - BETA).max() < 0.02
        return f"{time.perf_counter() - start:.0f}"


def main() -> None:
    print(
        "| Rows | Whole run, s | Passes | In passes, s | dask-glm, s | Predict, s | Predict, MB |"
    )
    print("|---" * 7 + "|")
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "parts")).mkdir()
        for millions in (1, 3, 10):
            write_files(folder, millions)
            seconds, passes = train(Path(scratch))
            predict = logitlab(scratch, "predict", folder, "--output", "scored.parquet")
            print(
                f"| {millions} million | {seconds:.0f} | {len(passes)} | "
                f"{sum(own[0] for own in passes):.1f} | {dask_glm(folder)} | "
                f"{predict[0]:.0f} | {predict[1]:.0f} |",
                flush=True,
            )
    print("\nEach pass as (seconds, bytes to a file's task, bytes back):")
    print([(round(seconds, 2), out, back) for seconds, out, back in passes])


if __name__ == "__main__":
    main()
