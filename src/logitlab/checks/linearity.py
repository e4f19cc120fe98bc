"""The log-odds are linear in each number: a three-knot spline does not fit clearly better."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import chdtrc

from logitlab.checks.finding import Finding, does_not_apply
from logitlab.checks.study import Study
from logitlab.errors import counted, listing, override
from logitlab.features.encoders import NumberEncoder
from logitlab.features.splines import spline_basis, spline_knots

ALPHA = 0.01  # for all columns together, by Holm's method


def check(study: Study) -> Iterator[Finding]:
    if study.no_likelihood:
        yield does_not_apply(study.no_likelihood)
        return
    tests = dict(_tests(study))
    if not tests:
        yield does_not_apply("no straight term has three or more values")
        return
    adjusted = 0.0
    ranked = sorted(tests, key=lambda name: (tests[name]["p"], -tests[name]["chi2"]))
    for rank, name in enumerate(ranked):
        adjusted = max(adjusted, min(1.0, (len(tests) - rank) * tests[name]["p"]))
        tests[name]["p_holm"] = adjusted
    rows = len(study.refits.table)
    values, scope = {"rows": rows, "spline_test": tests}, f"tested on {counted(rows, 'row')}"
    if bent := [name for name in ranked if tests[name]["p_holm"] < ALPHA]:
        which = listing((f'"{name}" (p = {tests[name]["p_holm"]:.1g})' for name in bent), 5)
        setting = override("features.splines", [*study.settings.features.splines, *bent])
        message = f"The log-odds bend with {which}, {scope}."
        yield Finding("warning", message, f"Set {setting}.", bent, values)
    else:
        message = f"No number clearly bends the log-odds, {scope}."
        yield Finding("ok", message, values=values)


def _tests(study: Study) -> Iterator[tuple[str, dict[str, Any]]]:
    refits = study.refits
    design, table, df = refits.design, refits.table, len(study.table.schema.classes) - 1
    X = np.c_[design.X, np.zeros(len(table))]
    start = np.c_[refits.beta, np.zeros(len(refits.beta))]
    for i, term in enumerate(design.terms):
        encoder = design.recipe.by_column[term.columns[0]]
        if term.kind == "number" and isinstance(encoder, NumberEncoder) and not encoder.knots:
            known = table.features[term.name].notna().to_numpy()
            if known.any() and (knots := spline_knots(X[known, i], table.weight[known], 3)):
                X[:, -1:] = spline_basis(X[:, i], knots)
                chi2 = refits.chi2(X, start)
                yield term.name, {"knots": knots, "chi2": chi2, "df": df, "p": chdtrc(df, chi2)}
