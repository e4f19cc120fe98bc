"""These are the effects of an additive model or a scorecard, as its reader needs them.

`term_effects` has a line for each class and term. The two result files are views of it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtri

from logitlab.analysis.fitting.fit import FittedModel
from logitlab.arrays import Floats, Mask
from logitlab.features.steps.effect import Axis, Effect, NumberAxis
from logitlab.model.rows import AnyRows, Block, Sums
from logitlab.model.smoothing import Posterior, Smoothed
from logitlab.scoring.model import Model

EFFECT_COLUMNS = ["class", "column", "value", "partner", "partner_value"]
EFFECT_COLUMNS += ["effect", "low", "high", "rows"]
CARD_COLUMNS = ["column", "bin", "low", "high", "rows", "events", "woe", "points"]
NEGLIGIBLE = 1e-4  # in log-odds
HALF_A_ROW = 0.5  # is added to both counts of a bin that lacks a class, so that its woe is finite


@dataclass(frozen=True)
class FittedEffect:
    """The effect and its band are shaped (logits, positions), and are centred on the rows."""

    step: Effect
    effect: Floats
    low: Floats
    high: Floats
    rows: Floats  # A row that lies between two knots is shared between them.
    events: Floats

    @property
    def importance_by_logit(self) -> Floats:
        """This is the mean size of the effect over the rows."""
        return np.abs(self.effect) @ self.rows / self.rows.sum()

    @property
    def importance(self) -> float:
        return float(self.importance_by_logit.mean())

    def is_in_use(self, k: int) -> Mask:
        """Mark the positions of axis `k` that are amounts or have rows."""
        axes = self.step.axes
        by_position = np.moveaxis(self.rows.reshape([axis.width for axis in axes]), k, 0)
        has_rows = by_position.reshape(axes[k].width, -1).any(axis=1)
        return has_rows | (np.arange(axes[k].width) < amounts_of(axes[k]))


def amounts_of(axis: Axis) -> int:
    return axis.amounts if isinstance(axis, NumberAxis) else 0


def has_effects(model: Model) -> bool:
    return any(isinstance(step, Effect) for step in model.recipe.steps)


def _class_sums(classes: int, blocks: Iterable[Block]) -> Sums:
    """Sum each term over the rows of each class."""
    return (sum(b.weighted(np.eye(classes)[:, b.y]) @ b.X for b in blocks),)


def effects_with_bands(model: Model, fitted: FittedModel) -> pd.DataFrame | None:
    """Return the `term_effects` of the training rows, or None for a linear model."""
    objective = fitted.objective
    if not isinstance(objective, Smoothed):
        return None
    posterior = Posterior(objective, objective.evidence(fitted.fit.theta))
    return term_effects(model, objective.rows, posterior.covariances)


def term_effects(
    model: Model, of_rows: AnyRows, covariances: list[Floats] | None = None
) -> pd.DataFrame:
    """Centre each effect on these rows. Given each block's covariance, add its 95% band."""
    (counts,) = of_rows.total(partial(_class_sums, len(model.data.classes)))
    rows = counts.sum(axis=0)
    effects = np.array(model.coefficients)[:, 1:]
    margins = np.full(effects.shape, np.nan)
    for block, (step, place) in enumerate(_places(model)):
        if isinstance(step, Effect):
            shares = rows[place] / rows[place].sum()
            effects[:, place] -= (effects[:, place] @ shares)[:, None]
            if covariances:
                variances = _centred_variances(covariances[block], shares)
                margins[:, place] = ndtri(0.975) * np.sqrt(variances)
    columns = {
        "effect": effects,
        "low": effects - margins,
        "high": effects + margins,
        "rows": np.tile(rows, len(effects)),
        "events": np.tile(counts[-1], len(effects)),
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def _places(model: Model) -> Iterator[tuple[object, slice]]:
    """Yield each step that makes terms, and where its terms stand."""
    start = 0
    for step in model.recipe.steps:
        if width := len(step.terms):
            yield step, slice(start, start + width)
            start += width


def _centred_variances(covariance: Floats, shares: Floats) -> Floats:
    """Return the variance of each coefficient less the mean over the rows, for each logit."""
    if covariance.ndim == 2:  # The terms of a wide block are independent.
        own, with_mean = covariance, covariance * shares
    else:
        own, with_mean = covariance.diagonal(axis1=1, axis2=2), covariance @ shares
    variances = own - 2 * with_mean + (with_mean @ shares)[:, None]
    if (logits := len(variances)) > 1:  # Each logit is also less the mean of all logits.
        variances = variances * (1 - 2 / logits) + variances.sum(axis=0) / logits**2
    return variances.clip(0)


def fitted_effects(model: Model, terms: pd.DataFrame | None) -> list[FittedEffect]:
    """Split the lines of `term_effects` into the effects, the most important first."""
    if terms is None:
        return []
    effect, low, high, rows, events = terms.to_numpy().T.reshape(5, len(model.coefficients), -1)
    effects = [
        FittedEffect(step, effect[:, at], low[:, at], high[:, at], rows[0, at], events[0, at])
        for step, at in _places(model)
        if isinstance(step, Effect)
    ]
    return sorted(effects, key=lambda each: -round(each.importance, 8))


def effects_table(model: Model, effects: list[FittedEffect]) -> pd.DataFrame:
    """Return `effects.csv`. A position that is left out has no rows, and an effect of 0."""
    lines = []
    for fitted in effects:
        axes = fitted.step.axes
        marks = [fitted.is_in_use(k) for k in range(len(axes))]
        is_in_use = reduce(np.logical_and.outer, marks).ravel()
        listed = np.flatnonzero(is_in_use | (np.abs(fitted.effect) > NEGLIGIBLE).any(axis=0))
        names = list(product(*([(axis.column, label) for label in axis.labels] for axis in axes)))
        low, high = np.where(is_in_use, [fitted.low, fitted.high], np.nan)
        for k, label in enumerate(model.classifier.labels(model.data.classes)):
            for i in listed:
                first, second, *_ = *names[i], ("", "")
                numbers = fitted.effect[k, i], low[k, i], high[k, i], fitted.rows[i]
                lines.append([label, *first, *second, *numbers])
    return pd.DataFrame(lines, columns=EFFECT_COLUMNS)


def scorecard_table(model: Model, effects: list[FittedEffect]) -> pd.DataFrame:
    """Return `scorecard.csv`. It lists empty bins too, since a new row may fall in one."""
    if model.scorecard is None:
        return pd.DataFrame(columns=CARD_COLUMNS)
    points = model.scorecard.points(np.array(model.coefficients))
    places = {id(step): place for step, place in _places(model)}
    tables = []
    for fitted in effects:
        (axis,) = fitted.step.axes
        low, high = np.full((2, axis.width), np.nan)
        if isinstance(axis, NumberAxis):
            low[: axis.amounts] = [-np.inf, *axis.knots]
            high[: axis.amounts] = [*axis.knots, np.inf]
        woe = _weights_of_evidence(fitted.rows - fitted.events, fitted.events)
        values = [axis.column, axis.labels, low, high, fitted.rows, fitted.events, woe]
        values.append(points[places[id(fitted.step)]])
        tables.append(pd.DataFrame(dict(zip(CARD_COLUMNS, values, strict=True))))
    return pd.concat(tables, ignore_index=True)


def _weights_of_evidence(non_events: Floats, events: Floats) -> Floats:
    """Return ln(share of non-events / share of events). An empty bin gives no evidence."""
    counts = np.array([non_events, events])
    totals = counts.sum(axis=1, keepdims=True)
    shares = (counts + HALF_A_ROW * ~counts.all(axis=0)) / np.maximum(totals, HALF_A_ROW)
    return np.where(counts.any(axis=0) & totals.all(), np.log(shares[0] / shares[1]), 0.0)
