"""These functions score rows with a frozen model, and flag those about which it has to guess."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from logitlab.errors import UserError
from logitlab.features.flags import Flag
from logitlab.io.raw_table import RawTable
from logitlab.scoring.model import Model, decide
from logitlab.table.parse import Typed, parse_predictors

FLAG_SEPARATOR = "; "
# One or two unreadable cells may be slips, even in a batch that has no other rows.
STRAYS_ALWAYS_TOLERATED = 2


def typed_for(model: Model, cells: RawTable) -> Typed:
    """Read the model's columns from raw cells.

    An unreadable cell counts as a gap, and is flagged later. But if most of a column is
    unreadable, it is not the column that the model learnt from, and that is an error.
    """
    typed = parse_predictors(model.data, cells)
    for name, strays in typed.strays.items():
        readable_cells = typed.features[name].notna().sum()
        if len(strays) > max(STRAYS_ALWAYS_TOLERATED, readable_cells):
            raise UserError(
                f'{cells.source}: column "{name}" cannot be read as it was in training. '
                f'Row {strays.index[0]} has "{strays.iloc[0]}".'
            )
    return typed


def score(model: Model, typed: Typed) -> pd.DataFrame:
    """Return the columns `prediction`, `probability_<class>` and `flags` for each row."""
    classes = model.data.classes
    probabilities = np.exp(model.log_probabilities(typed.features))
    names = [f"probability_{label}" for label in classes]
    scores = pd.DataFrame(probabilities.T, index=typed.features.index, columns=names)
    predicted_classes = decide(probabilities, model.threshold)
    scores.insert(0, "prediction", pd.array(classes, "str")[predicted_classes])
    scores["flags"] = pd.array(_flag_texts(model, typed), "str")
    return scores


def all_flags(model: Model, typed: Typed) -> Iterator[Flag]:
    """Give the flags of the model's steps, and then those of the unreadable cells."""
    yield from model.recipe.flags(typed.features)
    for name, strays in typed.strays.items():
        rows = typed.features.index.isin(strays.index)
        yield Flag("unreadable", name, rows, strays.to_numpy(object))


def _flag_texts(model: Model, typed: Typed) -> np.ndarray:
    """Join each row's flags into one text, which is empty if the row has none."""
    texts = np.full(len(typed.features), "", object)
    for flag in all_flags(model, typed):
        if flag.rows.any():
            separators = np.where(texts[flag.rows] == "", "", FLAG_SEPARATOR).astype(object)
            texts[flag.rows] += separators + flag.text
    return texts
