"""Recalibrate a model on a table, and cross-validate the recalibration.

A recalibration is a straight line: each new logit is intercept + slope * old logit.
"""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from logitlab.analysis.evaluation.assessment import ROWS_AT_ONCE
from logitlab.analysis.evaluation.estimates import Difference, on_rows, with_error
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.fitting.fit import PORTABLE_DECIMALS
from logitlab.analysis.fitting.splits import Split, cross_validation
from logitlab.analysis.recalibration.objective import RecalibrationObjective
from logitlab.analysis.recalibration.problems import Problem, are_separated, problems_of
from logitlab.arrays import Floats, significant
from logitlab.data.table import Table
from logitlab.errors import UserError
from logitlab.memory import require_memory
from logitlab.model.losses import logits
from logitlab.model.optimizers import Training
from logitlab.model.optimizers.newton import newton
from logitlab.scoring.model import Model
from logitlab.scoring.profiles import Profile, learn_profiles

BYTES_A_LOGIT = 64  # A logit has 8 bytes, and the fit holds about eight arrays of their size.
LARGEST_OLD_LOGIT = 1e100  # An absurd cell can make a logit infinite. This one bears any slope.

MOST_STEPS = 200  # Newton's method needs about five, or a few dozen if the rows nearly separate.
SLOPE_DIGITS = 11  # Later digits differ between processors.


@dataclass(frozen=True)
class Line:
    """A line has one slope, and an intercept for each of the model's logits."""

    intercepts: Floats
    slope: float

    def of_logits(self, z: Floats) -> Floats:
        """Recalibrate logits that are shaped (logits, rows)."""
        return self.intercepts[:, None] + self.slope * z

    def of_coefficients(self, coefficients: Floats) -> Floats:
        """Return the coefficients that give the recalibrated logits directly."""
        folded = self.slope * coefficients
        folded[:, 0] += self.intercepts
        return folded


@dataclass(frozen=True)
class LineFit:
    """A fit holds the objective, and its parameters at the start and after each step."""

    objective: RecalibrationObjective
    thetas: list[Floats]

    @property
    def line(self) -> Line:
        return self.line_at(self.thetas[-1])

    def line_at(self, theta: Floats) -> Line:
        logits = self.objective.logits
        intercepts = np.zeros(logits.max() + 1)
        intercepts[logits] = theta[: len(logits)].round(PORTABLE_DECIMALS)
        (slope,) = significant(np.array([self.objective.slope(theta)]), SLOPE_DIGITS)
        return Line(intercepts, float(slope))


@dataclass(frozen=True)
class Refit:
    """A refit holds the new model, and the evidence on it."""

    model: Model
    slope: Difference  # like each intercept, with a standard error of NaN if the slope was held
    intercepts: dict[str, Difference]  # by the label of the logit
    holds_slope: bool
    curve: list[float]  # the log-loss at each step of the fit
    old: Predictions  # of the old model
    held_out: Predictions  # of each row, by the line that was fitted to the other folds
    log_loss_change: Difference  # from the old predictions to the held-out ones


def refit(model: Model, table: Table, z: Floats, folds: int, seed: int) -> Refit:
    """Fit the line to all rows for the new model, and to each fold's training rows for scores.

    `z` holds the model's logits of the table's rows.
    """
    strategy = model.classifier
    problems = problems_of(strategy, z, table.y)
    fit = fit_line(problems, table.weight)
    _require_positive_slope(fit, problems, table)

    splits = _splits(table, folds, seed)
    without_features = replace(table, features=table.features[[]])
    old = Predictions.of(strategy.log_probabilities(z), table)
    parts = []
    old_losses = []
    for fold, split in enumerate(splits):
        is_tested = split.test > 0
        line = fit_line(problems, split.train, near=fit).line
        if model.scorecard:  # The card is judged as it would be used, in whole points.
            card = _with_line(model, line, table, split.train)
            log_p = card.log_probabilities(table.features[is_tested])
        else:
            log_p = strategy.log_probabilities(line.of_logits(z[:, is_tested]))
        parts.append(Predictions.of(log_p, without_features.weighted(split.test), fold=fold))
        old_losses.append(old.losses[is_tested])
    held_out = Predictions.joined(parts)

    curve = []
    for theta in fit.thetas:
        log_p = strategy.log_probabilities(fit.line_at(theta).of_logits(z))
        curve.append(float(np.average(Predictions(log_p, old.rows).losses, weights=table.weight)))

    *intercepts, slope = _estimates(fit, old)
    labels = strategy.labels(model.data.classes)
    return Refit(
        model=_recalibrated(model, fit, table),
        slope=slope,
        intercepts=dict(zip((labels[k] for k in fit.objective.logits), intercepts, strict=True)),
        holds_slope=fit.objective.holds_slope,
        curve=curve,
        old=old,
        held_out=held_out,
        log_loss_change=on_rows(held_out, np.concatenate(old_losses)),
    )


def fit_line(problems: list[Problem], weight: Floats, near: LineFit | None = None) -> LineFit:
    """Fit by maximum likelihood. On separated rows no slope is best, so it is held at 1.

    `near` is a fit to much the same rows, from which fewer steps are needed.
    """
    holds_slope = are_separated(problems, weight, 1) or are_separated(problems, weight, -1)
    objective = RecalibrationObjective(problems, weight, holds_slope)
    start = near.thetas[-1] if near and not holds_slope else _start(objective)
    points = list(islice(newton(objective, start, Training()), MOST_STEPS))
    if not points[-1].is_last:
        raise UserError(
            "The recalibration did not converge. Look for rows with extreme values, which "
            "`logitlab predict` flags, and correct or remove them."
        )
    return LineFit(objective, [point.theta for point in points])


def _start(objective: RecalibrationObjective) -> Floats:
    """Start at the old model, unless it does worse than even odds."""
    even_odds = objective.zero()
    if objective.holds_slope:
        return even_odds
    old_model = objective.zero()
    old_model[-1] = 1.0
    return min(old_model, even_odds, key=lambda theta: objective.at(theta).value)


def logits_of(model: Model, table: Table) -> Floats:
    """Encode the rows in batches, so that no matrix of all rows is made."""
    coefficients = np.array(model.coefficients)
    require_memory(BYTES_A_LOGIT * len(coefficients) * len(table), "Recalibrating")
    batches = []
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(table), ROWS_AT_ONCE):
            X = model.recipe.matrix(table.features.iloc[start : start + ROWS_AT_ONCE])
            batches.append(logits(X, coefficients))
    return np.nan_to_num(np.hstack(batches)).clip(-LARGEST_OLD_LOGIT, LARGEST_OLD_LOGIT)


def _require_positive_slope(fit: LineFit, problems: list[Problem], table: Table) -> None:
    """Refuse a line that would turn the model's ranking of the rows upside down."""
    if fit.objective.holds_slope:
        if are_separated(problems, table.weight, 1):
            return
        slope = "minus infinity"
    elif fit.line.slope > 0:
        return
    else:
        slope = f"{fit.line.slope:.3g}"
    raise UserError(
        f"{table.source}: the slope would be {slope}, so the model ranks these rows no better than "
        f'guessing, which recalibration cannot mend. See that "{table.schema.target}" and the '
        "predictors are coded as in training, with no code such as 99999 for a gap. If they are, "
        "train a new model with `logitlab run`."
    )


def _splits(table: Table, folds: int, seed: int) -> list[Split]:
    """Return folds that test every row, so that the old and the new scores are of the same rows."""
    splits = cross_validation(table, folds, seed)
    if not np.allclose(sum(split.test for split in splits), table.weight):
        raise UserError(
            f"{table.source}: all rows of one class are in one group, or are copies of one row, "
            "so the recalibration cannot be validated. Give a file with more groups."
        )
    return splits


def _estimates(fit: LineFit, rows: Predictions) -> list[Difference]:
    """Give each intercept, and last the slope, with a sandwich error for weights and groups."""
    objective = fit.objective
    values = [*fit.line.intercepts[objective.logits].tolist(), fit.line.slope]
    if objective.holds_slope:  # Separated rows leave too few residuals to show any variance.
        return [Difference(value, np.nan, 1) for value in values]
    influences = objective.influences(fit.thetas[-1])
    return [with_error(*pair, rows) for pair in zip(values, influences, strict=True)]


def _with_line(model: Model, line: Line, table: Table, weight: Floats) -> Model:
    """Fold a line into the coefficients. A card is rounded again, for rows of these weights."""
    coefficients = line.of_coefficients(np.array(model.coefficients))
    if model.scorecard:
        shares = weight @ model.recipe.matrix(table.features) / weight.sum()
        coefficients = model.scorecard.in_whole_points(coefficients, model.recipe, shares)
    return model.model_copy(update={"coefficients": coefficients.tolist()})


def _recalibrated(model: Model, fit: LineFit, table: Table) -> Model:
    """The new model stands for the new rows, so its baseline and its drift start from them."""
    shared = model.shared_coefficients
    new = _with_line(model, fit.line, table, table.weight).with_baseline_of(table)
    return new.model_copy(
        update={
            "shared_coefficients": shared and (fit.line.slope * np.array(shared)).tolist(),
            "class_counts": table.class_weights.tolist(),
            "profiles": model.profiles | _profiles(model, table),
        }
    )


def _profiles(model: Model, table: Table) -> dict[str, Profile]:
    """Learn the profile of each column that has a value. A blank one keeps its old profile."""
    has_value = table.features.notna().any()
    columns = [column for column in model.data.columns if has_value[column.name]]
    schema = table.schema.model_copy(update={"columns": columns})
    return learn_profiles(replace(table, schema=schema), model.recipe)
