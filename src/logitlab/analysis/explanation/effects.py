"""The table of effects has a row for each class and term, as `odds_ratios.csv` shows them.

A row never shows an odds ratio that would be taken for the column's overall effect if it is not.
"""

from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd

from logitlab.analysis.explanation.crude import CrudeModel
from logitlab.analysis.explanation.predictors import Predictor
from logitlab.analysis.explanation.result import CSV_COLUMNS, DETAIL_COLUMNS, DIGITS
from logitlab.analysis.explanation.risks import Risks
from logitlab.analysis.explanation.rubin import Intervals
from logitlab.arrays import Floats, Mask, significant
from logitlab.features.terms import Term

# The delta method takes the risk to be linear across the odds ratio's interval. Where the log odds
# ratio's error is above this, that interval spans a factor of over 2,500, and the risk is not.
MOST_SE_FOR_DELTA_METHOD = 2.0

Cells = dict[str, Floats | float]  # by column of the table: a number for each class, or for all


@dataclass(frozen=True)
class Results:
    """These are all that a study has estimated. Each array is (logits, 1 + terms)."""

    adjusted: Intervals
    complete_case: Intervals | None
    crude: dict[str, CrudeModel]
    risks: Risks
    separates: Mask


def effects_table(
    predictors: dict[str, Predictor], labels: list[str], results: Results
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


def _step_of(term: Term, predictors: dict[str, Predictor]) -> float:
    if term.kind == "spline":
        return np.nan
    if term.kind == "indicator":
        return 1.0
    return prod(predictors[name].per for name in term.columns)


def _reading(term: Term, predictor: Predictor) -> tuple[bool, str]:
    """Say whether a term's row has an odds ratio, and what the reader must know about it."""
    if term.kind == "interaction":
        return True, "This is a ratio of odds ratios, and not the effect of either column."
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
