"""Log-loss at each step of a fit."""

import numpy as np

from logitlab.arrays import Floats, Matrix
from logitlab.data.table import Table
from logitlab.evaluation.metrics import log_loss
from logitlab.model.kernels import logits
from logitlab.model.strategies import Strategy


class Curve:
    """Watches a fit. It scores the strategy's own probabilities, so all strategies compare."""

    def __init__(self, strategy: Strategy, X: Matrix, table: Table) -> None:
        self.strategy, self.X, self.table = strategy, X, table
        self.losses: list[float] = []

    def __call__(self, beta: Floats) -> None:
        log_p = self.strategy.log_probabilities(logits(self.X, beta))
        self.losses.append(log_loss(log_p, self.table.y, self.table.weight))


def mean_curve(curves: list[list[float]], weights: list[float]) -> list[float]:
    """The mean over folds at each step. A fold that has finished keeps its last value."""
    if not curves:
        return []
    steps = max(map(len, curves))
    padded = [np.pad(curve, (0, steps - len(curve)), mode="edge") for curve in curves]
    return np.average(padded, axis=0, weights=weights).tolist()
