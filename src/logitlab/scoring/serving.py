"""A served model takes raw rows, as `logitlab predict` does."""

from typing import Any

import pandas as pd
from pandas.api.extensions import ExtensionArray

from logitlab.io.raw_table import RawTable
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import score, typed_for


class Scorer:
    """A model with the `predict` method that MLflow calls.

    It has no input signature, because MLflow would refuse a blank where it expects a whole number.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """Score anything that makes a DataFrame. The result has the input's index."""
        request = pd.DataFrame(model_input).rename(columns=str)
        columns = {name: _as_raw_cells(column) for name, column in request.items()}
        row_numbers = range(1, len(request) + 1)
        cells = RawTable(pd.DataFrame(columns, row_numbers), "The request")
        scores = score(self.model, typed_for(self.model, cells))
        return scores.set_axis(request.index)


def _as_raw_cells(column: pd.Series) -> ExtensionArray:
    """Keep numbers as they are, and turn all else into text, as a file's reader would."""
    is_numeric = column.dtype.kind in "iuf"  # signed, unsigned or floating, but not boolean
    if is_numeric:
        return column.array
    return column.astype(str).fillna("").array
