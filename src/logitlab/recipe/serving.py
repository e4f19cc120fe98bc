"""The loader that a logged MLflow model names. It takes raw rows, as `logitlab predict` does."""

from pathlib import Path
from typing import Any

import pandas as pd

from logitlab.recipe.model import Model
from logitlab.recipe.prediction import score


class Scorer:
    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        return score(self.model, pd.DataFrame(model_input).astype(str).fillna(""), "The request")


def _load_pyfunc(path: str) -> Scorer:
    return Scorer(Model.load(Path(path)))
