"""No column is nearly a combination of the others."""

from collections.abc import Iterator

import numpy as np

from logitlab.checks.finding import Finding
from logitlab.errors import quoted
from logitlab.recipe.design import Design


def check(design: Design) -> Iterator[Finding]:
    R = np.atleast_2d(np.corrcoef(design.X, rowvar=False))
    inverse, sources = np.linalg.pinv(R), np.array(design.encoding.sources)
    vif, high = {}, []
    for name in dict.fromkeys(design.encoding.sources):
        own = np.ix_(sources == name, sources == name)
        vif[name] = np.linalg.det(R[own] @ inverse[own])  # Fox and Monette (1992)
        if vif[name] ** (1 / (sources == name).sum()) > 10:
            high.append(name)
    if high:
        message = f"The variance inflation of {quoted(high)} is above 10."
        yield Finding("warning", message, "Exclude some, or use ridge.", high, {"vif": vif})
    else:
        yield Finding("ok", "No variance inflation is above 10.", values={"vif": vif})
