"""Out-of-sample predictions, with the whole recipe repeated inside each resample."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from logitlab.config import DecisionSettings, Settings
from logitlab.evaluation.curves import Curve, mean_curve
from logitlab.evaluation.metrics import Scores, less_optimism, mean_scores, score
from logitlab.evaluation.predictions import Predictions
from logitlab.evaluation.thresholds import unseen_thresholds
from logitlab.files import read_json, round_for_hashing, write_json
from logitlab.fitting.design import Design
from logitlab.fitting.fit import fit_objective, model_from
from logitlab.fitting.splits import Split, bootstrap, cross_validation, holdout
from logitlab.memory import require_memory
from logitlab.model.firth import objective_for
from logitlab.model.penalties import Penalty
from logitlab.model.rows import AnyRows
from logitlab.model.training import Status
from logitlab.progress import Progress
from logitlab.scoring.model import Model
from logitlab.table.table import Table

SMALL_ROWS, SMALL_REPEATS = 500, 2


@dataclass
class InMemory:
    """Where the rows are. `cluster` has a subclass for which the table is only a sample."""

    table: Table
    settings: Settings

    def opened(self) -> AbstractContextManager["InMemory"]:
        return nullcontext(self)

    def splits(self) -> list[Split]:
        table, seed, validation = self.table, self.settings.seed, self.settings.validation
        if validation.name == "cv":
            repeats = validation.repeats or (SMALL_REPEATS if len(table) < SMALL_ROWS else 1)
            return cross_validation(table, validation.folds, seed, repeats)
        if validation.name == "bootstrap":
            cells = validation.resamples * len(table) * (8 + len(table.schema.classes))
            require_memory(24.0 * cells, f"A bootstrap of {validation.resamples} resamples")
            return bootstrap(table, validation.resamples, seed)
        return holdout(table, validation.share, seed) if validation.name == "holdout" else []

    def training_rows(self, design: Design, split: Split | None = None) -> AnyRows:
        return design.rows(self.settings.strategy.name)

    def test_rows(self, design: Design, split: Split) -> AnyRows:
        unseen = split.test * (split.train == 0) if self._is_bootstrap else split.test
        test = self.table.weighted(unseen if unseen.any() else split.test)
        return design.rows(self.settings.strategy.name, test)

    def predictions(self, design: Design, model: Model, split: Split) -> Predictions:
        test = self.table.weighted(split.test)
        drawn = split.train[split.test > 0] if self._is_bootstrap else 0.0
        return Predictions.of(model.log_probabilities(test.features), test, drawn=drawn)

    @property
    def _is_bootstrap(self) -> bool:
        return self.settings.validation.name == "bootstrap"


@dataclass(frozen=True)
class Validation:
    predictions: Predictions | None
    curve: list[float]
    failure: str

    def scores(
        self, apparent: Scores, classes: list[str], decision: DecisionSettings, threshold: float
    ) -> Scores:
        assert self.predictions
        repeats = list(self.predictions.repeats())
        if not self.predictions.rows["drawn"].any():
            return mean_scores(
                [
                    score(own, classes, unseen_thresholds(own, decision, threshold))
                    for own in repeats
                ]
            )
        on_own_rows = mean_scores([score(own.as_drawn(), classes, threshold) for own in repeats])
        on_all_rows = mean_scores([score(own, classes, threshold) for own in repeats])
        return less_optimism(apparent, on_own_rows, on_all_rows)

    def save(self, folder: Path) -> None:
        if self.predictions:
            log_p = {
                f"log_p{k}": own.round(8) + 0.0 for k, own in enumerate(self.predictions.log_p)
            }
            self.predictions.rows.assign(**log_p).to_parquet(folder / "predictions.parquet")
        write_json(
            folder / "curve.json", round_for_hashing({"curve": self.curve, "failure": self.failure})
        )

    @classmethod
    def load(cls, folder: Path) -> "Validation":
        about, predictions = read_json(folder / "curve.json"), None
        if about["curve"] and not about["failure"]:
            frame = pd.read_parquet(folder / "predictions.parquet")
            log_p = frame.filter(like="log_p")
            predictions = Predictions(log_p.to_numpy().T, frame.drop(columns=log_p.columns))
        return cls(predictions, **about)


def validate(source: InMemory, penalties: list[Penalty]) -> Validation:
    table, settings = source.table, source.settings
    parts, curves, weights, failure = [], [], [], ""
    with Progress("Validating") as progress:
        for fold, (split, penalty) in enumerate(zip(source.splits(), penalties, strict=True)):
            design = Design.learn(table.weighted(split.train), settings.features)
            objective = objective_for(source.training_rows(design, split), penalty, design.scaling)
            curve = Curve(objective, progress, source.test_rows(design, split))
            fit = fit_objective(design, objective, settings, curve)
            curves.append(curve.losses())
            weights.append(split.test.sum())
            if fit.status == Status.DIVERGED:
                failure = fit.message
                break
            own = source.predictions(design, model_from(design, fit, settings.strategy.name), split)
            parts.append(Predictions(own.log_p, own.rows.assign(repeat=split.repeat, fold=fold)))
    predictions = Predictions.joined(parts) if parts and not failure else None
    return Validation(predictions, mean_curve(curves, weights), failure)


def describe(validation: Validation, name: str, table: Table) -> str:
    """How the scores were obtained, in words."""
    if not validation.predictions:
        return "in sample only, and so too good"
    rows = validation.predictions.rows
    repeats, fits = rows["repeat"].nunique(), rows["fold"].nunique()
    if name == "bootstrap" and rows["drawn"].any():
        return f"corrected for optimism by {repeats} bootstrap resamples"
    if "time" in table.rows:
        return f"out of time, on {fits} later {'period' if fits == 1 else 'periods'}"
    if fits == 1:
        return f"on {np.sum(rows['weight']):,.0f} held-out rows"
    return f"by {fits // repeats}-fold cross-validation" + f", {repeats} times" * (repeats > 1)
