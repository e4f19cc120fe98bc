"""Predictions are scored here. A metric comes with a 95% interval wherever one is valid."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitlab.analysis.evaluation.calibration import (
    calibration_intercept,
    calibration_slope,
    common_slope,
)
from logitlab.analysis.evaluation.estimates import (
    Estimate,
    RunningMean,
    mean,
    ratio,
    share,
    undefined,
)
from logitlab.analysis.evaluation.order import ORDER_NAMES, order_scores
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.ranking import Ranking
from logitlab.arrays import Floats, Ints, Mask
from logitlab.data.formats.threads import map_in_threads
from logitlab.model.fast.threads import one_blas_thread
from logitlab.model.strategies import decide
from logitlab.scoring.model import Model

# These are the metrics, by their keys in metrics.json, with the names that a reader sees.
NAMES = {
    "log_loss": "Log-loss",
    "brier": "Brier score",
    "roc_auc": "ROC AUC",
    "gini": "Gini",
    "ks": "KS (Kolmogorov-Smirnov)",
    "average_precision": "Average precision",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "observed_expected": "Observed / expected",
    "accuracy": "Accuracy",
    "precision": "Precision (PPV)",
    "npv": "Negative predictive value (NPV)",
    "recall": "Sensitivity (recall)",
    "specificity": "Specificity",
    "f1": "F1",
    "flagged": "Share flagged",
}
# A metric whose key starts in one of these ways can lie outside the range from 0 to 1.
UNBOUNDED = ("log_loss", "brier", "gini", "calibration", "observed_expected", "mean_absolute")
# These metrics, and their forms for one class, are of the predicted class.
CLASS_METRICS = ("accuracy", "precision", "npv", "recall", "specificity", "f1", "flagged")
COUNT_DECIMALS = 6  # A count that was shared among folds is whole but for later decimals.
CONFUSION_CELLS = ("true_negatives", "false_positives", "false_negatives", "true_positives")


class Metric(NamedTuple):
    """A metric's value and its 95% interval. All three are NaN if the metric is undefined."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Scores:
    """All metrics of one set of predictions.

    `table` has the fields of a `Metric` as its columns. It has a row for each key of `NAMES`, and
    with several classes also rows such as `recall_of_Adelie`.
    """

    table: pd.DataFrame
    confusion: Floats  # (true class, predicted class)
    optimism: pd.Series | None = None  # what the bootstrap took off each in-sample score, if it did

    def metric(self, name: str) -> Metric:
        return Metric(*self.table.loc[name])

    def metric_of_class(self, name: str, label: str) -> Metric:
        return self.metric(_key_of_class(name, label))

    def overall_values(self, prefix: str) -> dict[str, float]:
        """Return the value of each metric in `NAMES`, under its key with a prefix."""
        return {prefix + name: self.table["value"][name] for name in NAMES}

    def flat(self) -> dict[str, float]:
        """Return the values, intervals and confusion matrix under their keys in metrics.json."""
        metrics = {}
        for name, value, low, high in self.table.itertuples():
            metrics[name] = value
            if name in NAMES or name in ORDER_NAMES:
                metrics[f"{name}_low"] = low
                metrics[f"{name}_high"] = high
        if self.optimism is not None:
            metrics.update(self.optimism.add_prefix("optimism_").to_dict())
        if len(self.confusion) == 2:
            metrics.update(zip(CONFUSION_CELLS, self.confusion.ravel(), strict=True))
        return metrics


def score(predictions: Predictions, classes: list[str], threshold: float | Floats) -> Scores:
    """Compute every metric. The threshold is one number, or one for each row.

    Of two classes, the event is scored. Of several, each is scored against the rest, and the
    metric's plain name holds the mean over the classes. The calibration slope is instead fitted to
    all classes at once.
    """
    p = predictions.p
    y = predictions.y
    weight = predictions.weight
    predicted = decide(p, threshold)
    scored_classes = predictions.scored_classes
    against_the_rest = partial(_against_the_rest, predictions, predicted)
    over_classes: dict[str, RunningMean] = defaultdict(RunningMean)
    of_each_class = {}
    squared_errors = np.zeros(len(y))
    with one_blas_thread():
        by_class = map_in_threads(against_the_rest, scored_classes)
        for k, estimates in zip(scored_classes, by_class, strict=True):
            squared_errors += (p[k] - (y == k)) ** 2
            for name, estimate in estimates.items():
                over_classes[name].add(estimate)
                if not predictions.is_binary:
                    of_each_class[_key_of_class(name, classes[k])] = _metric(estimate, predictions)

    overall = {name: running_mean.estimate() for name, running_mean in over_classes.items()}
    overall["log_loss"] = mean(predictions.losses, weight)
    overall["brier"] = mean(squared_errors, weight)
    overall["accuracy"] = share(predicted == y, np.ones(len(y)), weight)
    if not predictions.is_binary:
        overall["calibration_slope"] = common_slope(predictions.log_p, y, weight)
        # One class's excess is another's lack, so a mean says nothing.
        overall["flagged"] = undefined(len(y))
        overall["observed_expected"] = undefined(len(y))
    metrics = {name: _metric(estimate, predictions) for name, estimate in overall.items()}
    metrics["gini"] = Metric(*(2 * auc - 1 for auc in metrics["roc_auc"]))
    metrics = {name: metrics[name] for name in NAMES} | of_each_class
    if predictions.has_order:
        of_order = order_scores(predictions)
        metrics |= {name: _metric(estimate, predictions) for name, estimate in of_order.items()}
    table = pd.DataFrame(list(metrics.values()), index=list(metrics))
    return Scores(table, _confusion_matrix(predictions, predicted))


def _metric(estimate: Estimate, predictions: Predictions) -> Metric:
    return Metric(estimate.value, *estimate.interval(predictions))


def _key_of_class(name: str, label: str) -> str:
    return f"{name}_of_{label}"


def _against_the_rest(predictions: Predictions, predicted: Ints, k: int) -> dict[str, Estimate]:
    """Estimate the metrics that treat class `k` as the event."""
    log_odds = predictions.log_odds(k)
    weight = predictions.weight
    is_event = predictions.y == k
    ranking = Ranking(log_odds, is_event, weight)
    return {
        "roc_auc": ranking.roc_auc(),
        "ks": ranking.ks(),
        "average_precision": ranking.average_precision(),
        "calibration_slope": calibration_slope(log_odds, is_event, weight),
        "calibration_intercept": calibration_intercept(log_odds, is_event, weight),
        "observed_expected": ratio(is_event, predictions.p[k], weight),
        **_shares(is_event, predicted == k, weight),
    }


def _shares(is_event: Mask, is_flagged: Mask, weight: Floats) -> dict[str, Estimate]:
    """Estimate the metrics that follow from the confusion matrix of one class."""
    is_hit = is_event & is_flagged
    is_cleared = ~is_event & ~is_flagged
    return {
        "precision": share(is_hit, is_flagged, weight),
        "npv": share(is_cleared, ~is_flagged, weight),
        "recall": share(is_hit, is_event, weight),
        "specificity": share(is_cleared, ~is_event, weight),
        # F1 is the hits over the mean of the number of events and the number of flagged rows.
        "f1": share(is_hit, is_event / 2 + is_flagged / 2, weight),
        "flagged": share(is_flagged, np.ones(len(weight)), weight),
    }


def _confusion_matrix(predictions: Predictions, predicted: Ints) -> Floats:
    class_count = len(predictions.log_p)
    cell = predictions.y * class_count + predicted
    weights = np.bincount(cell, predictions.weight, minlength=class_count**2)
    return weights.reshape(class_count, class_count).astype(float)


def mean_table(repeats: list[Scores]) -> pd.DataFrame:
    """Average each metric and the ends of its interval, over the repeats that define it."""
    return pd.concat([scores.table for scores in repeats]).groupby(level=0, sort=False).mean()


def mean_scores(repeats: list[Scores], classes: list[str], has_whole_counts: bool) -> Scores:
    """Average the scores of several repeats of a validation.

    Repeats share their rows, so the interval of their mean is taken to be no narrower than theirs.
    If the weights are whole counts, the mean confusion matrix is rounded to whole rows. The scores
    of the predicted class are taken from it, so that a reader who works them out gets the same.
    """
    if len(repeats) == 1:
        return repeats[0]
    table = mean_table(repeats)
    confusion = np.mean([scores.confusion for scores in repeats], axis=0)
    if has_whole_counts and confusion.sum(axis=1).max() >= 1:
        confusion = _in_whole_rows(confusion)
    values = _values_of_matrix(confusion, classes)
    table.loc[values.index, "value"] = values
    table.loc[values.index, "low"] = np.minimum(table["low"][values.index], values)
    table.loc[values.index, "high"] = np.maximum(table["high"][values.index], values)
    return Scores(table, confusion)


def _in_whole_rows(confusion: Floats) -> Floats:
    """Round the cells so that each true class keeps its size. A tie counts against the model."""
    cells = confusion.round(COUNT_DECIMALS)
    whole = np.floor(cells)
    remainders = (cells - whole).round(COUNT_DECIMALS)
    rows_left = remainders.sum(axis=1, keepdims=True).round()
    largest_first = np.lexsort((np.eye(len(cells)), -remainders))
    return whole + (largest_first.argsort(axis=1) < rows_left)


def _values_of_matrix(confusion: Floats, classes: list[str]) -> pd.Series:
    """Work out the scores of the predicted class, with each cell as one weighted row."""
    true_class, predicted = np.indices(confusion.shape).reshape(2, -1)
    by_class = {}
    for k, label in enumerate(classes):
        shares = _shares(true_class == k, predicted == k, confusion.ravel())
        by_class[label] = {name: estimate.value for name, estimate in shares.items()}
    values = {"accuracy": np.trace(confusion) / confusion.sum()}
    if len(classes) == 2:
        return pd.Series(values | by_class[classes[1]])
    values |= pd.DataFrame(by_class).drop("flagged").mean(axis=1).to_dict()
    for label, of_class in by_class.items():
        values |= {_key_of_class(name, label): value for name, value in of_class.items()}
    return pd.Series(values)


def baseline_of(model: Model, predictions: Predictions) -> Predictions:
    """Predict the same rows without the model's predictors. An offset is none, so it stays."""
    if model.null_intercept is None:
        return baseline(predictions, model.class_counts)
    z = model.null_intercept + predictions.rows["offset"].to_numpy()
    return Predictions(model.classifier.log_probabilities(z[None]), predictions.rows)


def baseline(predictions: Predictions, class_counts: list[float]) -> Predictions:
    """Predict the same rows with no predictors, by the share of each class in training.

    The rows of a class are then all alike, so one row stands for them. That keeps the value of
    every metric, but not the units on which its interval would depend.
    """
    class_weights = np.bincount(predictions.y, predictions.weight)
    y = np.flatnonzero(class_weights)
    rows = pd.DataFrame(
        {"y": y, "weight": class_weights[y], "unit": y, "whole": False, "repeat": 0}
    )
    if predictions.has_order:
        rows["ordered"] = True
    log_shares = np.log(np.array(class_counts) / sum(class_counts))
    return Predictions(np.repeat(log_shares[:, None], len(y), axis=1), rows)
