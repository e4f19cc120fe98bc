"""Measure how well each model predicts real tables, and how long it takes to fit.

    uv run --with interpret-core,lightgbm,optbinning python benchmarks/accuracy.py FOLDER

FOLDER holds NAME.train.csv and NAME.test.csv for each table, with the outcome `y` as 1 or 0.
Every model runs with its defaults on one thread. The time is the processor's, for one fit of the
training rows, with all that the model tunes. Results are kept in FOLDER, so a peer runs only once.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import argparse
import json
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

Result = tuple[np.ndarray, float]  # the probabilities of the test rows, and the seconds of the fit


def ours(override: str, path: Path, train: pd.DataFrame, test: pd.DataFrame) -> Result:
    from logitlab.analysis.fitting.dataset import MemoryDataset
    from logitlab.analysis.fitting.fit import fit_model
    from logitlab.pipeline.stages.prepare import prepared
    from logitlab.pipeline.workspace.project import Project
    from logitlab.pipeline.workspace.settings import Request, load_settings
    from logitlab.scoring.predictor import Predictor

    overrides = [override]
    settings = load_settings(Project.find(), Request(overrides, {"path": str(path), "target": "y"}))
    table = prepared(path, settings)
    start = time.process_time()
    model = fit_model(MemoryDataset(table, settings.features), settings).model()
    seconds = time.process_time() - start
    return Predictor(model).predict(test)["probability_1"].to_numpy(), seconds


def ebm(path: Path, train: pd.DataFrame, test: pd.DataFrame) -> Result:
    from interpret.glassbox import ExplainableBoostingClassifier

    start = time.process_time()
    model = ExplainableBoostingClassifier(n_jobs=1).fit(train.drop(columns="y"), train.y)
    return model.predict_proba(test)[:, 1], time.process_time() - start


def lightgbm(path: Path, train: pd.DataFrame, test: pd.DataFrame) -> Result:
    """The leaves and the rounds are chosen by five-fold cross-validation."""
    import lightgbm as lgb

    rows = train.drop(columns="y")
    types = {name: rows[name].astype("category").dtype for name in _categories(rows)}
    plain_names = partial(pd.DataFrame.set_axis, labels=range(rows.shape[1]), axis=1)
    start = time.process_time()
    data = lgb.Dataset(plain_names(rows.astype(types)), train.y, free_raw_data=False)
    trials = []
    for leaves in 3, 8, 31:
        settings = {"objective": "binary", "num_leaves": leaves, "learning_rate": 0.05}
        settings |= {"num_threads": 1, "verbose": -1}
        stop = lgb.early_stopping(50, verbose=False)
        losses = lgb.cv(settings, data, 3000, callbacks=[stop])["valid binary_logloss-mean"]
        trials.append((losses[-1], len(losses), settings))
    _, rounds, settings = min(trials, key=lambda trial: trial[0])
    model = lgb.train(settings, data, rounds)
    return model.predict(plain_names(test.astype(types))), time.process_time() - start


def optbinning(path: Path, train: pd.DataFrame, test: pd.DataFrame) -> Result:
    """This is a logistic regression on the weights of evidence of optimal bins."""
    from optbinning import BinningProcess
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    rows = train.drop(columns="y")
    as_objects = dict.fromkeys(_categories(rows), object)
    start = time.process_time()
    binning = BinningProcess(list(rows), categorical_variables=list(as_objects))
    model = make_pipeline(binning, LogisticRegression(max_iter=1000))
    model.fit(rows.astype(as_objects), train.y)
    return model.predict_proba(test.astype(as_objects))[:, 1], time.process_time() - start


def _categories(rows: pd.DataFrame) -> list[str]:
    return list(rows.select_dtypes(exclude=["number", "bool"]))


OURS = {
    "linear": partial(ours, "features.form=linear"),
    "additive": partial(ours, "preset=additive"),
    "scorecard": partial(ours, "preset=scorecard"),
}
MODELS = OURS | {"optbinning": optbinning, "lightgbm": lightgbm, "ebm": ebm}


def measure(model: str, path: Path) -> dict[str, object]:
    kept = path.with_name(path.name.replace("train.csv", f"{model}.json"))
    if model in OURS or not kept.exists():
        test = pd.read_csv(path.with_name(path.name.replace(".train.", ".test.")))
        p, seconds = MODELS[model](path, pd.read_csv(path), test.drop(columns="y"))
        log_loss = -np.log(np.where(test.y, p, 1 - p)).mean()
        kept.write_text(json.dumps({"log_loss": log_loss, "seconds": seconds}))
    return {"table": path.name.split(".")[0], "model": model} | json.loads(kept.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.resolve().glob("*.train.csv"))
    results = pd.DataFrame(measure(model, path) for model in arguments.models for path in paths)
    losses = results.pivot(index="table", columns="model", values="log_loss")[arguments.models]
    losses.loc["geometric mean"] = np.exp(np.log(losses).mean())
    losses.loc["seconds in all"] = results.groupby("model")["seconds"].sum()
    print(losses.round(4).to_string())


if __name__ == "__main__":
    main()
