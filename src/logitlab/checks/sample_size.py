"""There are events enough for the number of parameters."""

from collections.abc import Iterator
from math import ceil, exp, log

import numpy as np

from logitlab.checks.finding import Finding
from logitlab.checks.study import Study
from logitlab.fitting.penalty import EVENTS_A_PARAMETER

USUAL_SHARE = 0.15  # of the largest possible R², when nothing better is known (Riley et al., 2020)


def largest_r2(prevalence: float) -> float:
    return 1 - exp(2 * (prevalence * log(prevalence) + (1 - prevalence) * log(1 - prevalence)))


def riley(parameters: int, prevalence: float, r2: float) -> list[int]:
    """Rows for a shrinkage of 0.9, an optimism of 0.05 in R², and the overall risk within 0.05."""
    shrinkages = 0.9, r2 / (r2 + 0.05 * largest_r2(prevalence))
    rows = [parameters / ((s - 1) * log(1 - r2 / s)) for s in shrinkages]
    return [*map(ceil, rows), ceil((1.96 / 0.05) ** 2 * prevalence * (1 - prevalence))]


def check(study: Study) -> Iterator[Finding]:
    table, design, expected = study.table, study.design, study.settings.checks.r2
    counts, parameters = table.effective_counts, len(design.terms)
    ratio = design.events_per_parameter
    rarest, commonest = np.sort(counts)[[0, -1]]
    # With several classes, the rarest against the commonest (after Pate et al., 2023).
    prevalence, share = rarest / (rarest + commonest), (rarest + commonest) / counts.sum()
    r2 = min(expected or USUAL_SHARE * largest_r2(prevalence), 0.999 * largest_r2(prevalence))
    criteria = [ceil(rows / share - 1e-9) for rows in riley(parameters, prevalence, r2)]
    values = {
        "observations": counts.sum(),
        "events": rarest,
        "parameters": parameters,
        "events_per_parameter": ratio,
        "assumed_r2": r2,
        "riley_criteria": criteria,
        "rows_needed": max(criteria),
    }
    if table.schema.group:
        values["subjects"] = len(np.unique(table.unit))
    what = "independent observations" if table.design_effect > 1.01 else "observations"
    message = (
        f"The rarest class has {rarest:,.0f} of {counts.sum():,.0f} {what}: {ratio:,.1f} for each "
        f"of {parameters:,} parameters."
    )
    if design.has_text or design.has_pixels:
        rest = " Riley's criteria do not apply to words and pixels, which need a penalty."
        yield Finding("ok", message + rest, values=values)
        return
    source = "checks.r2" if expected else f"{USUAL_SHARE:.0%} of the largest possible"
    message += f" Riley's criteria ask for {max(criteria):,} in all,"
    message += f" assuming a Cox-Snell R² of {r2:.3g} ({source})."
    short = ratio < EVENTS_A_PARAMETER or (expected and counts.sum() < max(criteria))
    remedy = "Shrink the estimates, as penalty=auto and penalty=ridge do, or use fewer columns."
    yield Finding("warning" if short else "ok", message, remedy if short else "", values=values)
