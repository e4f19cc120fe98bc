"""Validation repeats the whole recipe inside each resample, and predicts the other rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from logitlab.analysis.evaluation import bootstrap
from logitlab.analysis.evaluation.metrics import Scores, mean_scores, score
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.thresholds import unseen_thresholds
from logitlab.analysis.fitting.curves import mean_curve
from logitlab.analysis.fitting.dataset import Dataset
from logitlab.analysis.fitting.fit import fit_resample
from logitlab.analysis.fitting.splits import Split
from logitlab.config import DecisionSettings, Settings
from logitlab.data.table import Table
from logitlab.files import read_json, round_for_hashing, write_json
from logitlab.model.penalties import Penalty
from logitlab.model.training import Status
from logitlab.progress import Progress
from logitlab.scoring.model import Model

LOG_P_DECIMALS = 8  # Later decimals differ between processors, and would change DVC's hashes.


@dataclass(frozen=True)
class Validation:
    """This is the result of the validate stage. With `validation=none` it is empty."""

    predictions: Predictions | None
    curve: list[float]  # the mean held-out log-loss at each step
    failure: str  # the message of a fit that diverged

    @cached_property
    def corrects_optimism(self) -> bool:
        """Say whether the scores are Harrell's estimates, and not those of held-out rows."""
        assert self.predictions
        is_bootstrap = bootstrap.is_bootstrap(self.predictions)
        return is_bootstrap and not bootstrap.overfits_badly(self.predictions)

    def held_out(self) -> Predictions:
        """Return the predictions of observations that their model was not trained on."""
        assert self.predictions
        if bootstrap.is_bootstrap(self.predictions):
            return bootstrap.out_of_bag(self.predictions)
        return self.predictions

    def repeats(self) -> Iterator[Predictions]:
        """Yield sets of held-out predictions, each of which holds an observation only once."""
        assert self.predictions
        if bootstrap.is_bootstrap(self.predictions):
            return bootstrap.out_of_bag_repeats(self.predictions)
        return self.predictions.repeats()

    def scores(
        self, apparent: Scores, classes: list[str], decision: DecisionSettings, threshold: float
    ) -> Scores:
        """Return the scores to expect on new rows. `apparent` are those on the training rows."""
        assert self.predictions
        by_repeat = []
        for repeat in self.repeats():
            rows, thresholds = unseen_thresholds(repeat, decision, threshold)
            by_repeat.append(score(rows, classes, thresholds))
        held_out = mean_scores(by_repeat, classes, self.predictions.has_whole_counts)
        if not self.corrects_optimism:
            return held_out
        return bootstrap.less_optimism(apparent, held_out, self.predictions, classes)

    def save(self, folder: Path) -> None:
        if self.predictions:
            columns = {f"log_p{k}": values for k, values in enumerate(self.predictions.log_p)}
            self.predictions.rows.assign(**columns).to_parquet(folder / "predictions.parquet")
        write_json(folder / "curve.json", {"curve": self.curve, "failure": self.failure})

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = read_json(folder / "curve.json")
        predictions = None
        if stored["curve"] and not stored["failure"]:
            frame = pd.read_parquet(folder / "predictions.parquet")
            columns = frame.filter(like="log_p")
            log_p = np.ascontiguousarray(columns.to_numpy().T)
            predictions = Predictions(log_p, frame.drop(columns=columns.columns))
        return cls(predictions, stored["curve"], stored["failure"])


def fit_resamples(dataset: Dataset, settings: Settings, penalties: list[Penalty]) -> Validation:
    """Fit a model to each split, with that split's penalty, and predict its test rows."""
    splits = dataset.splits(settings.validation, settings.seed)
    predictions = []
    curves = []
    test_sizes = []
    failure = ""
    with Progress("Validating") as progress:
        for fold, (split, penalty) in enumerate(zip(splits, penalties, strict=True)):
            resample = dataset.training_part(split)
            held_out = dataset.held_out_rows(split, resample.design, settings.strategy.name)
            fitted = fit_resample(resample, settings, penalty, held_out, progress.tick)
            curves.append(fitted.curve.losses())
            test_sizes.append(split.test.sum())
            if fitted.fit.status == Status.DIVERGED:
                failure = fitted.fit.message
                break
            model = fitted.model(with_profiles=False)
            del resample, held_out, fitted  # Two designs at once would double the memory.
            predictions += _test_predictions(dataset, split, fold, model)
    curve = round_for_hashing(mean_curve(curves, test_sizes))
    if failure or not predictions:
        return Validation(None, curve, failure)
    return Validation(Predictions.joined(predictions), curve, failure)


def describe(validation: Validation, name: str, table: Table) -> str:
    """Say in words how the scores were obtained."""
    if not validation.predictions:
        return "in sample only, and so too good"
    rows = validation.predictions.rows
    repeats = rows["repeat"].nunique()
    fits = rows["fold"].nunique()
    if name == "bootstrap" and bootstrap.is_bootstrap(validation.predictions):
        resamples = f"{repeats} bootstrap resamples"
        if not validation.corrects_optimism:
            return f"on the rows left out of {resamples}, since the model overfits"
        return f"corrected for optimism by {resamples}, with classes scored on the rows left out"
    if table.has_time:
        periods = "period" if fits == 1 else "periods"
        return f"out of time, on {fits} later {periods}"
    if fits == 1:
        return f"on {validation.predictions.observations.sum():,.0f} held-out rows"
    if repeats == 1:
        return f"by {fits}-fold cross-validation"
    return f"by {fits // repeats}-fold cross-validation, {repeats} times"


def _test_predictions(dataset: Dataset, split: Split, fold: int, model: Model) -> list[Predictions]:
    drawn = split.train[split.test > 0] if split.is_bootstrap else 0.0
    pieces = []
    for log_p, rows in dataset.predictions(split, model):
        table = replace(dataset.table, features=rows[[]], rows=rows)
        # Sums round by the order in memory, which must be that of a validation that is loaded.
        rounded = np.ascontiguousarray(log_p.round(LOG_P_DECIMALS) + 0.0)
        pieces.append(Predictions.of(rounded, table, repeat=split.repeat, fold=fold, drawn=drawn))
    return pieces
