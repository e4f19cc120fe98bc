"""The table of effects has a row for each class and term, as `odds_ratios.csv` shows them.

An adjusted odds ratio comes from the study's model, and a crude one from a model of its column
alone. A row never shows an odds ratio that would be taken for the column's overall effect if it
is not.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
import pandas as pd
from scipy import sparse

from logitlab.analysis.explanation.binning import condensed
from logitlab.analysis.explanation.completed import Completed
from logitlab.analysis.explanation.fits import NoFit, PooledFits, ProfileRule
from logitlab.analysis.explanation.predictors import StudiedColumn
from logitlab.analysis.explanation.result import CSV_COLUMNS, DETAIL_COLUMNS, DIGITS
from logitlab.analysis.explanation.risks import Risks
from logitlab.analysis.explanation.rubin import Intervals
from logitlab.analysis.fitting.errors import ErrorModel
from logitlab.arrays import Floats, Ints, Mask, Matrix, significant
from logitlab.features.step import Term
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments, Scaling
from logitlab.model.strategies import strategy_for

# The delta method takes the risk to be linear across the odds ratio's interval. Where the log odds
# ratio's error is above this, that interval spans a factor of over 2,500, and the risk is not.
MOST_SE_FOR_DELTA_METHOD = 2.0

Cells = dict[str, Floats | float]  # by column of the table: a number for each class, or for all

MOST_DENSE_CELLS = 1_000_000  # Up to here, indicators are quicker to fit as a dense matrix.


@dataclass(frozen=True)
class Results:
    """These are all that a study has estimated. Each array is (logits, 1 + terms)."""

    adjusted: Intervals
    complete_case: Intervals | None
    crude: dict[str, "CrudeModel"]
    risks: Risks
    separates: Mask


def effects_table(
    predictors: dict[str, StudiedColumn], labels: list[str], results: Results
) -> pd.DataFrame:
    design = next(iter(predictors.values())).design
    observations = design.table.effective_counts.sum()
    adjusted = results.adjusted
    crude = {name: model.intervals(observations) for name, model in results.crude.items()}
    numeric_columns = [*CSV_COLUMNS[2:], *DETAIL_COLUMNS[3:]]
    numbers = {name: np.full((len(labels), len(design.terms)), np.nan) for name in numeric_columns}
    notes = []
    for position, term in enumerate(design.terms):
        predictor = predictors[term.columns[0]]
        per = _step_of(term, predictors)
        has_odds_ratio, note = _reading(term, predictor)
        notes.append(note)
        step = per if has_odds_ratio else None
        # A term that separates the data, or nearly so, has risks that are far from linear.
        is_vague = results.separates[:, 1 + position].copy()
        if has_odds_ratio:
            is_vague |= per * adjusted.se[:, 1 + position] > MOST_SE_FOR_DELTA_METHOD
        cells: Cells = {"per": per, **_risk_cells(results.risks, 1 + position, is_vague)}
        cells |= _ratio_cells(adjusted, 1 + position, step)
        cells["missing_information"] = adjusted.missing_information[:, 1 + position]
        if results.complete_case:
            cells |= _named("complete", _ratio_cells(results.complete_case, 1 + position, step))
        crude_intervals = crude.get(predictor.name)
        if crude_intervals and term.kind in ("number", "indicator"):
            crude_position = results.crude[predictor.name].position_of(position)
            cells |= _named("crude", _ratio_cells(crude_intervals, crude_position, per))
        for name in cells.keys() & numbers.keys():
            numbers[name][:, position] = cells[name]

    columns = {
        "class": np.repeat(labels, len(design.terms)),
        "term": [term.name for term in design.terms] * len(labels),
        "column": [":".join(term.columns) for term in design.terms] * len(labels),
        "kind": [term.kind for term in design.terms] * len(labels),
        "note": notes * len(labels),
        **{name: significant(values.ravel(), DIGITS) for name, values in numbers.items()},
    }
    return pd.DataFrame(columns)[[*CSV_COLUMNS, *DETAIL_COLUMNS]]


def _named(prefix: str, cells: Cells) -> Cells:
    return {f"{prefix}_{name}": value for name, value in cells.items()}


def _step_of(term: Term, predictors: dict[str, StudiedColumn]) -> float:
    if term.kind == "spline":
        return np.nan
    if term.kind == "indicator":
        return 1.0
    return prod(predictors[name].per for name in term.columns)


def _reading(term: Term, predictor: StudiedColumn) -> tuple[bool, str]:
    """Say whether a term's row has an odds ratio, and what the reader must know about it."""
    if term.kind == "interaction":
        return True, "This is a ratio of odds ratios, and not the effect of either column."
    if term.kind == "indicator" and predictor.special:
        stand_in = f"{predictor.name}={predictor.typical:.10g}"
        return True, f"This compares the special code with {stand_in}."
    if len(predictor.terms_of_kind("spline")):
        return False, f"The odds ratio varies along {predictor.name}: see its curve."
    if len(predictor.terms_of_kind("interaction")) or predictor.lacks_products:
        partners = " and ".join(predictor.partners or [predictor.name])
        return False, f"The odds ratio depends on {partners}: see the interaction."
    return True, ""


def _ratio_cells(intervals: Intervals, position: int, per: float | None) -> Cells:
    """Return a coefficient with its error and, if it has a step, its odds ratio for that step."""
    cells: Cells = {"estimate": intervals.estimate[:, position], "se": intervals.se[:, position]}
    if per is None:
        return cells
    with np.errstate(over="ignore"):
        cells["odds_ratio"] = np.exp(per * intervals.estimate[:, position])
        cells["low"] = np.exp(per * intervals.low[:, position])
        cells["high"] = np.exp(per * intervals.high[:, position])
    cells["p"] = intervals.p[:, position]
    return cells


def _risk_cells(risks: Risks, position: int, is_vague: Mask) -> Cells:
    """Return the risk difference and the risk ratio, with their intervals where those hold."""
    difference, log_ratio = risks.difference, risks.log_ratio
    low, high = difference.low[:, position], difference.high[:, position]
    # No risk can fall below 0 or rise above 1. A limit that says so shows that the method fails.
    baseline = risks.baseline[:, position]
    is_impossible = (baseline + low < 0) | (baseline + high > 1)
    where_valid = np.where(is_vague | is_impossible, np.nan, 1.0)
    where_ratio_valid = np.where(is_vague, np.nan, 1.0)
    with np.errstate(over="ignore"):
        return {
            "risk_difference": difference.estimate[:, position],
            "risk_difference_se": where_valid * difference.se[:, position],
            "risk_difference_low": where_valid * low,
            "risk_difference_high": where_valid * high,
            "risk_ratio": np.exp(log_ratio.estimate[:, position]),
            "risk_ratio_low": where_ratio_valid * np.exp(log_ratio.low[:, position]),
            "risk_ratio_high": where_ratio_valid * np.exp(log_ratio.high[:, position]),
        }


class CrudeModel:
    """This collects the fits of one column to each completion."""

    def __init__(
        self,
        predictor: StudiedColumn,
        strategy: str,
        is_imputed: bool,
        wants_firth: bool,
        wants_profiles: ProfileRule,
    ) -> None:
        self.predictor = predictor
        self.fits = PooledFits(wants_firth, wants_profiles)
        self.failure = ""
        self._strategy = strategy_for(strategy, len(predictor.design.table.schema.classes))
        self._scaling: Scaling | None = None
        self._is_imputed = is_imputed

    def add(self, completed: Completed | None, errors: ErrorModel) -> None:
        """Fit one more completion, or the design itself. `errors` are those of the design.

        A column that is not imputed is the same in all completions, and is fitted once.
        """
        if self.failure or (self._scaling and not self._is_imputed):
            return
        table = self.predictor.design.table
        if completed and self._is_imputed:
            errors = completed.errors(errors)
            values = self._completed_values(completed)
            rows = self._rows(values, completed.y, completed.weight, completed.offset)
        else:
            rows = self._rows(self._observed_values(), table.y, table.weight, table.offset)
        # A sandwich needs each row's own score, and an offset gives each row a risk of its own.
        may_merge = errors.trusts_likelihood and rows.offset is None
        if self._is_discrete:
            rows = self._with_indicators(self._counted(rows) if may_merge else rows)
        elif self.predictor.special:
            rows = self._with_code_terms(rows)
        if self._scaling is None:
            self._scaling = self._scaling_of(rows)
        known = None
        if may_merge and not self._is_discrete and not self.predictor.special:
            rows, known = condensed(rows, self._scaling)
        try:
            self.fits.add(rows, self._scaling, errors, known)
        except NoFit as reason:
            self.failure = str(reason)

    def intervals(self, observations: float) -> Intervals | None:
        """Return the intervals as (logits, 1 + terms), or None if there is no fit."""
        return None if self.failure else self.fits.intervals(observations)

    def position_of(self, term: int) -> int:
        """Say where one of the design's terms stands among this model's coefficients."""
        if self.predictor.levels:
            return self.predictor.level_of(term)
        return 1 + self._terms.tolist().index(term)

    @cached_property
    def _terms(self) -> Ints:
        return self.predictor.terms_of_kind("number", "indicator")

    @cached_property
    def _is_discrete(self) -> bool:
        return bool(self.predictor.levels) or (
            self.predictor.is_flag and not self.predictor.special
        )

    def _observed_values(self) -> Floats:
        """Return the numbers, or the codes of a discrete column, as (rows, 1)."""
        return self.predictor.observed(self.predictor.design.table.features)[:, None]

    def _completed_values(self, completed: Completed) -> Floats:
        observed = self.predictor.in_design[completed.complete]
        return np.append(observed, self.predictor.observed(completed.completion.features))[:, None]

    def _scaling_of(self, rows: Rows) -> Scaling:
        if self._is_discrete:
            moments = Moments.of(rows)
            return moments.scaling(moments.standard_scale())
        scaling = self.predictor.design.scaling
        return replace(
            scaling, centre=scaling.centre[self._terms], scale=scaling.scale[self._terms]
        )

    def _rows(self, X: Floats, y: Ints, weight: Floats, offset: Floats | None = None) -> Rows:
        X = np.ascontiguousarray(X)
        return Rows(X, y, None if (weight == 1).all() else weight, self._strategy, offset)

    def _counted(self, rows: Rows) -> Rows:
        """Return a weighted row for each level and class."""
        classes = rows.strategy.classes
        counts = np.bincount(_codes(rows) * classes + rows.y, rows.weight).astype(float)
        cells = np.flatnonzero(counts)
        codes = (cells // classes)[:, None].astype(float)
        return self._rows(codes, cells % classes, counts[cells])

    def _with_code_terms(self, rows: Rows) -> Rows:
        """Turn a number with special codes into its own terms, which no partner changes."""
        predictor = self.predictor
        partners = dict.fromkeys(predictor.partners, np.zeros(1))
        terms = predictor.encode({**partners, predictor.name: rows.X[:, 0]})
        X = terms.compress(np.isin(predictor.terms, self._terms), axis=1)
        return Rows(X, rows.y, rows.weight, rows.strategy, rows.offset)

    def _with_indicators(self, rows: Rows) -> Rows:
        level_count = len(self.predictor.levels) if self.predictor.levels else 2
        X = _indicators(_codes(rows), level_count)
        return Rows(X, rows.y, rows.weight, rows.strategy, rows.offset)


def _codes(rows: Rows) -> Ints:
    return rows.X[:, 0].round().astype(int)


def _indicators(codes: np.ndarray, level_count: int) -> Matrix:
    """Return a column for each level but the first."""
    if len(codes) * level_count <= MOST_DENSE_CELLS:
        return (codes[:, None] == np.arange(1, level_count)).astype(float)
    return sparse.eye_array(level_count, level_count - 1, k=-1, format="csr")[codes]
