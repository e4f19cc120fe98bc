"""Out-of-sample predictions, with the whole recipe repeated inside each resample."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from logitlab.config import Settings
from logitlab.data.folds import Split, cross_validation
from logitlab.data.table import Table
from logitlab.evaluation.curves import Curve, mean_curve
from logitlab.evaluation.metrics import metrics
from logitlab.files import read_json, settled, write_json
from logitlab.model.penalties import Penalty
from logitlab.model.strategies import strategy_for
from logitlab.model.training import Status, train
from logitlab.recipe.design import Design
from logitlab.recipe.fitting import model_from, training_from


@dataclass(frozen=True)
class Validation:
    predictions: pd.DataFrame
    curve: list[float]
    failure: str

    def metrics(self, table: Table, threshold: float) -> dict[str, float]:
        if self.predictions.empty:
            return {}
        rows = self.predictions["position"].to_numpy()
        log_p = self.predictions.drop(columns="position").to_numpy().T
        return metrics(log_p, table.y[rows], table.weight[rows], threshold)

    def save(self, folder: Path) -> None:
        (self.predictions.round(7) + 0).to_parquet(folder / "predictions.parquet", index=False)
        write_json(folder / "curve.json", settled({"curve": self.curve, "failure": self.failure}))

    @classmethod
    def load(cls, folder: Path) -> "Validation":
        predictions = pd.read_parquet(folder / "predictions.parquet")
        return cls(predictions, **read_json(folder / "curve.json"))


def splits(table: Table, settings: Settings) -> list[Split]:
    if settings.validation.name == "none":
        return []
    return cross_validation(table, settings.validation.folds, settings.seed)


def validate(table: Table, settings: Settings, penalties: list[Penalty]) -> Validation:
    strategy = strategy_for(settings.strategy.name, len(table.schema.classes))
    frames, curves, weights, failure = [], [], [], ""
    for split, penalty in zip(splits(table, settings), penalties, strict=True):
        design, test = Design.learn(table.weighted(split.train)), table.weighted(split.test)
        curve = Curve(strategy, design.encoding.matrix(test.features), test)
        fit = train(design.objective(strategy, penalty), training_from(settings.optimizer), curve)
        if fit.status == Status.DIVERGED:
            failure = fit.message
        log_p = model_from(design, fit, settings.strategy.name).log_probabilities(test.features)
        frame = pd.DataFrame(log_p.T).rename(columns=str)
        frames.append(frame.assign(position=np.flatnonzero(split.test)))
        curves.append(curve.losses)
        weights.append(split.test.sum())
    predictions = pd.concat(frames) if frames else pd.DataFrame()
    return Validation(predictions, mean_curve(curves, weights), failure)
