"""Log-loss at each step of a fit."""

from dataclasses import dataclass, field

import numpy as np

from logitlab.model.objective import Objective, Point
from logitlab.model.rows import AnyRows
from logitlab.progress import Progress


@dataclass
class Curve:
    """Watches a fit. It scores the strategy's own probabilities, so all strategies compare."""

    objective: Objective
    progress: Progress
    held_out: AnyRows | None = None
    losses: list[float] = field(default_factory=list)

    def __call__(self, point: Point) -> None:
        self.losses.append(self.objective.log_loss(point, self.held_out))
        self.progress.tick()


def mean_curve(curves: list[list[float]], weights: list[float]) -> list[float]:
    """The mean over folds at each step. A fold that has finished keeps its last value."""
    if not curves:
        return []
    steps = max(map(len, curves))
    padded = [np.pad(curve, (0, steps - len(curve)), mode="edge") for curve in curves]
    return np.average(padded, axis=0, weights=weights).tolist()
