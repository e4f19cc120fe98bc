"""Under MLflow, a model gives the answer of `logitlab predict` for raw rows, or refuses them."""

from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from logitlab.data.formats.cells import frame_cells
from logitlab.errors import UserError
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import needed_columns, score, typed_for, with_nulls
from logitlab.scoring.predictor import may_be_damaged, require_undamaged
from logitlab.scoring.reasons import NO_REASONS, Reasons

DAMAGE_ADVICE = (
    'Send its cells as JSON strings, with "" for a gap, '
    "or use `logitlab serve`, which reads a request as `logitlab predict` reads a file."
)


class Scorer:
    """A model with the `predict` method that MLflow calls.

    Its signature gives no column a type, so that blanks, whole numbers and codes all reach it.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """Score a DataFrame, records, columns or one record. The result has the input's index."""
        try:
            count = (params or {}).get("reasons", NO_REASONS)
            reasons = None if count == NO_REASONS else Reasons(self.model, count)
            return self._scores(_as_frame(model_input), reasons)
        except UserError as error:
            # MLflow's server hides the message of any other kind of exception from its client.
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _scores(self, request: pd.DataFrame, reasons: Reasons | None) -> pd.DataFrame:
        request, given_names = needed_columns(self.model, request)
        cells = frame_cells(request)
        for column in filter(may_be_damaged, self.model.data.inputs):
            if name := given_names.get(column.name):
                given = request[name]
                require_undamaged(self.model, column, given, cells.frame[name], DAMAGE_ADVICE)
        return with_nulls(score(self.model, typed_for(self.model, cells), request.index, reasons))


def _as_frame(model_input: Any) -> pd.DataFrame:
    if isinstance(model_input, pd.Series):
        model_input = model_input.to_dict()
    try:
        if isinstance(model_input, dict) and all(np.ndim(v) == 0 for v in model_input.values()):
            frame = pd.DataFrame([model_input], dtype=object)
        elif isinstance(model_input, list):
            frame = pd.DataFrame(model_input, dtype=object)
        elif isinstance(model_input, pd.DataFrame):
            frame = model_input
        else:
            frame = pd.DataFrame(model_input)
    except (ValueError, TypeError) as error:
        raise UserError(f"The request is not a table of named columns: {error}.") from None
    if _is_one_row_of_lists(frame):
        # Under a signature, MLflow takes columns that are all lists of text for a single row.
        return _as_frame(frame.iloc[0].to_dict())
    if not len(frame):
        raise UserError("The request has no rows.")
    if frame.columns.dtype == "str":
        return frame
    return frame.rename(columns=str)


def _is_one_row_of_lists(frame: pd.DataFrame) -> bool:
    if len(frame) != 1 or not frame.size or not isinstance(frame.iat[0, 0], list):
        return False
    return all(isinstance(cell, list) for cell in frame.iloc[0])
