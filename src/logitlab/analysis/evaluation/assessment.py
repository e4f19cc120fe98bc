"""An assessment is all that is known of how good a model is on some labelled rows.

A training run and `logitlab evaluate` both build one with `assess`. The result files, the report
and the printed summary are then only different views of it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from logitlab.analysis.evaluation.calibration import (
    CalibrationCurve,
    calibration_curve,
    smooth_calibration,
)
from logitlab.analysis.evaluation.metrics import Scores, baseline_of, score
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.ranking import Ranking, cut_off_table, gains_table
from logitlab.analysis.evaluation.resampling import Validation
from logitlab.analysis.evaluation.run_facts import RunFacts
from logitlab.analysis.evaluation.subgroups import (
    Disparity,
    Subgroup,
    find_disparities,
    score_subgroups,
)
from logitlab.analysis.evaluation.thresholds import (
    DecisionCurve,
    ThresholdRow,
    choose_threshold,
    decision_curve,
    threshold_table,
    unseen_thresholds,
)
from logitlab.analysis.explanation.result import Explanation
from logitlab.analysis.fitting.coefficients import estimates
from logitlab.analysis.fitting.design import JOINT_STRATEGY, rows_of
from logitlab.analysis.fitting.effects import (
    FittedEffect,
    fitted_effects,
    has_effects,
    scorecard_table,
    term_effects,
)
from logitlab.analysis.fitting.result import TrainingResult
from logitlab.analysis.fitting.selection import COLUMNS as SELECTION_COLUMNS
from logitlab.arrays import Floats
from logitlab.checks.finding import Findings
from logitlab.config import DecisionSettings
from logitlab.data.grouping import Grouping
from logitlab.data.read_log import ReadLog
from logitlab.data.table import Table
from logitlab.files import round_for_hashing
from logitlab.scoring.model import Model, TrainingRecord
from logitlab.scoring.profiles import ScoreProfile

ROWS_A_TERM = 10  # With fewer rows than this for each term, a model has many terms.
ROWS_AT_ONCE = 100_000  # enough that the fixed cost of each step of a recipe does not count


@dataclass(frozen=True)
class TrainingRun:
    """What a run that trained the model knows beyond the model itself."""

    result: TrainingResult
    validation: Validation
    decision: DecisionSettings

    @property
    def loss_curves(self) -> pd.DataFrame:
        """The log-loss at each step. A curve is NaN after its last step."""
        curves = {
            "train_log_loss": pd.Series(self.result.curve, dtype=float),
            "val_log_loss": pd.Series(self.validation.curve, dtype=float),
        }
        return pd.DataFrame(curves)

    @property
    def selection(self) -> pd.DataFrame:
        """The content of `selection.csv`. Without a validation, `folds_kept` is empty."""
        lines = self.result.selection
        if lines is None:
            return pd.DataFrame(columns=SELECTION_COLUMNS)
        if folds := Counter(name for kept in self.validation.columns for name in kept):
            lines = lines.assign(folds_kept=[folds[name] for name in lines["column"]])
        return lines.reindex(columns=SELECTION_COLUMNS)


@dataclass(frozen=True)
class Assessment:
    """The model with its scores, findings and facts.

    Curves and tables are computed on first use, so a caller that needs none does not pay for them.
    """

    model: Model  # with the threshold that was chosen
    coefficients: pd.DataFrame
    facts: RunFacts
    read_log: ReadLog
    findings: Findings
    predictions: Predictions  # of rows that the model has not seen, unless there are none
    out_of_sample: Scores | None  # None if the run had no validation
    in_sample: Scores | None  # None for a frozen model
    baseline: Scores  # of the same rows, predicted with no predictors
    training: TrainingRun | None  # None for a frozen model
    explanation: Explanation | None  # None for a frozen model
    decision: DecisionSettings | None = None  # None if the model kept its threshold
    grouping: Grouping | None = None
    effects: list[FittedEffect] = field(default_factory=list)  # the most important first
    # After selection, the odds ratios are of more columns. This has their levels and spreads.
    model_of_candidates: Model | None = None
    judged_model: str = ""  # names the earlier model that is evaluated or recalibrated

    @property
    def scores(self) -> Scores:
        """The scores to report are out of sample wherever there are such scores."""
        scores = self.out_of_sample or self.in_sample
        assert scores is not None
        return scores

    def metrics(self) -> dict[str, float]:
        """Return the content of `metrics.json`, which leaves out what is undefined."""
        metrics = self.out_of_sample.flat() if self.out_of_sample else {}
        metrics |= self.baseline.overall_values("baseline_")
        if self.in_sample:
            metrics |= self.in_sample.overall_values("train_")
        if self.training:
            for name, value in self.training.result.statistics.items():
                metrics[f"train_{name}"] = value
            # The curve covers all rows, also where the table in memory is only a sample.
            metrics["train_log_loss"] = self.training.result.curve[-1]
        if self.facts.reference:
            metrics["reference_objective_gap"] = self.facts.reference.objective_gap
            metrics["reference_probability_gap"] = self.facts.reference.probability_gap
        if self.decision and self.predictions.is_binary:
            metrics["threshold"] = self.model.threshold
        defined = {name: value for name, value in metrics.items() if pd.notna(value)}
        return round_for_hashing(defined)

    def ranking(self, k: int) -> Ranking:
        """Return the ranking behind the ROC and precision-recall curves of class `k`."""
        return Ranking.of_class(self.predictions, k)

    @cached_property
    def event_ranking(self) -> Ranking:
        """With two classes, the event is the second."""
        return self.ranking(1)

    @cached_property
    def calibration_curve(self) -> CalibrationCurve:
        return calibration_curve(self.predictions)

    @cached_property
    def smooth_calibration(self) -> CalibrationCurve | None:
        return smooth_calibration(self._repeats())

    @cached_property
    def gains(self) -> pd.DataFrame:
        """The table has ten lines for the event or, with several classes, for each of them."""
        rows = self.scores.confusion.sum()
        tables = {}
        for k in self.predictions.scored_classes:
            ranking = self.event_ranking if self.predictions.is_binary else self.ranking(k)
            tables[self.model.data.classes[k]] = gains_table(ranking, rows)
        return pd.concat(tables, names=["class"]).reset_index("class").reset_index(drop=True)

    @cached_property
    def scorecard(self) -> pd.DataFrame:
        return scorecard_table(self.model, self.effects)

    @cached_property
    def cut_offs(self) -> pd.DataFrame | None:
        """Only a scorecard has points at which to cut."""
        if self.model.scorecard is None:
            return None
        rows = self.predictions
        points = self.model.scorecard.scores(rows.log_odds(1))
        return cut_off_table(Ranking(points.astype(float), rows.y == 1, rows.weight))

    @cached_property
    def subgroups(self) -> list[Subgroup]:
        """A row keeps the threshold at which it is scored among all rows."""
        if self.grouping is None or self.grouping.levels.empty:
            return []
        decision = self.decision if self.out_of_sample else None
        threshold = self.model.threshold
        repeats = (unseen_thresholds(repeat, decision, threshold) for repeat in self._repeats())
        validated = self.training.validation.predictions if self.training else None
        scored_rows = next((validated or self.predictions).repeats())
        return score_subgroups(scored_rows, repeats, self.grouping, self.model.data.classes)

    @cached_property
    def disparities(self) -> list[Disparity]:
        return find_disparities(self.subgroups, self.model.data.classes)

    def _repeats(self) -> Iterator[Predictions]:
        if self.training and self.training.validation.predictions:
            return self.training.validation.repeats()
        return iter([self.predictions])

    @cached_property
    def decision_curve(self) -> DecisionCurve | None:
        """Only a model of two classes has a threshold, and so a decision curve."""
        if not self.predictions.is_binary:
            return None
        return decision_curve(self.event_ranking)

    @cached_property
    def threshold_table(self) -> list[ThresholdRow]:
        """The table is empty for a model of several classes."""
        if not self.predictions.is_binary:
            return []
        return threshold_table(self.event_ranking, self.model.threshold, self.scores)


def assess(
    model: Model,
    table: Table,
    findings: Findings,
    facts: RunFacts,
    training: TrainingRun | None = None,
    explanation: Explanation | None = None,
    *,
    decision: DecisionSettings | None = None,
    grouping: Grouping | None = None,
    log_p: Floats | None = None,
) -> Assessment:
    """Score the model on the table.

    Without `training`, the model is frozen and the table's rows are new to it. With `training`,
    they are the rows that it was trained on: its validation then gives the out-of-sample scores,
    and the threshold is chosen. A frozen model keeps its threshold, unless there is a `decision`.
    A caller that has already scored the table with this model gives the result as `log_p`.
    """
    classes = model.data.classes
    if log_p is None:
        log_p = log_probabilities(model, table.features)
    of_table = Predictions.of(log_p, table)
    validated = training.validation.predictions if training else None
    predictions = training.validation.held_out() if training and validated else of_table

    if training:
        decision = training.decision
    if decision:
        threshold = choose_threshold(predictions, decision)
        model = model.model_copy(update={"threshold": threshold.value})
        facts = facts.model_copy(update={"threshold": threshold.reason})
    if validated:
        facts = _with_folds(facts, predictions)
    if training:
        model = _with_score_profile(model, of_table, predictions)

    in_sample: Scores | None = None
    out_of_sample: Scores | None = None
    if training is None:
        new_rows, thresholds = unseen_thresholds(of_table, decision, model.threshold)
        out_of_sample = score(new_rows, classes, thresholds)
    else:
        in_sample = score(of_table, classes, model.threshold)
        if validated:
            out_of_sample = training.validation.scores(
                in_sample, classes, training.decision, model.threshold
            )

    if in_sample and not facts.recalibration:
        by = list(grouping.levels) if grouping else []
        record = TrainingRecord.of((out_of_sample or in_sample).flat(), not out_of_sample, by)
        model = model.model_copy(update={"training": record})

    # Every repeat predicts the same rows, so the first serves for the baseline.
    scored_rows = next(validated.repeats()) if validated else of_table
    without_predictors = baseline_of(model, scored_rows)
    return Assessment(
        model=model,
        coefficients=training.result.coefficients if training else estimates(model),
        facts=facts,
        read_log=table.read_log,
        findings=findings,
        predictions=predictions,
        out_of_sample=out_of_sample,
        in_sample=in_sample,
        baseline=score(without_predictors, classes, model.threshold),
        training=training,
        explanation=explanation,
        decision=decision,
        grouping=grouping,
        effects=_effects(model, table, training),
    )


def _effects(model: Model, table: Table, training: TrainingRun | None) -> list[FittedEffect]:
    """A model that was not fitted to these rows has its effects centred on them, with no bands."""
    terms = training.result.effects if training else None
    if terms is None and has_effects(model):
        rows = rows_of(model.recipe.matrix(table.features), table, JOINT_STRATEGY)
        terms = term_effects(model, rows)
    return fitted_effects(model, terms)


def log_probabilities(model: Model, features: pd.DataFrame) -> Floats:
    """Score the rows in batches, so that no second matrix of all rows is made."""
    starts = range(0, len(features), ROWS_AT_ONCE)
    batches = (features.iloc[start : start + ROWS_AT_ONCE] for start in starts)
    return np.hstack([model.log_probabilities(batch) for batch in batches])


def _with_score_profile(model: Model, own_rows: Predictions, held_out: Predictions) -> Model:
    """Store the scores that new rows should have, if they are like the training rows.

    A model with many terms scores its own rows more boldly than any others.
    """
    has_many_terms = ROWS_A_TERM * len(model.recipe.terms) > len(own_rows.y)
    rows = held_out if has_many_terms else own_rows
    profile = ScoreProfile.of(np.exp(rows.log_p), rows.weight, model.threshold)
    return model.model_copy(update={"score_profile": profile})


def _with_folds(facts: RunFacts, held_out: Predictions) -> RunFacts:
    """Add the facts by which two runs on the same folds can be compared."""
    folds = hash_of_rows(held_out.rows.drop(columns="time", errors="ignore"))
    block_losses = round_for_hashing(held_out.block_losses())
    return facts.model_copy(update={"folds": folds, "block_losses": block_losses})


def hash_of_rows(rows: pd.DataFrame) -> str:
    """Hash rows that have an outcome `y`. The hash is the same whichever class is the event."""
    classes_by_first_appearance = pd.factorize(rows["y"])[0]
    row_hashes = pd.util.hash_pandas_object(rows.assign(y=classes_by_first_appearance))
    return f"{row_hashes.sum():x}"
