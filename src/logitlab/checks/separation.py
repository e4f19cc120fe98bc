"""Check that a maximum-likelihood estimate exists: no columns predict some rows perfectly."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from logitlab.analysis.fitting.design import (
    Design,
    columns_hiding_separation,
    levels_lacking_a_class,
    rows_of,
)
from logitlab.checks.finding import Finding, Findings, does_not_apply
from logitlab.checks.study import Study
from logitlab.errors import counted, listing, quoted
from logitlab.model.firth import firth_applies
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.separation import Separation
from logitlab.model.training import Fit, objective_for, train

# Each try in the search for a few columns that separate costs one fit, and the search only makes
# the message shorter. So it is skipped on a large design, and its tries are few.
MOST_CELLS_TO_SEARCH = 2e6
SINGLE_COLUMNS_TO_TRY = 5
LONGER_LISTS_TO_TRY = 10


def check(study: Study) -> Iterator[Finding]:
    design = study.design
    strategy = design.joint_strategy(study.settings.strategy.name)
    if study.too_wide:
        yield does_not_apply(f"{study.too_wide}; a penalty keeps their estimates finite")
    elif (fit := design.unpenalised_fit(strategy)).separation or columns_hiding_separation(
        design, strategy
    ):
        finding = _finding(design, strategy, fit)
        is_symptom = finding.columns and study.causes.issuperset(finding.columns)
        yield replace(finding, severity="ok", remedy="") if is_symptom else finding
    else:
        yield Finding("ok", "The data are not separated.", values={"status": "none"})


def with_separation_as_error(findings: Findings, design: Design, strategy: str) -> Findings:
    """Return the findings of a run that asks for no penalty, when no such fit exists."""
    fit = design.unpenalised_fit(strategy)
    error = replace(_finding(design, strategy, fit), severity="error", check="separation")
    return Findings([error if finding.check == "separation" else finding for finding in findings])


def _finding(design: Design, strategy: str, fit: Fit) -> Finding:
    """Describe the separation that an unpenalised fit has met."""
    separation = fit.separation or Separation("quasi")
    values: dict[str, Any] = {"status": separation.kind, "rows": separation.rows}
    if separation.kind == "quasi":
        terms = [design.terms[i] for i in separation.columns]
        values["infinite_terms"] = [term.name for term in terms]
        columns = list(dict.fromkeys(name for term in terms for name in term.columns))
        columns = columns or columns_hiding_separation(design, strategy)
        message = f"The data are quasi-completely separated by {quoted(columns)}."
    else:
        columns = _separating_columns(design, strategy, fit)
        extent = "completely" if separation.kind == "complete" else "probably"
        ending = " together." if len(columns) > 1 else "."
        message = f"The data are {extent} separated by {quoted(columns)}{ending}"

    levels = list(levels_lacking_a_class(design, columns, strategy))
    if levels:
        values["levels"] = levels
        message += f" {listing(map(_describe_level, levels), 4)}."
    message += " So no maximum-likelihood estimate exists."
    return Finding("warning", message, _remedy(design), columns, values)


def _remedy(design: Design) -> str:
    remedy = "To predict, keep the estimates finite with penalty=ridge."
    if firth_applies(len(design.table.schema.classes), len(design.terms)):
        remedy += (
            " The odds ratios come from Firth's method. To deliver that fit, use penalty=firth."
        )
    return remedy


def _separating_columns(design: Design, strategy: str, fit: Fit) -> list[str]:
    """Return a short list of columns that separate by themselves, or else all columns.

    The columns with the largest coefficients are tried alone, and then in ever longer lists.
    """
    slopes = design.objective(strategy, Penalty()).slopes(fit.theta)
    largest_first = np.argsort(-np.abs(slopes).max(axis=0))
    ranked = list(dict.fromkeys(design.terms[i].columns[0] for i in largest_first))
    if design.has_text or design.has_pixels or design.X.size > MOST_CELLS_TO_SEARCH:
        return ranked

    lengths = np.geomspace(2, max(2, len(ranked)), LONGER_LISTS_TO_TRY).round().astype(int)
    candidates = [[name] for name in ranked[:SINGLE_COLUMNS_TO_TRY]]
    candidates += [ranked[:length] for length in np.unique(lengths)]
    for columns in candidates:
        if _separate_completely(design, strategy, columns):
            return columns
    return ranked


def _separate_completely(design: Design, strategy: str, columns: list[str]) -> bool:
    """Tell whether a model of these columns alone classifies every row rightly."""
    is_used = np.array([term.columns[0] in columns for term in design.terms])
    scaling = replace(
        design.scaling, centre=design.scaling.centre[is_used], scale=design.scaling.scale[is_used]
    )
    rows = rows_of(design.X[:, np.flatnonzero(is_used)], design.table, strategy)
    separation = train(objective_for(rows, Penalty(), scaling), Training()).separation
    return separation is not None and separation.kind == "complete"


def _describe_level(level: dict[str, Any]) -> str:
    rows = counted(level["rows"], "row")
    return f'{level["column"]}={level["level"]} has no "{level["class"]}" in {rows}'
