"""Check that the log-odds are linear in each number: a spline must not fit clearly better."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitlab.checks.finding import Finding, does_not_apply
from logitlab.checks.refits import Refits
from logitlab.checks.study import Study
from logitlab.errors import counted, listing, override
from logitlab.features.splines import spline_basis, spline_knots

# This is the chance of a false warning, for all columns together. Sound data should seldom warn.
SIGNIFICANCE_LEVEL = 0.01

# Three knots add a single term to the straight line, which makes the simplest test of a bend.
KNOTS = 3


def check(study: Study) -> Iterator[Finding]:
    if study.no_likelihood:
        yield does_not_apply(study.no_likelihood)
        return
    tests = _spline_tests(study.refits)
    if not tests:
        yield does_not_apply("no straight term has three or more values")
        return

    # Very small p-values all round to zero, and then the statistic decides the order.
    ranked = sorted(tests, key=lambda name: (tests[name]["p"], -tests[name]["chi2"]))
    adjusted = _holm([tests[name]["p"] for name in ranked])
    for name, p_value in zip(ranked, adjusted, strict=True):
        tests[name]["p_holm"] = p_value

    rows = len(study.refits.table)
    values = {"rows": rows, "spline_test": tests}
    scope = f"tested on {counted(rows, 'row')}"
    non_linear = [name for name in ranked if tests[name]["p_holm"] < SIGNIFICANCE_LEVEL]
    if non_linear:
        described = [f'"{name}" (p = {tests[name]["p_holm"]:.1g})' for name in non_linear]
        message = f"The log-odds bend with {listing(described, 5)}, {scope}."
        setting = override("features.splines", [*study.settings.features.splines, *non_linear])
        yield Finding("warning", message, f"Set {setting}.", non_linear, values)
    else:
        yield Finding("ok", f"No number clearly bends the log-odds, {scope}.", values=values)


def _holm(ascending_p_values: list[float]) -> list[float]:
    """Adjust p-values for the number of tests, by the method of Holm (1979)."""
    adjusted = []
    largest = 0.0
    for rank, p_value in enumerate(ascending_p_values):
        tests_left = len(ascending_p_values) - rank
        largest = max(largest, min(1.0, tests_left * p_value))
        adjusted.append(largest)
    return adjusted


def _spline_tests(refits: Refits) -> dict[str, dict[str, Any]]:
    """Test each number that has no spline yet, by adding a spline term for it to the model."""
    design = refits.design
    table = refits.table
    # One extra column holds the spline term of each number in turn. Its coefficient starts at 0.
    X = np.c_[design.X, np.zeros(len(table))]
    start = np.c_[refits.beta, np.zeros(len(refits.beta))]

    tests = {}
    for i, term in enumerate(design.terms):
        if term.kind != "number" or design.recipe.knots(term.columns[0]):
            continue
        is_known = table.features[term.name].notna().to_numpy()
        if not is_known.any():
            continue
        knots = spline_knots(X[is_known, i], table.weight[is_known], KNOTS)
        if knots:
            X[:, -1:] = spline_basis(X[:, i], knots)
            tests[term.name] = {"knots": knots} | refits.test(X, start, changed_terms=1)
    return tests
