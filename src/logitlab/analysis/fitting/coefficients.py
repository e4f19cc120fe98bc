"""`coefficients.csv` is the equation in the user's units, with the inference that is valid."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logitlab.analysis.fitting.dataset import Dataset
from logitlab.analysis.fitting.errors import ErrorModel
from logitlab.analysis.fitting.fit import FittedModel
from logitlab.arrays import Floats, significant
from logitlab.config import InferenceSettings
from logitlab.errors import quoted
from logitlab.model.inference import Inference, NotValid, with_long_tails
from logitlab.model.objective import LogLoss
from logitlab.model.strategies import Ordinal
from logitlab.scoring.model import Model

COLUMNS = ["class", "term", "estimate", "se", "z", "p", "ci_low", "ci_high", "odds_ratio"]
SEE_ODDS_RATIOS = "For intervals and tests, see odds_ratios.csv where the run has one."
# The work is the cells of X times the parameters. This much is about five seconds of profiling.
MOST_PROFILE_WORK = 5e8
# These digits are more than the numbers can claim, and are the same on every processor.
INFERENCE_DIGITS = 9
ODDS_RATIO_DIGITS = 13


@dataclass(frozen=True)
class Coefficients:
    table: pd.DataFrame
    method: str  # how the errors and intervals were found, or why there are none
    statistics: dict[str, float]


def estimates(model: Model, against_first_class: bool = False) -> pd.DataFrame:
    """Return the table of coefficients, with its columns for inference left empty."""
    beta = np.array(model.coefficients)
    labels = model.classifier.labels(model.data.classes)
    if isinstance(model.classifier, Ordinal):
        return _ordinal_estimates(model, beta, labels)
    if against_first_class:
        beta = model.classifier.differences @ beta
        labels = labels[-len(beta) :]
    terms = ["intercept", *(term.name for term in model.recipe.terms)]
    with np.errstate(over="ignore"):
        odds_ratios = significant(np.exp(beta.ravel()), ODDS_RATIO_DIGITS)
    if model.data.offset:  # Its coefficient is no effect that was measured.
        odds_ratios[-1] = np.nan
    columns = {
        "class": np.repeat(labels, len(terms)),
        "term": terms * len(beta),
        "estimate": beta.ravel(),
        "odds_ratio": odds_ratios,
    }
    return pd.DataFrame(columns).reindex(columns=COLUMNS)


def _ordinal_estimates(model: Model, beta: Floats, cuts: list[str]) -> pd.DataFrame:
    """List the cuts, where P(y <= k) = sigmoid(cut - x'b) as in R's polr, and then the slopes."""
    with np.errstate(over="ignore"):
        odds_ratios = significant(np.exp(beta[0, 1:]), ODDS_RATIO_DIGITS)
    columns = {
        "class": Ordinal.OUTCOME,
        "term": [*cuts, *(term.name for term in model.recipe.terms)],
        "estimate": np.append(-beta[:, 0], beta[0, 1:]),
        "odds_ratio": np.append(np.full(len(cuts), np.nan), odds_ratios),
    }
    return pd.DataFrame(columns).reindex(columns=COLUMNS)


def _with_cuts_first(inference: Inference, width: int) -> Inference:
    """Restate an ordinal fit's intervals as its table has them. A cut is minus an intercept."""
    order = np.r_[0, width : inference.se.size, 1:width]
    is_cut = (order == 0) | (order >= width)
    low, high = inference.low[:, order], inference.high[:, order]
    return replace(
        inference,
        estimate=np.where(is_cut, -1, 1) * inference.estimate[:, order],
        se=inference.se[:, order],
        p=inference.p[:, order],
        low=np.where(is_cut, -high, low),
        high=np.where(is_cut, -low, high),
    )


def coefficients(
    model: Model, fitted: FittedModel, dataset: Dataset, settings: InferenceSettings
) -> Coefficients:
    """Return the estimates with their errors, tests and intervals, where those are valid."""
    objective = fitted.objective
    table = estimates(model, against_first_class=objective.penalty.is_none)
    if dataset.design.prior:
        reason = "each effect is shrunk"
        return Coefficients(table, f"{NotValid(reason)} For bands, see effects.csv.", {})
    if dataset.design.selection:
        reason = "the columns were chosen by looking at the outcome"
        return Coefficients(table, f"{NotValid(reason)} {SEE_ODDS_RATIOS}", {})
    if objective.penalty.shrinks:
        reason = f"{objective.penalty.name} shrinks the estimates"
        return Coefficients(table, f"{NotValid(reason)} {SEE_ODDS_RATIOS}", {})
    if dataset.design.has_gaps:
        reason = "this fit takes filled gaps for measured values"
        return Coefficients(table, f"{NotValid(reason)} {SEE_ODDS_RATIOS}", {})

    errors = ErrorModel.of(dataset, settings)
    use_profiles = errors.trusts_likelihood and wants_profiles(objective, dataset, settings)
    try:
        inference = errors.infer(objective, fitted.fit, profile=use_profiles)
    except NotValid as refusal:
        return Coefficients(table, str(refusal), {})
    if errors.trusts_likelihood and not use_profiles:
        inference = with_long_tails(inference, objective, fitted.fit)
    if objective.shares_slopes:
        inference = _with_cuts_first(inference, objective.width)

    inferred_columns = {
        "se": inference.se,
        "z": inference.z,
        "p": inference.p,
        "ci_low": inference.low,
        "ci_high": inference.high,
    }
    for name, values in inferred_columns.items():
        # An offset stands last, and has none of these.
        table[name] = pd.Series(significant(values.ravel(), INFERENCE_DIGITS))
    intervals = "profile" if use_profiles else "Wald"
    method = f"{errors.description}, and 95% {intervals} intervals."
    if objective.shares_slopes and use_profiles:
        method += " The cuts have Wald intervals."
    is_separated = inference.is_separated.ravel()
    has_few_clusters = np.isnan(inference.se.ravel()) & ~is_separated
    if has_few_clusters.any():
        terms = quoted(table["term"].iloc[np.flatnonzero(has_few_clusters)].unique())
        method += f" There are none for {terms}, on which too few clusters bear."
    if is_separated.any():
        terms = quoted(table["term"].iloc[np.flatnonzero(is_separated)].unique())
        method += f" There are none for {terms}, by which the data are separated."
    # The likelihood-ratio test and the statistics like it assume independent rows of equal weight.
    has_likelihood = errors.kind != "clustered" and not errors.sampling
    statistics = inference.statistics if has_likelihood else {}
    return Coefficients(table, method, statistics)


def wants_profiles(objective: LogLoss, dataset: Dataset, settings: InferenceSettings) -> bool:
    """Say whether to profile. Left to decide, we do so whenever it is quick."""
    if settings.intervals != "auto":
        return settings.intervals == "profile"
    work: float = objective.rows.cells * objective.size * objective.strategy.logits
    if not objective.is_sum_over_rows:
        # Each step then needs a Hessian, which costs about a third of a pass for each parameter.
        work *= objective.size / 3
    return dataset.allows_profiles and work <= MOST_PROFILE_WORK
