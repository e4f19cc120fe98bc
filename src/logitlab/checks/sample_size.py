"""Check that there are enough events for the number of parameters."""

from collections.abc import Iterator
from math import ceil, exp, log

import numpy as np

from logitlab.checks.finding import Finding
from logitlab.checks.study import Study
from logitlab.fitting.penalty import EVENTS_A_PARAMETER

# Riley et al. (2020) recommend these four values.
USUAL_SHARE_OF_R2 = 0.15  # of the largest possible R², when nothing better is known
LEAST_SHRINKAGE = 0.9  # overfitting inflates the coefficients by about a tenth at most
MOST_OPTIMISM = 0.05  # in Nagelkerke's R²
RISK_MARGIN = 0.05  # the half-width of the 95% interval of the overall risk

NORMAL_QUANTILE = 1.96  # for a 95% interval

# No model reaches the largest possible R², so a `checks.r2` at or above it is cut to this share.
LARGEST_SHARE_OF_R2 = 0.999

# Below this design effect, the count of independent observations is within 1% of the plain count.
NOTICEABLE_DESIGN_EFFECT = 1.01

# This keeps a rounding error from raising a whole number of rows to the next one.
ROUNDING_MARGIN = 1e-9


def check(study: Study) -> Iterator[Finding]:
    table = study.table
    design = study.design
    class_counts = table.effective_counts
    observations = class_counts.sum()
    events = class_counts.min()
    parameters = len(design.terms)

    # With several classes, the rarest is set against the commonest (after Pate et al., 2023).
    pair_count = events + class_counts.max()
    prevalence = events / pair_count
    pair_share = pair_count / observations
    given_r2 = study.settings.checks.r2
    r2 = _assumed_r2(given_r2, prevalence)
    rows_of_pair = riley(parameters, prevalence, r2)
    criteria = [ceil(rows / pair_share - ROUNDING_MARGIN) for rows in rows_of_pair]
    rows_needed = max(criteria)

    values = {
        "observations": observations,
        "events": events,
        "parameters": parameters,
        "events_per_parameter": design.events_per_parameter,
        "assumed_r2": r2,
        "riley_criteria": criteria,
        "rows_needed": rows_needed,
    }
    if table.schema.group:
        values["subjects"] = len(np.unique(table.unit))

    message = _describe_counts(study)
    if design.has_text or design.has_pixels:
        message += " Riley's criteria do not apply to words and pixels, which need a penalty."
        yield Finding("ok", message, values=values)
        return

    r2_source = "checks.r2" if given_r2 else f"{USUAL_SHARE_OF_R2:.0%} of the largest possible"
    message += (
        f" Riley's criteria ask for {rows_needed:,} in all, "
        f"assuming a Cox-Snell R² of {r2:.3g} ({r2_source})."
    )
    has_few_events = design.events_per_parameter < EVENTS_A_PARAMETER
    # An R² that we only assumed is too weak a ground for a warning.
    misses_riley = bool(given_r2) and observations < rows_needed
    if has_few_events or misses_riley:
        remedy = "Use fewer columns or, to predict, shrink the estimates as penalty=ridge does."
        yield Finding("warning", message, remedy, values=values)
    else:
        yield Finding("ok", message, values=values)


def riley(parameters: int, prevalence: float, r2: float) -> list[int]:
    """Return the rows that each of the three criteria of Riley et al. (2020) asks for.

    They are for little overfitting, for little optimism in R², and for a precise overall risk.
    `r2` is the Cox-Snell R² that the model is expected to reach.
    """

    def rows_for_shrinkage(shrinkage: float) -> int:
        return ceil(parameters / ((shrinkage - 1) * log(1 - r2 / shrinkage)))

    shrinkage_for_optimism = r2 / (r2 + MOST_OPTIMISM * largest_r2(prevalence))
    rows_for_risk = ceil((NORMAL_QUANTILE / RISK_MARGIN) ** 2 * prevalence * (1 - prevalence))
    return [
        rows_for_shrinkage(LEAST_SHRINKAGE),
        rows_for_shrinkage(shrinkage_for_optimism),
        rows_for_risk,
    ]


def largest_r2(prevalence: float) -> float:
    """Return the Cox-Snell R² of a perfect model, which is below 1."""
    null_log_likelihood = prevalence * log(prevalence) + (1 - prevalence) * log(1 - prevalence)
    return 1 - exp(2 * null_log_likelihood)


def _assumed_r2(given_r2: float | None, prevalence: float) -> float:
    largest = largest_r2(prevalence)
    if given_r2:
        return min(given_r2, LARGEST_SHARE_OF_R2 * largest)
    return USUAL_SHARE_OF_R2 * largest


def _describe_counts(study: Study) -> str:
    class_counts = study.table.effective_counts
    noun = "observations"
    if study.table.cluster_effect > NOTICEABLE_DESIGN_EFFECT:
        noun = "independent observations"
    return (
        f"The rarest class has {class_counts.min():,.0f} of {class_counts.sum():,.0f} {noun}: "
        f"{study.design.events_per_parameter:,.1f} for each "
        f"of {len(study.design.terms):,} parameters."
    )
