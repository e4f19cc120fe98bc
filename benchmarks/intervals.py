"""How often the 95% intervals hold the truth, on simulated data where the truth is known.

uv run python benchmarks/intervals.py [REPLICATIONS]
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.special import expit

from logitlab import LogisticRegression
from logitlab.evaluation.metrics import NAMES, score
from logitlab.evaluation.predictions import Predictions
from logitlab.evaluation.resampling import InMemory, validate
from logitlab.io.raw_table import RawTable
from logitlab.model.penalties import Penalty
from logitlab.table.loading import table_from
from logitlab.workspace.project import Project
from logitlab.workspace.settings import Request, composed

BETA, ROWS, CLASSES = np.array([-1.0, 1.0, -0.5, 0.5, 0.0]), 600, ["0", "1"]


def draw(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    X = rng.normal(size=(rows, 4))
    return X, (rng.random(rows) < expit(BETA[0] + X @ BETA[1:])).astype(int)


def frozen(model: LogisticRegression, X: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    rows = pd.DataFrame({"y": y, "weight": 1.0, "unit": np.arange(len(y)), "whole": True})
    return score(Predictions(model.predict_log_proba(X).T, rows), CLASSES, 0.5).table


def main(replications: int) -> None:
    request = Request([], {"path": "simulated", "target": "y", "positive": "1"})
    settings = request.settings(composed(Project.find(), request))
    rng, hits = np.random.default_rng(0), defaultdict(list)
    for _ in range(replications):
        X, y = draw(rng, ROWS)
        model = LogisticRegression("none").fit(X, y)
        truth = frozen(model, *draw(rng, 60_000))["value"]  # of the model that is delivered
        cells = RawTable(pd.DataFrame(X).add_prefix("x").assign(y=y), "simulated")
        source = InMemory(table_from(cells, settings.data, "impute"), settings)
        validation = validate(source, [Penalty()] * settings.validation.folds)
        assert validation.predictions
        for kind, table in {
            "New rows": frozen(model, *draw(rng, ROWS)),
            "Cross-validation": score(validation.predictions, CLASSES, 0.5).table,
        }.items():
            hits[kind].append((table["low"] <= truth) & (truth <= table["high"]))
        # Each subject appears three times, which only the clustered errors know.
        thrice, who = (X.repeat(3, axis=0), y.repeat(3)), np.arange(ROWS).repeat(3)
        for kind, found in {
            "profile": model.inference(X, y),
            "robust": model.inference(X, y, robust=True),
            "clustered": LogisticRegression("none").fit(*thrice).inference(*thrice, groups=who),
        }.items():
            hits[kind].append((found.low <= BETA) & (found.high >= BETA))
    print("| Metric | New rows | Cross-validation |\n|---|---|---|")
    new, folded = (pd.DataFrame(hits.pop(kind)).mean() for kind in ("New rows", "Cross-validation"))
    for key, name in NAMES.items():
        print(f"| {name} | {new[key]:.1%} | {folded[key]:.1%} |")
    print("\nCoefficients: " + ", ".join(f"{k} {np.mean(own):.1%}" for k, own in hits.items()))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
