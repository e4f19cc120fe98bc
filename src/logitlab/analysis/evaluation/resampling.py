"""Validation repeats the whole recipe inside each resample, and predicts the other rows.

The bootstrap gives Harrell's estimate, which is the in-sample score less its optimism. That
correction is too small for a model that overfits badly, because each resample's model has seen 63%
of the rows on which it is tested. Such a model is scored out of bag: on the rows that a resample
did not draw.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from logitlab.analysis.evaluation.metrics import (
    CLASS_METRICS,
    NAMES,
    UNBOUNDED,
    Scores,
    mean_scores,
    mean_table,
    score,
)
from logitlab.analysis.evaluation.periods import rows_left_out
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.ranking import Ranking
from logitlab.analysis.evaluation.thresholds import EVEN_ODDS, observation_counts, unseen_thresholds
from logitlab.analysis.fitting.dataset import Dataset
from logitlab.analysis.fitting.fit import fit_resample
from logitlab.analysis.fitting.result import mean_curve
from logitlab.analysis.fitting.splits import Split
from logitlab.arrays import Floats
from logitlab.config import DecisionSettings, Settings
from logitlab.data.table import Table
from logitlab.errors import counted
from logitlab.files import read_json, round_for_hashing, write_json
from logitlab.model.penalties import Penalty
from logitlab.model.training import Status
from logitlab.progress import Progress
from logitlab.scoring.model import Model

LOG_P_DECIMALS = 8  # Later decimals differ between processors, and would change DVC's hashes.

OUT_OF_BAG_SHARE = float(np.exp(-1))  # the chance that a resample misses an observation
# More predictions of each row take longer to score, and hardly change the mean.
MOST_REPEATS = 30
# These limits come from simulated models whose scores on new rows were known. Within them,
# Harrell's ROC AUC is about 0.01 too high. Beyond them, it is 0.06 too high on average.
MOST_SHARE_OF_GAIN = 0.5  # The optimism of noise is about all of its gain in log-loss.
MOST_SHARE_OF_LOSS = 0.25  # A model that memorises its rows has hardly any loss on them.
# A strong penalty keeps every loss near the baseline, but the ranking can still overfit.
MOST_SHARE_OF_AUC_GAIN = 0.25
MOST_AUC_OPTIMISM = 0.065


@dataclass(frozen=True)
class Validation:
    """This is the result of the validate stage. With `validation=none` it is empty."""

    predictions: Predictions | None
    curve: list[float]  # the mean held-out log-loss at each step
    failure: str  # the message of a fit that diverged
    columns: list[list[str]] = field(default_factory=list)  # those that each fold selected
    left_out: list[int] = field(default_factory=list)  # each out-of-time split's unused rows

    @cached_property
    def corrects_optimism(self) -> bool:
        """Say whether the scores are Harrell's estimates, and not those of held-out rows."""
        assert self.predictions
        return _is_bootstrap(self.predictions) and not _overfits_badly(self.predictions)

    def held_out(self) -> Predictions:
        """Return the predictions of observations that their model was not trained on."""
        assert self.predictions
        if _is_bootstrap(self.predictions):
            return _out_of_bag(self.predictions)
        return self.predictions

    def repeats(self) -> Iterator[Predictions]:
        """Yield sets of held-out predictions, each of which holds an observation only once."""
        assert self.predictions
        if _is_bootstrap(self.predictions):
            return out_of_bag_repeats(self.predictions)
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
        return _less_optimism(apparent, held_out, self.predictions, classes)

    def save(self, folder: Path) -> None:
        if self.predictions:
            columns = {f"log_p{k}": values for k, values in enumerate(self.predictions.log_p)}
            self.predictions.rows.assign(**columns).to_parquet(folder / "predictions.parquet")
        stored = {name: getattr(self, name) for name in ("curve", "failure", "columns", "left_out")}
        write_json(folder / "curve.json", stored)

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = read_json(folder / "curve.json")
        predictions = None
        if stored["curve"] and not stored["failure"]:
            frame = pd.read_parquet(folder / "predictions.parquet")
            columns = frame.filter(like="log_p")
            log_p = np.ascontiguousarray(columns.to_numpy().T)
            predictions = Predictions(log_p, frame.drop(columns=columns.columns))
        return cls(predictions, **stored)


def fit_resamples(dataset: Dataset, settings: Settings, penalties: list[Penalty]) -> Validation:
    """Fit a model to each split, with that split's penalty, and predict its test rows."""
    splits = dataset.splits(settings.validation, settings.seed)
    predictions = []
    curves = []
    test_sizes = []
    columns = []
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
            if selection := resample.design.selection:
                columns.append(list(selection.kept))
            model = fitted.model(with_profiles=False)
            del resample, held_out, fitted  # Two designs at once would double the memory.
            predictions += _test_predictions(dataset, split, fold, model)
    curve = round_for_hashing(mean_curve(curves, test_sizes))
    if failure or not predictions:
        return Validation(None, curve, failure)
    left_out = [rows_left_out(dataset.table, split) for split in splits if dataset.table.has_time]
    return Validation(Predictions.joined(predictions), curve, failure, columns, left_out)


def describe(validation: Validation, name: str, table: Table) -> str:
    """Say in words how the scores were obtained."""
    if not validation.predictions:
        return "in sample only, and so too good"
    rows = validation.predictions.rows
    repeats = rows["repeat"].nunique()
    fits = rows["fold"].nunique()
    if name == "bootstrap" and _is_bootstrap(validation.predictions):
        resamples = f"{repeats} bootstrap resamples"
        if not validation.corrects_optimism:
            return f"on the rows left out of {resamples}, since the model overfits"
        return f"corrected for optimism by {resamples}, with classes scored on the rows left out"
    if table.has_time:
        start = table.read_log.time_text(rows["time"].min())
        method = f"out of time, on {counted(fits, 'later period')} from {start} on"
        if most := max(validation.left_out):
            share = f"{most:,} of {counted(len(table.file_features), 'row')}"
            share = f"up to {share}" if fits > 1 else share
            method += f", with {share} left out to keep subjects apart"
        return method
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


def _is_bootstrap(predictions: Predictions) -> bool:
    return bool(predictions.rows["drawn"].any())


def _overfits_badly(predictions: Predictions) -> bool:
    """Say whether the optimism is so large that Harrell's estimate would flatter the model."""
    drawn = predictions.rows["drawn"].to_numpy()
    loss = np.average(predictions.losses, weights=drawn)
    loss_optimism = np.average(predictions.losses, weights=predictions.weight) - loss
    class_shares = np.bincount(predictions.y, drawn) / drawn.sum()
    gain = np.average(-np.log(class_shares[predictions.y]), weights=drawn) - loss
    if loss_optimism > min(MOST_SHARE_OF_GAIN * gain, MOST_SHARE_OF_LOSS * loss):
        return True
    aucs = [(_roc_auc(each.as_drawn()), _roc_auc(each)) for each in predictions.repeats()]
    auc, auc_on_all_rows = np.mean(aucs, axis=0)
    most_optimism = min(MOST_SHARE_OF_AUC_GAIN * (auc - 0.5), MOST_AUC_OPTIMISM)
    return bool(auc - auc_on_all_rows > most_optimism)


def _roc_auc(predictions: Predictions) -> float:
    rankings = (Ranking.of_class(predictions, k) for k in predictions.scored_classes)
    return float(np.nanmean([ranking.roc_auc().value for ranking in rankings]))


def _out_of_bag(predictions: Predictions) -> Predictions:
    """Return the predictions of all observations that their resample did not draw."""
    weights = _out_of_bag_weights(predictions)
    reweighted = Predictions(predictions.log_p, predictions.rows.assign(weight=weights))
    return reweighted.where(weights > 0)


def out_of_bag_repeats(predictions: Predictions) -> Iterator[Predictions]:
    """Regroup the out-of-bag predictions into sets that, as in cross-validation, hold a row once.

    The first set has each row's first such prediction, the second its second, and so on. A row
    that has no more starts again. Each set thus gives intervals for the true number of rows.
    """
    resamples = predictions.rows["repeat"].nunique()
    weights = _out_of_bag_weights(predictions)
    is_out_of_bag = weights.reshape(resamples, -1) > 0  # Every resample predicts all rows.
    row_count = is_out_of_bag.shape[1]
    times_out_of_bag = is_out_of_bag.sum(axis=0)
    rows = np.flatnonzero(times_out_of_bag)
    out_of_bag_first = np.argsort(~is_out_of_bag, axis=0, kind="stable")
    for repeat in range(min(MOST_REPEATS, times_out_of_bag.max())):
        resample = out_of_bag_first[repeat % times_out_of_bag[rows], rows]
        positions = resample * row_count + rows
        chosen = predictions.rows.iloc[positions]
        # Only part of a count is out of bag, so that part is scaled up to stand for all of it.
        weight = weights[positions] / np.where(chosen["whole"], 1.0, OUT_OF_BAG_SHARE)
        yield Predictions(predictions.log_p[:, positions], chosen.assign(weight=weight, fold=0))


def _less_optimism(
    apparent: Scores, held_out: Scores, predictions: Predictions, classes: list[str]
) -> Scores:
    """Correct the in-sample scores of the probabilities for their optimism, as Harrell does.

    The optimism is how much better the resamples' models score on the rows that they were trained
    on than on all rows. Scores of the predicted class stay out of bag, since the threshold may
    have been searched for. In-sample intervals are too narrow, so all have the out-of-bag width.
    """
    resamples = list(predictions.repeats())
    on_drawn_rows = mean_table([score(each.as_drawn(), classes, EVEN_ODDS) for each in resamples])
    on_all_rows = mean_table([score(each, classes, EVEN_ODDS) for each in resamples])
    optimism = on_drawn_rows["value"] - on_all_rows["value"]
    shift = apparent.table["value"] - optimism - held_out.table["value"]
    shift[shift.index.str.startswith(CLASS_METRICS)] = 0.0
    table = held_out.table.add(shift, axis=0)
    is_bounded = ~table.index.str.startswith(UNBOUNDED)
    table[is_bounded] = table[is_bounded].clip(0, 1)
    table.loc["gini"] = 2 * table.loc["roc_auc"] - 1
    corrected = [name for name in NAMES if name not in CLASS_METRICS]
    taken_off = apparent.table["value"] - table["value"]
    return Scores(table, held_out.confusion, taken_off[corrected])


def _out_of_bag_weights(predictions: Predictions) -> Floats:
    """Return the weight of each row's observations that its resample did not draw.

    Each draw from a row of c observations misses a given one with a chance of 1 - 1/c.
    """
    weight = predictions.weight
    observations = observation_counts(predictions)
    draws = predictions.rows["drawn"].to_numpy() / weight * observations
    return weight * (1 - 1 / observations) ** draws
