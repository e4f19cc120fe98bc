"""The table of effects has a row for each class and term, as `odds_ratios.csv` shows them.

A row never shows an odds ratio that would be taken for the column's overall effect if it is not.
"""

from math import prod

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, significant
from logitlab.explanation.crude import CrudeModel
from logitlab.explanation.predictors import Predictor
from logitlab.explanation.result import CSV_COLUMNS, DETAIL_COLUMNS, DIGITS
from logitlab.explanation.rubin import Intervals
from logitlab.features.terms import Term

# The delta method takes the risk to be linear across the odds ratio's interval. Where the log odds
# ratio's error is above this, that interval spans a factor of over 2,500, and the risk is not.
MOST_SE_FOR_DELTA_METHOD = 2.0

Cells = dict[str, Floats | float]  # by column of the table: a number for each class, or for all


def effects_table(
    predictors: dict[str, Predictor],
    labels: list[str],
    adjusted: Intervals,
    crude_models: dict[str, CrudeModel],
    risks: Intervals,
) -> pd.DataFrame:
    design = next(iter(predictors.values())).design
    observations = design.table.effective_counts.sum()
    crude = {name: model.intervals(observations) for name, model in crude_models.items()}
    numeric_columns = [*CSV_COLUMNS[2:], *DETAIL_COLUMNS[3:]]
    numbers = {name: np.full((len(labels), len(design.terms)), np.nan) for name in numeric_columns}
    notes = []
    for position, term in enumerate(design.terms):
        predictor = predictors[term.columns[0]]
        per = _step_of(term, predictors)
        has_odds_ratio, note = _reading(position, term, predictor)
        notes.append(note)
        cells: Cells = {"per": per, **_risk_cells(risks, 1 + position)}
        cells |= _ratio_cells(adjusted, 1 + position, per if has_odds_ratio else None)
        if has_odds_ratio:
            is_vague = per * adjusted.se[:, 1 + position] > MOST_SE_FOR_DELTA_METHOD
            for name in ("risk_difference_se", "risk_difference_low", "risk_difference_high"):
                cells[name] = np.where(is_vague, np.nan, cells[name])
        crude_intervals = crude.get(predictor.name)
        if crude_intervals and term.kind in ("number", "indicator"):
            crude_position = crude_models[predictor.name].position_of(position)
            crude_cells = _ratio_cells(crude_intervals, crude_position, per)
            cells |= {f"crude_{name}": value for name, value in crude_cells.items()}
        for name, value in cells.items():
            numbers[name][:, position] = value

    columns = {
        "class": np.repeat(labels, len(design.terms)),
        "term": [term.name for term in design.terms] * len(labels),
        "column": [":".join(term.columns) for term in design.terms] * len(labels),
        "kind": [term.kind for term in design.terms] * len(labels),
        "note": notes * len(labels),
        **{name: significant(values.ravel(), DIGITS) for name, values in numbers.items()},
    }
    return pd.DataFrame(columns)[[*CSV_COLUMNS, *DETAIL_COLUMNS]]


def _step_of(term: Term, predictors: dict[str, Predictor]) -> float:
    if term.kind == "spline":
        return np.nan
    if term.kind == "indicator":
        return 1.0
    return prod(predictors[name].per for name in term.columns)


def _reading(position: int, term: Term, predictor: Predictor) -> tuple[bool, str]:
    """Say whether a term's row has an odds ratio, and what the reader must know about it."""
    if term.kind == "interaction":
        return True, "This is a ratio of odds ratios, and not the effect of either column."
    if position not in predictor.moving_terms:
        return True, "This compares a gap with the value that fills it."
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


def _risk_cells(risks: Intervals, position: int) -> Cells:
    return {
        "risk_difference": risks.estimate[:, position],
        "risk_difference_se": risks.se[:, position],
        "risk_difference_low": np.maximum(risks.low[:, position], -1.0),
        "risk_difference_high": np.minimum(risks.high[:, position], 1.0),
    }
