"""What an optimiser is, and what it is told."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.objective import Objective, Point


@dataclass(frozen=True, kw_only=True)
class Training:
    optimizer: str = "auto"
    lr: float | None = None
    epochs: int = 5000
    tolerance: float = 1e-10

    def allowed_gap(self, objective: Objective, point: Point) -> Floats:
        """How far above its minimum each problem may be and count as converged."""
        gap = self.tolerance * point.value
        if objective.l2.any():
            return gap
        # An estimate that is e standard errors out leaves a gap of e**2 / (2 n). On separated
        # data the minimum is zero, which no relative tolerance reaches.
        return np.clip(gap, 1e-3 * (floor := 10 * self.tolerance / objective.rows.count), floor)


@dataclass(frozen=True)
class Optimizer:
    """`steps` yields the starting point and then one point an epoch.

    An optimiser that can tell when it has converged returns. The others go on for ever, and
    the training loop judges them.
    """

    steps: Callable[[Objective, Floats, Training], Iterator[Point]]
    has_learning_rate: bool = False
