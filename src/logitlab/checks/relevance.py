"""Which columns add nothing once the others are known. It informs, and never selects."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from logitlab.checks.finding import Finding, does_not_apply
from logitlab.checks.study import Study
from logitlab.errors import counted, quoted

ALPHA = 0.05


def check(study: Study) -> Iterator[Finding]:
    if study.no_likelihood:
        yield does_not_apply(study.no_likelihood)
        return
    refits, tests = study.refits, {}
    design, centre = refits.design, refits.design.scaling.centre
    for name in dict.fromkeys(name for term in design.terms for name in term.columns):
        own = np.array([name in term.columns for term in design.terms])
        X = design.X.copy()
        X[:, own] = 0.0
        start = refits.beta * np.append(True, ~own)
        start[:, 0] += refits.beta[:, 1:][:, own] @ centre[own]
        chi2, df = refits.chi2(X, start), int(own.sum()) * (len(study.table.schema.classes) - 1)
        tests[name] = {"chi2": chi2, "df": df, "p": chdtrc(df, chi2)}
    values = {"rows": len(refits.table), "lr_test": tests}
    scope = f"by likelihood-ratio tests on {counted(len(refits.table), 'row')}"
    if idle := [name for name, test in tests.items() if test["p"] > ALPHA]:
        message = f"Given the others, there is no clear gain from {quoted(idle)}, {scope}."
        remedy = "Keep them, or use penalty=lasso. Dropping columns by p-value biases the rest."
        yield Finding("ok", message, remedy, idle, values)
    else:
        yield Finding("ok", f"Every column adds something, {scope}.", values=values)
