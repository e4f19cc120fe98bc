"""These are the peers of `scale.py`, for a folder of Parquet files whose last column is `y`.

python usual_scale.py train FOLDER WORKERS
python usual_scale.py predict FOLDER COEFFICIENTS OUTPUT

dask-glm only reads and fits, and holds all rows in the workers' memory. The Polars query only adds
a probability and a prediction: it has no flags, and does not look for drift.
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

BETA_FILE = "beta.npy"


def train(folder: Path, workers: int) -> None:
    """Save the coefficients, with the intercept last."""
    import dask
    import dask.array as da
    import pandas as pd
    import pyarrow.parquet as pq
    from dask_glm.algorithms import lbfgs

    from logitlab.pipeline.cluster.session import connected

    def read_predictors(file: Path) -> np.ndarray:
        """Ones take the place of the outcome. They are the intercept's column."""
        return pd.read_parquet(file).assign(y=1.0).to_numpy()

    def read_outcome(file: Path) -> np.ndarray:
        return pd.read_parquet(file, columns=["y"])["y"].to_numpy(float)

    def lazy_array(read: Any, file_shape: tuple[int, ...]) -> Any:
        parts = [dask.delayed(read)(file) for file in files]
        return da.concatenate([da.from_delayed(part, file_shape, float) for part in parts])

    files = sorted(folder.iterdir())
    each_file = pq.read_metadata(files[0])
    X = lazy_array(read_predictors, (each_file.num_rows, each_file.num_columns))
    y = lazy_array(read_outcome, (each_file.num_rows,))
    with connected(None, workers) as client, dask.config.set(scheduler=client):
        np.save(BETA_FILE, lbfgs(*dask.persist(X, y), regularizer=None, tol=1e-8))


def predict(folder: Path, coefficients: Path, output: Path) -> None:
    import polars as pl

    (_, intercept), *slopes = pl.read_csv(coefficients).select("term", "estimate").rows()
    logit = intercept + pl.sum_horizontal(slope * pl.col(term) for term, slope in slopes)
    rows = pl.scan_parquet(folder).with_columns(probability=1 / (1 + (-logit).exp()))
    scored = rows.with_columns(prediction=pl.col("probability") >= 0.5)
    scored.sink_parquet(output, compression="snappy")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] == "train":
        train(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        predict(*map(Path, sys.argv[2:]))
