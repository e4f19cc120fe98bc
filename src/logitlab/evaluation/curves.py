"""Log-loss at each step of a fit."""

from dataclasses import dataclass, field

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.objective import Objective, Point
from logitlab.model.rows import AnyRows, one_blas_thread
from logitlab.progress import Progress

MOST_WAITING = 1_000_000  # coefficients


@dataclass
class Curve:
    """Watches a fit. It scores the strategy's own probabilities, so all strategies compare."""

    objective: Objective
    progress: Progress
    held_out: AnyRows | None = None
    _losses: list[float] = field(default_factory=list)
    _waiting: list[Floats] = field(default_factory=list)  # many steps are scored in one pass

    def __call__(self, point: Point) -> None:
        objective, theta = self.objective, point.theta
        if self.held_out is None and len(theta) == 1 and objective.penalty.name != "firth":
            penalty = objective.l2 / 2 * theta**2 + objective.l1 * np.abs(theta)
            self._losses.append(float(point.value[0] - penalty.sum()))
        else:
            self._waiting.append(theta)
        if len(self._waiting) * theta.size > MOST_WAITING:
            self._score()
        self.progress.tick()

    def losses(self) -> list[float]:
        self._score()
        return self._losses

    def _score(self) -> None:
        if self._waiting:
            rows = self.held_out or self.objective.rows
            betas = self.objective.scaling.to_units(np.array(self._waiting))
            with one_blas_thread():
                sums = rows.summed_log_loss(betas.reshape(len(self._waiting), -1, betas.shape[1]))
            self._losses += (sums / rows.class_weights.sum()).tolist()
            self._waiting = []


def mean_curve(curves: list[list[float]], weights: list[float]) -> list[float]:
    """The mean over folds at each step. A fold that has finished keeps its last value."""
    if not curves:
        return []
    steps = max(map(len, curves))
    padded = [np.pad(curve, (0, steps - len(curve)), mode="edge") for curve in curves]
    return np.average(padded, axis=0, weights=weights).tolist()
