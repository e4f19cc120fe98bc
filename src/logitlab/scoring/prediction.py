"""These functions score rows with a frozen model, and flag those about which it has to guess."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.features.flags import Flag
from logitlab.io.arrow_text import TEXT
from logitlab.io.raw_table import RawTable
from logitlab.scoring.model import Model, decide
from logitlab.scoring.unreadable import UnreadableCells
from logitlab.table.parse import Typed, parse_predictors

FLAG_SEPARATOR = "; "
NO_FLAGS = pa.scalar("", pa.large_string())


def typed_pieces(model: Model, pieces: Iterable[RawTable]) -> Iterator[tuple[RawTable, Typed]]:
    """Give each piece of a file with the model's columns, read as they were in training.

    A mostly unreadable column is refused after the last piece, so publish nothing before then.
    """
    unreadable = UnreadableCells(model.data)
    for cells in pieces:
        typed = parse_predictors(model.data, cells)
        unreadable.add(typed, cells.source)
        yield cells, typed
    unreadable.require_few()


def typed_for(model: Model, cells: RawTable) -> Typed:
    """Read the model's columns from a table that is all in one piece."""
    typed = parse_predictors(model.data, cells)
    if typed.strays:
        unreadable = UnreadableCells(model.data)
        unreadable.add(typed, cells.source)
        unreadable.require_few()
    return typed


def score(model: Model, typed: Typed, index: pd.Index | None = None) -> pd.DataFrame:
    """Return the columns `prediction`, `probability_<class>` and `flags` for each row.

    Without an `index`, the rows keep their numbers.
    """
    classes = model.data.classes
    probabilities = np.exp(model.log_probabilities(typed.features))
    predicted_classes = decide(probabilities, model.threshold)
    predictions = pa.array(classes, pa.large_string()).take(predicted_classes)
    flags = _joined(all_flags(model, typed), len(predicted_classes))
    scores = {"prediction": pd.arrays.ArrowStringArray(predictions, dtype=TEXT)}
    for label, of_class in zip(classes, probabilities, strict=True):
        scores[f"probability_{label}"] = of_class
    scores["flags"] = pd.arrays.ArrowStringArray(flags, dtype=TEXT)
    return pd.DataFrame(scores, typed.features.index if index is None else index, copy=False)


def all_flags(model: Model, typed: Typed) -> Iterator[Flag]:
    """Give the flags of the model's steps, and then those of the unreadable cells."""
    yield from model.recipe.flags(typed.features)
    for name, strays in typed.strays.items():
        rows = typed.features.index.isin(strays.index)
        yield Flag("unreadable", name, rows, strays.to_numpy(object))


def _joined(flags: Iterable[Flag], row_count: int) -> pa.Array:
    """Join each row's flags into one text, which is empty if the row has none."""
    positions = []
    texts = []
    for flag in flags:
        if flag.rows.any():
            positions.append(np.flatnonzero(flag.rows))
            texts.append(_text_for_each_row(flag))
    if not positions:
        return pa.repeat(NO_FLAGS, row_count)
    rows = np.concatenate(positions)
    texts_by_row = pa.concat_arrays(texts).take(np.argsort(rows, kind="stable"))
    row_starts = np.append(0, np.bincount(rows, minlength=row_count).cumsum())
    lists = pa.LargeListArray.from_arrays(row_starts, texts_by_row)
    return pc.binary_join(lists, pa.scalar(FLAG_SEPARATOR, pa.large_string()))


def _text_for_each_row(flag: Flag) -> pa.Array:
    text = flag.text
    if isinstance(text, str):
        return pa.repeat(pa.scalar(text, pa.large_string()), int(flag.rows.sum()))
    return pa.array(text, pa.large_string())
