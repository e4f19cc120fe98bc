"""The result of a fit: the delivered model, how the fit ended, and its log-loss at each step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from logitlab.arrays import Floats
from logitlab.files import read_json, write_json
from logitlab.model.fast.threads import one_blas_thread
from logitlab.model.objective import LogLoss, Point
from logitlab.model.rows import AnyRows
from logitlab.model.training import Status
from logitlab.scoring.model import Model

Tick = Callable[[], object]  # is called as work goes on, so that progress can be shown

# Steps wait, so that one pass over the rows scores many of them. This many take 8 MB.
MOST_WAITING_COEFFICIENTS = 1_000_000


@dataclass(frozen=True)
class TrainingResult:
    model: Model
    coefficients: pd.DataFrame  # the content of coefficients.csv
    status: Status
    message: str  # how the fit ended
    inference: str  # how the errors and intervals were found, or why there are none
    statistics: dict[str, float]  # of the whole model, such as the likelihood-ratio test
    curve: list[float]  # the training log-loss at each step
    effects: pd.DataFrame | None = None  # of an additive model, as `term_effects` gives them
    selection: pd.DataFrame | None = None  # a line for each candidate, under `features.select`

    def save(self, folder: Path) -> None:
        self.model.save(folder / "model.json")
        self.coefficients.to_parquet(folder / "coefficients.parquet")
        if self.effects is not None:
            self.effects.to_parquet(folder / "effects.parquet")
        if self.selection is not None:
            self.selection.to_parquet(folder / "selection.parquet")
        fit = {
            "status": self.status,
            "message": self.message,
            "inference": self.inference,
            "statistics": self.statistics,
            "curve": self.curve,
        }
        write_json(folder / "fit.json", fit)

    @classmethod
    def load(cls, folder: Path) -> Self:
        fit = read_json(folder / "fit.json")
        effects = folder / "effects.parquet"
        selection = folder / "selection.parquet"
        return cls(
            model=Model.read(folder / "model.json"),
            coefficients=pd.read_parquet(folder / "coefficients.parquet"),
            status=Status(fit["status"]),
            message=fit["message"],
            inference=fit["inference"],
            statistics=fit["statistics"],
            curve=fit["curve"],
            effects=pd.read_parquet(effects) if effects.exists() else None,
            selection=pd.read_parquet(selection) if selection.exists() else None,
        )


@dataclass
class Curve:
    """A curve watches a fit, and scores each step on the training rows or on held-out rows.

    It scores the strategy's own probabilities, so the curves of all strategies can be compared.
    """

    objective: LogLoss
    tick: Tick
    held_out: AnyRows | None = None
    known_losses: list[float] = field(default_factory=list)  # of the steps that are scored
    _waiting: list[Floats] = field(default_factory=list)

    def __call__(self, point: Point) -> None:
        known_loss = self.objective.log_loss(point) if self.held_out is None else None
        if known_loss is None:
            self._waiting.append(point.theta)
        else:
            self.known_losses.append(known_loss)
        if len(self._waiting) * point.theta.size > MOST_WAITING_COEFFICIENTS:
            self._score_waiting_steps()
        self.tick()

    def losses(self) -> list[float]:
        self._score_waiting_steps()
        return self.known_losses

    def _score_waiting_steps(self) -> None:
        if not self._waiting:
            return
        rows = self.held_out or self.objective.rows
        betas_by_step = np.array([self.objective.coefficients(theta) for theta in self._waiting])
        with one_blas_thread():
            summed_losses = rows.summed_log_loss(betas_by_step)
        self.known_losses += (summed_losses / rows.class_weights.sum()).tolist()
        self._waiting = []


def mean_curve(curves: list[list[float]], weights: list[float]) -> list[float]:
    """Return the mean over folds at each step. A fold that has finished keeps its last value."""
    if not curves:
        return []
    steps = max(len(curve) for curve in curves)
    padded = [np.pad(curve, (0, steps - len(curve)), mode="edge") for curve in curves]
    return np.average(padded, axis=0, weights=weights).tolist()
