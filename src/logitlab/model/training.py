"""The training loop: run an optimiser, and say truthfully how the fit ended."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training, optimizer_for
from logitlab.model.rows import one_blas_thread

Watcher = Callable[[Floats], object]  # is shown the coefficients, in X's units, at every step


class Status(StrEnum):
    CONVERGED = "converged"
    OUT_OF_STEPS = "out of steps"
    DIVERGED = "diverged"
    SEPARATED = "separated"


@dataclass(frozen=True)
class Fit:
    theta: Floats  # (problems, size), on the standardised scale
    status: Status
    message: str
    history: Floats  # the objective at the start and after each step, (1 + steps, problems)

    @property
    def steps(self) -> int:
        return len(self.history) - 1


def train(objective: Objective, training: Training, watch: Watcher | None = None) -> Fit:
    optimizer = optimizer_for(training)
    history: list[Floats] = []
    status = Status.CONVERGED
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        for point in optimizer.steps(objective, objective.zero(), training):
            if history and not (point.value < 1e6 * history[0]).all():
                status = Status.DIVERGED
                break
            theta = point.theta
            history.append(point.value)
            if watch:
                watch(objective.scaling.to_units(theta))
            if len(history) > training.epochs:
                rises = np.diff(history[-max(3, len(history) // 10) :], axis=0) > 1e-9 * point.value
                unstable = rises.any() or (point.value > history[0]).any()
                status = Status.DIVERGED if unstable else Status.OUT_OF_STEPS
                break
    steps = len(history) - 1
    message = {
        Status.CONVERGED: f"Converged in {steps} steps.",
        Status.OUT_OF_STEPS: f"Out of steps after {steps}. Raise optimizer.epochs.",
        Status.DIVERGED: f"The fit diverged: the learning rate {training.lr} is too high.",
    }[status]
    return Fit(theta, status, message, np.array(history))
