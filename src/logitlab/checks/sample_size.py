"""Check that there are enough events for the number of parameters."""

from collections.abc import Iterator
from math import ceil, exp, log

import numpy as np

from logitlab.analysis.fitting.penalty import EVENTS_A_PARAMETER, describe_events_per_parameter
from logitlab.checks.finding import Finding, does_not_apply
from logitlab.checks.study import Study
from logitlab.model import offsets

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
    if not design.terms:
        yield does_not_apply(study.too_wide)
        return
    class_counts = table.effective_counts
    observations = class_counts.sum()
    events = class_counts.min()
    parameters = len(design.terms)
    has_few_events = design.events_per_parameter < EVENTS_A_PARAMETER

    given_r2 = study.settings.checks.r2
    r2, criteria = _criteria(study, given_r2)
    r2_source = "checks.r2" if given_r2 else f"{USUAL_SHARE_OF_R2:.0%} of the largest possible"
    # The usual R² is a cautious guess, and no ground for a warning if the data show a higher one.
    if observations < max(criteria) and not given_r2 and not has_few_events:
        r2_of_data = _adjusted_r2(study)
        if r2_of_data > r2:
            r2, criteria = _criteria(study, r2_of_data)
            r2_source = "that of these data, less its optimism"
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
        yield Finding("ok", message, values=values | {"applies": False})
        return

    message += (
        f" Riley's criteria ask for {rows_needed:,} in all, "
        f"assuming a Cox-Snell R² of {r2:.3g} ({r2_source})."
    )
    *rows_against_overfitting, rows_for_risk = criteria
    if has_few_events or observations < max(rows_against_overfitting):
        remedy = "Use fewer columns. To predict, you can instead shrink with penalty=ridge."
        yield Finding("warning", message, remedy, values=values)
    elif observations < rows_for_risk:
        remedy = (
            "These rows are enough against overfitting. Only more rows would give the overall "
            f"risk to within {RISK_MARGIN:g}."
        )
        yield Finding("warning", message, remedy, values=values)
    else:
        yield Finding("ok", message, values=values)


def _criteria(study: Study, expected_r2: float | None) -> tuple[float, list[int]]:
    """Return the R² that is assumed, and the rows of all classes that each criterion asks for."""
    class_counts = study.table.effective_counts
    # With several classes, the rarest is set against the commonest (after Pate et al., 2023).
    pair_count = class_counts.min() + class_counts.max()
    prevalence = class_counts.min() / pair_count
    pair_share = pair_count / class_counts.sum()
    r2 = _assumed_r2(expected_r2, prevalence)
    rows_of_pair = riley(len(study.design.terms), prevalence, r2)
    return r2, [ceil(rows / pair_share - ROUNDING_MARGIN) for rows in rows_of_pair]


def _adjusted_r2(study: Study) -> float:
    """Return the data's own Cox-Snell R², less the part that chance gives to each parameter.

    It is 0 where the checks have no fit of two classes to take it from.
    """
    table = study.table
    if study.too_wide or len(table.schema.classes) > 2:
        return 0.0
    _, log_losses = study.design.unpenalised_fit_and_curve("softmax")
    class_shares = np.bincount(table.y, table.weight) / table.weight.sum()
    null_log_loss = -class_shares @ np.log(class_shares)
    if table.offset is not None:
        null_log_loss = offsets.null_log_loss(table.y, table.weight, table.offset)
    deviance_explained = 2 * (null_log_loss - log_losses[-1])  # for each observation
    by_chance = len(study.design.terms) / table.effective_counts.sum()
    return 1 - exp(by_chance - deviance_explained)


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
        f"{describe_events_per_parameter(study.design.events_per_parameter)} for each "
        f"of {len(study.design.terms):,} parameters."
    )
