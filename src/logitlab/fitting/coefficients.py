"""`coefficients.csv`: the equation in the user's units, with what inference is valid for it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.arrays import significant
from logitlab.config import InferenceSettings
from logitlab.model.inference import NotValid, infer
from logitlab.model.objective import Objective
from logitlab.model.rows import Rows
from logitlab.model.training import Fit
from logitlab.scoring.model import Model
from logitlab.table.table import Table

COLUMNS = ["class", "term", "estimate", "se", "z", "p", "ci_low", "ci_high", "odds_ratio"]
PROFILE_WORK = 5e8  # cells of X times parameters: about five seconds of profiling


@dataclass(frozen=True)
class Coefficients:
    table: pd.DataFrame
    method: str  # how the errors and intervals were found, or why there are none
    statistics: dict[str, float]


def estimates(model: Model, against_first_class: bool = False) -> pd.DataFrame:
    beta, labels = np.array(model.coefficients), model.classifier.labels(model.data.classes)
    if model.classifier.joint and against_first_class:
        beta, labels = beta[1:] - beta[0], labels[1:]
    terms = ["intercept", *(term.name for term in model.recipe.terms)]
    frame = pd.DataFrame({"class": np.repeat(labels, len(terms)), "term": terms * len(beta)})
    with np.errstate(over="ignore"):
        ratios = significant(np.exp(beta.ravel()), 13)
    return frame.assign(estimate=beta.ravel(), odds_ratio=ratios).reindex(columns=COLUMNS)


def coefficients(
    model: Model, table: Table, objective: Objective, fit: Fit, settings: InferenceSettings
) -> Coefficients:
    frame = estimates(model, against_first_class=objective.penalty.is_none)
    errors = settings.errors
    if errors == "auto":
        errors = "clustered" if table.schema.group else "model"
    profile = errors == "model" and settings.intervals != "wald"
    if settings.intervals == "auto":
        profile &= _affords_profiles(objective)
    if errors == "clustered" and table.read_log.census:
        return Coefficients(frame, str(NotValid("clustered errors need compute=memory")), {})
    clusters = pd.factorize(table.unit)[0] if errors == "clustered" else None
    try:
        found = infer(objective, fit, robust=errors == "robust", clusters=clusters, profile=profile)
    except NotValid as reason:
        return Coefficients(frame, str(reason), {})
    cells = {"se": found.se, "z": found.z, "p": found.p, "ci_low": found.low, "ci_high": found.high}
    # Nine digits are more than any of them can claim, and are the same on every processor.
    frame = frame.assign(**{name: significant(own.ravel(), 9) for name, own in cells.items()})
    kind = "Model-based" if errors == "model" else errors.capitalize()
    method = f"{kind} standard errors, and 95% {'profile' if profile else 'Wald'} intervals."
    # The likelihood-ratio test and its kin assume independent rows.
    return Coefficients(frame, method, {} if errors == "clustered" else found.statistics)


def _affords_profiles(objective: Objective) -> bool:
    work = objective.rows.cells * objective.size * objective.strategy.logits
    if objective.penalty.name == "firth":
        work *= objective.size / 3
    return isinstance(objective.rows, Rows) and work <= PROFILE_WORK
