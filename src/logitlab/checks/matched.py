"""In a matched study, these stand in for the checks that assume the ordinary likelihood."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np

from logitlab.analysis.fitting.penalty import EVENTS_A_PARAMETER, describe_events_per_parameter
from logitlab.analysis.matched.fitting import MatchedDesign
from logitlab.checks import target
from logitlab.checks.finding import Finding, does_not_apply
from logitlab.checks.study import Study
from logitlab.errors import counted, quoted

LARGEST_INFLATION = 10  # the usual limit for a variance inflation factor
UNCONDITIONAL = "it examines the ordinary likelihood, and this model is conditional"


def checks_within_sets(study: Study) -> dict[str, Callable[[Study], Iterable[Finding]]]:
    matched = cache(lambda: MatchedDesign.of(study.design))
    return {
        "target": _target,
        "independence": _sets,
        "sample_size": lambda _: [_sample_size(matched())],
        "multicollinearity": lambda _: _terms(matched()),
        "separation": lambda _: [_separation(matched())],
        "linearity": lambda _: [does_not_apply(f"{UNCONDITIONAL}. features.splines tests a bend")],
        "influence": lambda _: [does_not_apply(UNCONDITIONAL)],
        "relevance": lambda _: [does_not_apply(f"{UNCONDITIONAL}. See tests.csv")],
    }


def _target(study: Study) -> Iterator[Finding]:
    """The design fixes the share of cases, so advice on a rare event has no place."""
    return (finding for finding in target.check(study) if "decision." not in finding.remedy)


def _sets(study: Study) -> Iterator[Finding]:
    column = str(study.table.schema.matched)
    count = len(np.unique(study.table.unit))
    message = f'Rows are compared within {counted(count, "set")} of "{column}", each kept whole.'
    yield Finding("ok", message, columns=[column], values={"sets": count})
    yield from study.notices("independence")


def _sample_size(matched: MatchedDesign) -> Finding:
    events = matched.events_per_parameter
    message = f"The sets have {describe_events_per_parameter(events)} cases for each term."
    if events >= EVENTS_A_PARAMETER:
        return Finding("ok", message)
    remedy = f"Below {EVENTS_A_PARAMETER}, odds ratios tend to be too far from 1. Use fewer terms."
    return Finding("warning", message, remedy)


def _terms(matched: MatchedDesign) -> Iterator[Finding]:
    if terms := matched.constant:
        names = quoted(term.name for term in terms)
        message = f"Left out for being constant within every set: {names}."
        remedy = "Matching allows for such a column. It can still be in features.interactions."
        columns = list(dict.fromkeys(name for term in terms for name in term.columns))
        yield Finding("ok", message, remedy, columns, {"notice": True})
    if terms := [*matched.design.aliases, *matched.aliased]:
        names = quoted(term.name for term in terms)
        message = f"Left out for being a combination of other terms within the sets: {names}."
        remedy = "Exclude one of the columns concerned, or choose another data.reference."
        yield Finding("warning", message, remedy, [name for term in terms for name in term.columns])
    gram = matched.objective.hessian(matched.objective.zero())
    inflation = gram.diagonal() * np.linalg.inv(gram).diagonal()
    # The terms of one spline, product or category are related by their making.
    inflated = [
        term.name
        for term, factor in zip(matched.design.terms, inflation, strict=True)
        if factor > LARGEST_INFLATION
        and sum(term.columns[0] in other.columns for other in matched.design.terms) == 1
    ]
    if inflated:
        message = f"Within the sets, other terms nearly determine {quoted(inflated)}."
        yield Finding("warning", message, "Their intervals are wide. Consider leaving one out.")
    else:
        yield Finding("ok", "Within the sets, other terms nearly determine no single number.")


def _separation(matched: MatchedDesign) -> Finding:
    terms = [matched.design.terms[i] for i in np.flatnonzero(matched.separates)]
    if not terms:
        return Finding("ok", "The data are not separated within the sets.")
    names = quoted(term.name for term in terms)
    message = f"Cases are separated from their controls by {names}, so no odds ratio is finite."
    remedy = "Merge rare levels, or leave the column out."
    return Finding("warning", message, remedy, [name for term in terms for name in term.columns])
