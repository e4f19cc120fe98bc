"""`coefficients.csv`: the equation in the user's units."""

import numpy as np
import pandas as pd

from logitlab.model.penalties import Penalty
from logitlab.recipe.model import Model

COLUMNS = ["class", "term", "estimate", "se", "z", "p", "ci_low", "ci_high", "odds_ratio"]


def coefficient_table(model: Model, penalty: Penalty) -> pd.DataFrame:
    beta, labels = np.array(model.coefficients), model.classifier.labels(model.data.classes)
    if model.classifier.joint and penalty.name == "none":
        beta, labels = beta[1:] - beta[0], labels[1:]
    terms = ["intercept", *model.encoding.terms]
    table = pd.DataFrame(
        {
            "class": np.repeat(labels, len(terms)),
            "term": terms * len(beta),
            "estimate": beta.ravel(),
        }
    )
    with np.errstate(over="ignore"):
        table["odds_ratio"] = np.exp(table["estimate"])
    return table.reindex(columns=COLUMNS)
