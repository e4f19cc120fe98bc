"""Score rows of text cells with a frozen model."""

import numpy as np
import pandas as pd

from logitlab.recipe.model import Model, decide


def score(model: Model, cells: pd.DataFrame, source: str) -> pd.DataFrame:
    """`prediction`, `probability_<class>` and `flags`, for each row."""
    features = model.data.typed(cells, source)
    probabilities = np.exp(model.log_probabilities(features))
    classes = model.data.classes
    scores = pd.DataFrame(probabilities.T, cells.index, [f"probability_{c}" for c in classes])
    scores.insert(0, "prediction", np.array(classes)[decide(probabilities, model.threshold)])
    gaps = features.isna()
    scores["flags"] = gaps.dot(pd.Series({c: f"imputed: {c}; " for c in gaps})).str.rstrip("; ")
    return scores
