"""No column is nearly, or exactly, a combination of the others."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import connected_components

from logitlab.checks.finding import Finding, does_not_apply
from logitlab.checks.study import Study
from logitlab.errors import counted, listing, quoted
from logitlab.fitting.design import correlations
from logitlab.model.linalg import Cholesky

HIGH = 10


def check(study: Study) -> Iterator[Finding]:
    yield does_not_apply(study.too_wide) if study.too_wide else _inflation(study)
    for term, others in study.design.aliases.items():
        relation = "carries the same information as" if len(others) == 1 else "is a combination of"
        yield Finding(
            "warning",
            f'Term "{term.name}" {relation} {quoted(t.name for t in others)}, and is dropped.',
            "No setting is needed: without a penalty, the probabilities are the same either way.",
            list(dict.fromkeys(name for t in (term, *others) for name in t.columns)),
            {"aliased": term.name, "with": [t.name for t in others]},
        )


def _inflation(study: Study) -> Finding:
    """The GVIF of Fox and Monette (1992). Splines and interactions are collinear by design."""
    design = study.design
    plain = [i for i, term in enumerate(design.terms) if term.kind in ("number", "indicator")]
    R = correlations(design.X, study.table.weight)[np.ix_(plain, plain)]
    inverse, sources = Cholesky(R).inverse(), np.array([design.terms[i].columns[0] for i in plain])
    vif, high = {}, []
    for name in dict.fromkeys(sources.tolist()):
        own = np.ix_(sources == name, sources == name)
        log_vif = np.linalg.slogdet(R[own])[1] + np.linalg.slogdet(inverse[own])[1]
        vif[name] = np.exp(min(log_vif, 700))
        if log_vif / (sources == name).sum() > np.log(HIGH):
            high.append(name)
    eigenvalues = np.linalg.eigvalsh(R)
    condition = np.sqrt(eigenvalues[-1] / max(eigenvalues[0], 1e-16))
    values = {"vif": vif, "condition_number": condition}
    if not high:
        message = f"No variance inflation is above {HIGH}. The condition number is {condition:.3g}."
        return Finding("ok", message, values=values)

    # Inflated columns belong together if they stay correlated once all others are allowed for.
    partial = np.abs(inverse) / np.sqrt(np.outer(inverse.diagonal(), inverse.diagonal()))
    member = (sources[:, None] == np.array(high)).astype(float)
    count, group = connected_components(member.T @ (partial > 0.3) @ member, directed=False)
    groups = [[name for name, g in zip(high, group, strict=True) if g == k] for k in range(count)]
    worst = sorted(high, key=lambda name: -vif[name])
    which = listing((f'"{name}" ({vif[name]:.0f})' for name in worst), 4)
    message = (
        f"Variance inflation is high for {which}, in {counted(count, 'group')}. "
        f"The condition number is {condition:.0f}. "
        "Predictions are sound, but these coefficients cannot be read one by one."
    )
    remedy = f"Set {study.excluding(worst[:1])}, or penalty=ridge."
    return Finding("warning", message, remedy, high, values | {"groups": groups})
