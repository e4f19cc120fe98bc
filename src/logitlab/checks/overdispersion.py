"""Find counts that vary more than independent trials can. This is part of `independence`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit

from logitlab.checks.finding import Finding
from logitlab.checks.study import Study

SIGNIFICANCE_LEVEL = 0.01
# Up to this dispersion, the standard errors are less than a tenth too small.
NOTICEABLE_DISPERSION = 1.2
# A row that the model predicts with certainty, as under separation, has no variance to compare.
LEAST_VARIANCE = 1e-6


def overdispersion(study: Study) -> Iterator[Finding]:
    """Compare the counts with the fit by Pearson's statistic, unless the errors are clustered."""
    table = study.table
    schema = table.schema
    if not schema.trials or schema.group or schema.has_sampling_weights or study.no_likelihood:
        return
    (beta,) = study.design.scaling.to_units(study.fit.theta)
    file_row = pd.factorize(table.rows.index)[0]
    rate = np.bincount(file_row, table.weight * table.y) / np.bincount(file_row, table.weight)
    is_first = ~table.rows.index.duplicated()
    trials = table.rows["trials"].to_numpy()[is_first]
    p = expit(beta[0] + study.design.X @ beta[1:])[is_first]
    variance = p * (1 - p)

    is_telling = (trials > 1) & (variance > LEAST_VARIANCE)
    df = is_telling.sum() * (1 - len(beta) / len(trials))
    if df < 1:
        return
    trials = trials[is_telling]
    variance = variance[is_telling]
    dispersion = (trials * (rate - p)[is_telling] ** 2 / variance).sum() / df
    # Small expected counts make the statistic vary more than chi-squared does.
    excess_variance = max(np.mean((1 - 6 * variance) / (2 * trials * variance)), 0)
    effective_df = df / (1 + excess_variance)
    p_value = chdtrc(effective_df, dispersion * effective_df)

    message = (
        f'The counts in "{schema.target}" have {dispersion:.2f} times the variance of '
        f"independent trials (p = {p_value:.1g})."
    )
    values = {"dispersion": dispersion, "p": p_value}
    if p_value >= SIGNIFICANCE_LEVEL or dispersion <= NOTICEABLE_DISPERSION:
        yield Finding("ok", message, "", [schema.target], values)
        return
    if not study.errors_of(study.design).trusts_likelihood:
        message += " The standard errors allow for that."
        yield Finding("ok", message, "", [schema.target], values)
        return
    message += " This overdispersion makes model-based standard errors too small."
    remedy = (
        "Use inference.errors=robust, which takes each row for a cluster of trials. "
        "A missing predictor or a bent effect can also be the cause."
    )
    yield Finding("warning", message, remedy, [schema.target], values)
