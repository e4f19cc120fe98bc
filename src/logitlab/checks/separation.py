"""A maximum-likelihood estimate exists: no columns predict some rows perfectly."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.checks.finding import Finding, Findings, does_not_apply
from logitlab.checks.study import Study
from logitlab.errors import counted, listing, quoted
from logitlab.features.encoders import CategoryEncoder
from logitlab.fitting.design import Design, rows_of
from logitlab.model.firth import firth_applies
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.training import Fit, train

MOST_CELLS_TO_SEARCH = 2e6


def check(study: Study) -> Iterator[Finding]:
    if study.too_wide:
        yield does_not_apply(f"{study.too_wide}; a penalty keeps their estimates finite")
    elif study.fit.separation:
        yield _finding(study.design, "softmax", study.fit)
    else:
        yield Finding("ok", "The data are not separated.", values={"status": "none"})


def with_separation_as_error(findings: Findings, design: Design, strategy: str) -> Findings:
    """Return the findings of a run that asks for no penalty, when no such fit exists."""
    fit = train(design.objective(strategy, Penalty()), Training())
    error = replace(_finding(design, strategy, fit), severity="error", check="separation")
    return Findings([error if finding.check == "separation" else finding for finding in findings])


def as_error(findings: list[dict[str, Any]], design: Design, strategy: str) -> list[dict[str, Any]]:
    """Do the same for findings in the form in which `checks.json` lists them."""
    return with_separation_as_error(Findings.from_json(findings), design, strategy).as_json()


def _finding(design: Design, strategy: str, fit: Fit) -> Finding:
    found = fit.separation
    assert found
    values: dict[str, Any] = {"status": found.kind, "rows": found.rows}
    if found.kind == "quasi":
        terms = [design.terms[i] for i in found.columns]
        columns = list(dict.fromkeys(name for term in terms for name in term.columns))
        values["infinite_terms"] = [term.name for term in terms]
        message = f"The data are quasi-completely separated by {quoted(columns)}"
    else:
        columns = _enough_columns(design, strategy, fit)
        extent = "completely" if found.kind == "complete" else "probably"
        message = f"The data are {extent} separated by {quoted(columns)}"
    message += " together." if len(columns) > 1 and found.kind != "quasi" else "."
    if levels := list(_levels_lacking_a_class(design, columns)):
        values["levels"] = levels
        lacking = (
            f'{v["column"]}={v["level"]} has no "{v["class"]}" in {counted(v["rows"], "row")}'
            for v in levels
        )
        message += f" {listing(lacking, 4)}."
    message += " So no maximum-likelihood estimate exists."
    has_firth = firth_applies(len(design.table.schema.classes), len(design.terms))
    firth = "penalty=firth, which gives intervals, or " * has_firth
    remedy = f"Use {firth}penalty=ridge. The default, penalty=auto, uses ridge."
    return Finding("warning", message, remedy, columns, values)


def _enough_columns(design: Design, strategy: str, fit: Fit) -> list[str]:
    """A short list that separates by itself: the weightiest one, two, three, ... until it does."""
    size = np.abs(fit.theta.reshape(-1, 1 + len(design.terms))[:, 1:]).max(axis=0)
    sources = pd.Series([term.columns[0] for term in design.terms])
    ranked = list(dict.fromkeys(sources[np.argsort(-size)]))
    if design.X.size > MOST_CELLS_TO_SEARCH or design.has_text or design.has_pixels:
        return ranked
    counts = np.unique(np.geomspace(2, max(2, len(ranked)), 10).round().astype(int))
    for names in [[name] for name in ranked[:5]] + [ranked[:count] for count in counts]:
        own, scaling = sources.isin(names).to_numpy(), design.scaling
        scaling = replace(scaling, centre=scaling.centre[own], scale=scaling.scale[own])
        objective = Objective(rows_of(design.X[:, own], design.table, strategy), Penalty(), scaling)
        found = train(objective, Training()).separation
        if found and found.kind == "complete":
            return names
    return ranked


def _levels_lacking_a_class(design: Design, columns: list[str]) -> Iterator[dict[str, Any]]:
    table = design.table
    for encoder in map(design.recipe.by_column.get, columns):
        if isinstance(encoder, CategoryEncoder):
            counts = np.zeros((len(encoder.levels) + 1, len(table.schema.classes)))
            np.add.at(counts, (encoder.bins(table.features), table.y), table.weight)
            for level, own in zip(encoder.levels, counts, strict=False):
                if own.any() and not own.all():
                    absent = table.schema.classes[own.argmin()]
                    yield {
                        "column": encoder.column,
                        "level": level,
                        "rows": own.sum(),
                        "class": absent,
                    }
