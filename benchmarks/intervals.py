"""Count how often the 95% intervals hold the truth, on simulated data where it is known.

uv run python benchmarks/intervals.py [REPLICATIONS]
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.special import expit
from tables import as_table, project_settings

from logitlab import LogisticRegression
from logitlab.analysis.evaluation.metrics import NAMES, score
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.resampling import fit_resamples
from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.config import Settings
from logitlab.model.penalties import Penalty

BETA = np.array([-1.0, 1.0, -0.5, 0.5, 0.0])  # the true intercept and coefficients
CLASSES = ["0", "1"]
THRESHOLD = 0.5
ROWS = 600
TRUTH_ROWS = 100 * ROWS  # a score on these has a tenth of the standard error under test
COPIES = 3  # of each subject, for the clustered errors
REPLICATIONS = 500  # chance then moves a coverage by up to two points


def draw(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    X = rng.normal(size=(rows, len(BETA) - 1))
    probability = expit(BETA[0] + X @ BETA[1:])
    return X, (rng.random(rows) < probability).astype(int)


def scores_on_new_rows(model: LogisticRegression, X: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    rows = pd.DataFrame({"y": y, "weight": 1.0, "unit": np.arange(len(y)), "whole": True})
    predictions = Predictions(model.predict_log_proba(X).T, rows)
    return score(predictions, CLASSES, THRESHOLD).table


def cross_validated_scores(X: np.ndarray, y: np.ndarray, settings: Settings) -> pd.DataFrame:
    dataset = MemoryDataset(as_table(X, y, settings), settings.features)
    validation = fit_resamples(dataset, settings, [Penalty()] * settings.validation.folds)
    assert validation.predictions
    return score(validation.predictions, CLASSES, THRESHOLD).table


def metrics_covered(scores: pd.DataFrame, truth: pd.Series) -> pd.Series:
    """Say which intervals hold the truth. The KS statistic has no interval."""
    return ((scores["low"] <= truth) & (truth <= scores["high"])).drop("ks")


def coefficients_covered(
    model: LogisticRegression, X: np.ndarray, y: np.ndarray
) -> dict[str, np.ndarray]:
    """Say, for each kind of interval, which true coefficients it holds."""
    # Each subject appears several times, and only the clustered errors are told so.
    X_repeated = X.repeat(COPIES, axis=0)
    y_repeated = y.repeat(COPIES)
    subjects = np.arange(len(y)).repeat(COPIES)
    repeated_model = LogisticRegression("none").fit(X_repeated, y_repeated)
    intervals = {
        "profile": model.inference(X, y),
        "robust": model.inference(X, y, robust=True),
        "clustered": repeated_model.inference(X_repeated, y_repeated, groups=subjects),
    }
    return {
        kind: (interval.low <= BETA) & (interval.high >= BETA)
        for kind, interval in intervals.items()
    }


def main(replications: int) -> None:
    settings = project_settings()
    rng = np.random.default_rng(0)
    new_row_hits = []
    validation_hits = []
    coefficient_hits = defaultdict(list)
    for _ in range(replications):
        X, y = draw(rng, ROWS)
        model = LogisticRegression("none").fit(X, y)
        # A metric's truth is the score of the model that is delivered, not of the true model.
        truth = scores_on_new_rows(model, *draw(rng, TRUTH_ROWS))["value"]
        new_row_hits.append(metrics_covered(scores_on_new_rows(model, *draw(rng, ROWS)), truth))
        validation_hits.append(metrics_covered(cross_validated_scores(X, y, settings), truth))
        for kind, covered in coefficients_covered(model, X, y).items():
            coefficient_hits[kind].append(covered)

    new_row_coverage = pd.DataFrame(new_row_hits).mean()
    validation_coverage = pd.DataFrame(validation_hits).mean()
    print("| Metric | New rows | Cross-validation |\n|---|---|---|")
    for key in new_row_coverage.index:
        print(f"| {NAMES[key]} | {new_row_coverage[key]:.1%} | {validation_coverage[key]:.1%} |")
    coverages = [f"{kind} {np.mean(hits):.1%}" for kind, hits in coefficient_hits.items()]
    print("\nCoefficients: " + ", ".join(coverages))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else REPLICATIONS)
