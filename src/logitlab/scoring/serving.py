"""The loader that a logged MLflow model names. It takes raw rows, as `logitlab predict` does."""

from pathlib import Path
from typing import Any

import pandas as pd

from logitlab.io.raw_table import RawTable
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import score, typed_for


class Scorer:
    """It has no input signature: MLflow would refuse a blank where it expects a whole number."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        given = pd.DataFrame(model_input).rename(columns=str)
        columns = {
            name: cells.array if cells.dtype.kind in "iuf" else cells.astype(str).fillna("").array
            for name, cells in given.items()
        }
        cells = RawTable(pd.DataFrame(columns, range(1, len(given) + 1)), "The request")
        return score(self.model, typed_for(self.model, cells)).set_axis(given.index)


def _load_pyfunc(path: str) -> Scorer:
    return Scorer(Model.load(Path(path)))
