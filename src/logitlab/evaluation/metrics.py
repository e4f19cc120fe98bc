"""Scores of predicted probabilities. `log_p` is (classes, rows)."""

import numpy as np

from logitlab.arrays import Floats, Ints, Mask
from logitlab.recipe.model import decide


def log_loss(log_p: Floats, y: Ints, weight: Floats) -> float:
    return float(-np.average(log_p[y, np.arange(len(y))], weights=weight))


def roc_auc(score: Floats, event: Mask, weight: Floats) -> float:
    _, rank = np.unique(score, return_inverse=True)
    events, others = np.bincount(rank, weight * event), np.bincount(rank, weight * ~event)
    return float(events @ (others.cumsum() - others / 2) / (events.sum() * others.sum()))


def metrics(log_p: Floats, y: Ints, weight: Floats, threshold: float) -> dict[str, float]:
    p, truth = np.exp(log_p), y == np.arange(len(log_p))[:, None]
    scored = [1] if len(p) == 2 else list(range(len(p)))
    return {
        "log_loss": log_loss(log_p, y, weight),
        "brier": float(np.average(((p - truth)[scored] ** 2).sum(axis=0), weights=weight)),
        "roc_auc": float(np.mean([roc_auc(log_p[k], truth[k], weight) for k in scored])),
        "accuracy": float(np.average(decide(p, threshold) == y, weights=weight)),
    }
