"""Report the columns that add nothing once the others are known. No column is dropped for it."""

from collections.abc import Iterator

import numpy as np

from logitlab.checks.finding import Finding, does_not_apply
from logitlab.checks.study import Study
from logitlab.errors import counted, quoted

# This is the customary level. The check only informs, so it does not correct for many tests.
SIGNIFICANCE_LEVEL = 0.05


def check(study: Study) -> Iterator[Finding]:
    if study.no_likelihood:
        yield does_not_apply(study.no_likelihood)
        return
    refits = study.complete_refits
    if refits is None:
        yield does_not_apply(study.too_few_complete_rows)
        return
    terms_by_column: dict[str, list[int]] = {}
    for position, term in enumerate(refits.design.terms):
        for name in dict.fromkeys(term.columns):
            terms_by_column.setdefault(name, []).append(position)
    term_sets = (np.array(positions) for positions in terms_by_column.values())
    results = zip(terms_by_column, refits.tests_removing(term_sets), strict=True)
    tests = {name: test for name, test in results if test}
    untested = [name for name in terms_by_column if name not in tests]
    if untested and not tests:
        yield does_not_apply("every column rests on too few clusters")
        return

    values = {"rows": refits.file_rows, "lr_test": tests}
    methods = "likelihood-ratio"
    if any(test["method"] == "Wald" for test in tests.values()):
        methods = "Wald and likelihood-ratio"
    if not refits.errors.trusts_likelihood:
        methods = f"{refits.errors.kind} Wald"
    scope = f"by {methods} tests on {counted(refits.file_rows, 'row')}"
    if study.design.has_gaps:
        scope += " with no gap"
    if untested:
        scope += f", leaving out {quoted(untested)} for lack of clusters"
    without_gain = [name for name, test in tests.items() if test["p"] > SIGNIFICANCE_LEVEL]
    if without_gain:
        message = f"Given the others, there is no clear gain from {quoted(without_gain)}, {scope}."
        remedy = (
            "Dropping them by hand biases the rest, and flatters the scores. "
            "To have each fold choose its own columns, use features.select=auto."
        )
        yield Finding("ok", message, remedy, without_gain, values)
    else:
        yield Finding("ok", f"Every column in the model adds something, {scope}.", values=values)
