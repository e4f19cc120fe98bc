"""Report the columns that add nothing once the others are known. No column is dropped for it."""

from collections.abc import Iterator

import numpy as np

from logitlab.checks.finding import Finding, does_not_apply
from logitlab.checks.refits import Refits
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
        yield does_not_apply("too few rows have no gap")
        return
    columns = dict.fromkeys(name for term in refits.design.terms for name in term.columns)
    tests = {name: _test_without(name, refits) for name in columns}

    values = {"rows": len(refits.table), "lr_test": tests}
    scope = f"by likelihood-ratio tests on {counted(len(refits.table), 'row')}"
    if study.design.has_gaps:
        scope += " with no gap"
    without_gain = [name for name, test in tests.items() if test["p"] > SIGNIFICANCE_LEVEL]
    if without_gain:
        message = f"Given the others, there is no clear gain from {quoted(without_gain)}, {scope}."
        remedy = "Keep them, or use penalty=lasso. Dropping columns by p-value biases the rest."
        yield Finding("ok", message, remedy, without_gain, values)
    else:
        yield Finding("ok", f"Every column in the model adds something, {scope}.", values=values)


def _test_without(column: str, refits: Refits) -> dict[str, float]:
    """Test the full model against one that lacks every term of this column."""
    design = refits.design
    is_removed = np.array([column in term.columns for term in design.terms])
    X = design.X.copy()
    X[:, is_removed] = 0.0

    # The refit starts from the full fit, with the removed terms' mean effect in the intercept.
    start = refits.beta.copy()
    slopes = start[:, 1:]
    start[:, 0] += slopes[:, is_removed] @ design.scaling.centre[is_removed]
    slopes[:, is_removed] = 0.0
    return refits.test(X, start, changed_terms=int(is_removed.sum()))
