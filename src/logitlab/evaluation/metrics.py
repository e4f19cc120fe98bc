"""Scores of predictions, each with a 95% interval."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints
from logitlab.evaluation.calibration import calibration_intercept, calibration_slope
from logitlab.evaluation.estimates import Estimate, average, mean, share
from logitlab.evaluation.predictions import Predictions
from logitlab.evaluation.ranking import Ranking
from logitlab.scoring.model import decide

NAMES = {
    "log_loss": "Log-loss",
    "brier": "Brier score",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
    "f1": "F1",
}
UNBOUNDED = ("log_loss", "brier", "calibration")


@dataclass(frozen=True)
class Scores:
    table: pd.DataFrame  # value, low and high; by name, and with several classes also name_of_class
    confusion: Floats  # (true, predicted)

    def flat(self, prefix: str = "", intervals: bool = True) -> dict[str, float]:
        flat = {}
        for name, value, low, high in self.table.itertuples():
            if name in NAMES or intervals:
                flat[prefix + name] = value
            if name in NAMES and intervals:
                flat |= {f"{prefix}{name}_low": low, f"{prefix}{name}_high": high}
        if len(self.confusion) == 2 and intervals:
            cells = ("true_negatives", "false_positives", "false_negatives", "true_positives")
            flat |= dict(zip(cells, self.confusion.ravel(), strict=True))
        return flat


def score(predictions: Predictions, classes: list[str], threshold: float | Floats) -> Scores:
    """With several classes, each is scored against the rest, and the plain name is their mean."""
    p, y, weight = np.exp(predictions.log_p), predictions.y, predictions.weight
    predicted, scored = decide(p, threshold), [1] if len(p) == 2 else list(range(len(p)))
    by_class = {classes[k]: _of_class(predictions, predicted, k) for k in scored}
    first = by_class[classes[scored[0]]]
    estimates = {name: average([own[name] for own in by_class.values()]) for name in first} | {
        "log_loss": mean(predictions.losses, weight),
        "brier": mean(np.sum([(p[k] - (y == k)) ** 2 for k in scored], axis=0), weight),
        "accuracy": share(predicted == y, np.ones(len(y)), weight),
    }
    estimates = {name: estimates[name] for name in NAMES}
    if len(p) > 2:
        estimates |= {
            f"{n}_of_{label}": e for label, own in by_class.items() for n, e in own.items()
        }
    rows = {name: (e.value, *e.interval(predictions)) for name, e in estimates.items()}
    confusion = np.bincount(y * len(p) + predicted, weight, len(p) ** 2).reshape(len(p), -1)
    return Scores(pd.DataFrame(rows, ["value", "low", "high"]).T, confusion.astype(float))


def _of_class(predictions: Predictions, predicted: Ints, k: int) -> dict[str, Estimate]:
    z, weight = predictions.log_odds(k), predictions.weight
    event, called = predictions.y == k, predicted == k
    ranking, hit = Ranking(z, event, weight), event & called
    return {
        "roc_auc": ranking.roc_auc(),
        "average_precision": ranking.average_precision(),
        "calibration_slope": calibration_slope(z, event, weight),
        "calibration_intercept": calibration_intercept(z, event, weight),
        "precision": share(hit, called, weight),
        "recall": share(hit, event, weight),
        "specificity": share(~event & ~called, ~event, weight),
        "f1": share(hit, event / 2 + called / 2, weight),
    }


def mean_scores(scores: list[Scores]) -> Scores:
    """Repeats share their rows, so the interval of their mean is taken to be no narrower."""
    table = pd.concat([s.table for s in scores]).groupby(level=0, sort=False).mean()
    return Scores(table, np.mean([s.confusion for s in scores], axis=0))


def less_optimism(apparent: Scores, on_own_rows: Scores, on_all_rows: Scores) -> Scores:
    """Efron's correction. The interval moves with the value (Noma et al., 2021)."""
    optimism = on_own_rows.table["value"] - on_all_rows.table["value"]
    table = apparent.table.sub(optimism, axis=0)
    shares = ~table.index.str.startswith(UNBOUNDED)
    table[shares] = table[shares].clip(0, 1)
    confusion = apparent.confusion - on_own_rows.confusion + on_all_rows.confusion
    return Scores(table, np.maximum(confusion, 0))


def baseline(predictions: Predictions, class_counts: list[float]) -> Predictions:
    """What one would say with no predictors: the share of each class in training."""
    log_p = np.log(np.array(class_counts) / sum(class_counts))
    return Predictions(np.repeat(log_p[:, None], len(predictions.y), axis=1), predictions.rows)
