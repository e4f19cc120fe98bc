"""An `Optimizer` describes a method and its defaults, and a `Training` holds a fit's settings."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from logitlab.arrays import Floats
from logitlab.errors import UserError
from logitlab.model.objective import LogLoss, Objective, Point
from logitlab.model.penalties import PENALTIES, Penalty

# Each gives the share of the learning rate that is left when a share `done` of the epochs is over.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1.0 - done,
    "cosine": lambda done: (1.0 + np.cos(np.pi * done)) / 2,
    "exponential": lambda done: 0.01**done,
}

# A minimum may be zero, as on separated data, and no relative tolerance reaches that.
# So the allowed gap has a floor.
LEAST_PENALISED_GAP = 1e-20
LEAST_UNPENALISED_SHARE = 1e-3  # This is a share of the largest gap that is allowed.


@dataclass(frozen=True, kw_only=True)
class Training:
    """These are the settings of one fit.

    `lr`, `epochs` and `schedule` differ between optimisers, so None stands for the optimiser's own
    default. They are filled in before the optimiser sees them.
    """

    optimizer: str = "auto"
    lr: float | None = None
    epochs: int | None = None
    schedule: str | None = None
    tolerance: float = 1e-10
    batch_size: int | None = 64  # None means all rows.
    momentum: float = 0.9
    seed: int = 0

    def __post_init__(self) -> None:
        is_valid = {
            "lr": self.lr is None or self.lr > 0,
            "epochs": self.epochs is None or self.epochs >= 0,
            "schedule": self.schedule is None or self.schedule in SCHEDULES,
            "tolerance": 0 < self.tolerance < 1,
            "batch_size": self.batch_size is None or self.batch_size >= 1,
            "momentum": 0 <= self.momentum < 1,
        }
        for name, valid in is_valid.items():
            if not valid:
                raise UserError(f"The optimizer's {name} cannot be {getattr(self, name)!r}.")

    def with_defaults_of(self, optimizer: "Optimizer") -> "Training":
        """Return these settings with the optimiser's defaults in place of None."""
        return replace(
            self,
            lr=optimizer.lr if self.lr is None else self.lr,
            epochs=optimizer.epochs if self.epochs is None else self.epochs,
            schedule=optimizer.schedule if self.schedule is None else self.schedule,
        )

    def rate(self, epoch: int) -> float:
        """Return the learning rate that the schedule gives for this epoch."""
        assert self.lr is not None
        assert self.epochs is not None
        assert self.schedule is not None
        return self.lr * SCHEDULES[self.schedule](epoch / max(self.epochs, 1))

    def allowed_gap(self, objective: Objective, point: Point) -> float:
        """Return how far above its minimum a point may be and still count as converged."""
        gap = self.tolerance * abs(point.value)
        if objective.shrinks:
            return gap + LEAST_PENALISED_GAP
        # An estimate that is e standard errors out leaves a gap of e**2 / (2 n). So the gap must
        # fall with n for the estimates to be exact enough for inference.
        largest_gap = self.tolerance / max(objective.observations, 1)
        return min(max(gap, LEAST_UNPENALISED_SHARE * largest_gap), largest_gap)


@dataclass(frozen=True)
class Optimizer:
    """An optimiser is a way to step downhill, together with its needs and its defaults.

    `steps` yields the starting point and then one point for each epoch. If the optimiser
    `knows_the_gap` to the minimum, it returns when it has converged. Otherwise it goes on for
    ever, and the training loop judges it.
    """

    name: str
    steps: Callable[[LogLoss, Floats, Training], Iterator[Point]]
    penalties: tuple[str, ...] = PENALTIES  # Listing them is an alternative to stating needs.
    _: KW_ONLY
    needs_smooth: bool = False  # It needs a gradient everywhere, which a lasso lacks at zero.
    needs_sum_over_rows: bool = False  # It takes some of the rows to stand for all of them.
    knows_the_gap: bool = False
    noisy: bool = False  # The loss of a sound fit may rise now and then.
    lr: float | None = None  # None means that it has none, and finds the length of its own steps.
    epochs: int = 100
    schedule: str = "constant"

    def require(self, penalty: Penalty) -> None:
        """Raise an error unless the optimiser can fit this penalty."""
        if self.needs_smooth and penalty.l1:
            reason = "it needs a gradient everywhere, and a lasso has none at zero"
        elif self.needs_sum_over_rows and penalty.reduces_bias:
            reason = "it works on batches of rows, and this objective needs all rows at once"
        elif penalty.name not in self.penalties:
            reason = f"it is only for {', '.join(self.penalties)}"
        else:
            return
        raise UserError(
            f"optimizer={self.name} cannot fit penalty={penalty.name}: {reason}. "
            "Use optimizer=auto, or penalty=ridge."
        )
