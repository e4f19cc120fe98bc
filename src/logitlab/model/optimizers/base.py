"""What an optimiser is, and what it is told."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Floats
from logitlab.errors import UserError
from logitlab.model.objective import Objective, Point
from logitlab.model.penalties import PENALTIES

# The share of the learning rate that is left when `done` of the epochs have passed.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1.0 - done,
    "cosine": lambda done: (1.0 + np.cos(np.pi * done)) / 2,
    "exponential": lambda done: 0.01**done,
}


@dataclass(frozen=True, kw_only=True)
class Training:
    optimizer: str = "auto"
    lr: float | None = None
    epochs: int = 5000
    tolerance: float = 1e-10
    batch_size: int | None = None  # None is all rows
    momentum: float = 0.9
    schedule: str = "constant"
    seed: int = 0

    def __post_init__(self) -> None:
        valid = {
            "lr": self.lr is None or self.lr > 0,
            "epochs": self.epochs >= 0,
            "tolerance": 0 < self.tolerance < 1,
            "batch_size": self.batch_size is None or self.batch_size >= 1,
            "momentum": 0 <= self.momentum < 1,
            "schedule": self.schedule in SCHEDULES,
        }
        for name in (name for name, holds in valid.items() if not holds):
            raise UserError(f"The optimizer's {name} cannot be {getattr(self, name)!r}.")

    def rate(self, epoch: int) -> float:
        assert self.lr is not None
        return self.lr * SCHEDULES[self.schedule](epoch / max(self.epochs, 1))

    def allowed_gap(self, objective: Objective, point: Point) -> Floats:
        """How far above its minimum each problem may be and count as converged."""
        gap = self.tolerance * np.abs(point.value)
        if objective.penalty.shrinks:
            return gap + 1e-20
        # An estimate that is e standard errors out leaves a gap of e**2 / (2 n). On separated
        # data the minimum is zero, which no relative tolerance reaches.
        most = self.tolerance / min(objective.rows.count, objective.rows.class_weights.sum() + 1)
        return np.clip(gap, 1e-3 * most, most)


@dataclass(frozen=True)
class Optimizer:
    """`steps` yields the starting point and then one point an epoch.

    One that `knows_the_gap` to the minimum returns when it has converged. The others go on, and
    the training loop judges them.
    """

    name: str
    steps: Callable[[Objective, Floats, Training], Iterator[Point]]
    penalties: tuple[str, ...] = PENALTIES
    knows_the_gap: bool = False
    lr: float | None = None  # the default, if it has a learning rate
    noisy: bool = False  # whether a sound fit's loss may rise now and then
