"""Find the rows of a new file that a model was trained on."""

import numpy as np
import pandas as pd

from logitlab.arrays import Mask
from logitlab.io.names import match_names
from logitlab.io.raw_table import RawTable
from logitlab.table.labels import as_text
from logitlab.table.parse import parse_outcomes, parse_predictors
from logitlab.table.schema import Schema

# Where this share of the training rows is distinct, a new row seldom equals one by chance.
NEARLY_ALL = 0.95
# Below this share, leaving out every equal row would leave out most of the new rows too.
MOST = 0.5


def trained_on(new: RawTable, training: RawTable, schema: Schema) -> Mask | None:
    """Mark the new rows that are training rows, or return None if rows cannot be told apart.

    Rows are matched by their typed predictors, so the files' formats and orders do not matter, and
    a row whose outcome has been corrected is still known. Leaving out a row that is equal by
    chance favours neither model, because its outcome plays no part.
    """
    training = _labelled(training, schema)
    old_keys = _predictor_keys(training, schema)
    new_keys = _predictor_keys(new, schema)
    if _distinct_share(old_keys) >= NEARLY_ALL:
        return new_keys.isin(old_keys).to_numpy()

    # A column that the model does not use, such as an identifier, may tell the rows apart.
    used = [schema.target, *(column.name for column in schema.inputs)]
    unused = training.frame.columns.difference(list(match_names(used, training.frame).values()))
    shared = match_names(unused, new.frame)
    old_wide_keys = _with_columns(old_keys, training, list(shared))
    new_wide_keys = _with_columns(new_keys, new, list(shared.values()))
    if _distinct_share(old_wide_keys) >= NEARLY_ALL:
        return new_wide_keys.isin(old_wide_keys).to_numpy()

    # A cumulative file holds every training row, as often as the training file did or more often.
    old_copies = _numbered_copies(old_keys, training, schema)
    new_copies = _numbered_copies(new_keys, new, schema)
    if old_copies.isin(new_copies).all():
        return new_copies.isin(old_copies)
    if _distinct_share(old_keys) >= MOST:
        return new_keys.isin(old_keys).to_numpy()
    return None


def _labelled(cells: RawTable, schema: Schema) -> RawTable:
    """Keep the rows with an outcome. A row that was still waiting for one taught nothing."""
    return RawTable(cells.frame[parse_outcomes(schema, cells) >= 0], cells.source, cells.decimal)


def _predictor_keys(cells: RawTable, schema: Schema) -> pd.Series:
    """Hash each row's predictors, so that equal rows get equal keys."""
    features = parse_predictors(schema, cells).features
    # Single precision hides the last digits, which programs write differently.
    numbers = dict.fromkeys(features.select_dtypes("number"), np.float32)
    keys = pd.util.hash_pandas_object(features.astype(numbers), index=False)
    # In a table of counts, the same predictors with another count stand for other people.
    weight = match_names(filter(None, [schema.weight]), cells.frame)
    return _with_columns(keys, cells, list(weight.values()))


def _with_columns(keys: pd.Series, cells: RawTable, names: list[str]) -> pd.Series:
    """Mix the text of more columns into each row's key. 7 and 7.0 count as the same text."""
    texts = [as_text(cells.frame[name]).str.strip().str.removesuffix(".0") for name in names]
    columns = pd.concat([keys, *texts], axis=1, ignore_index=True)
    return pd.util.hash_pandas_object(columns, index=False)


def _numbered_copies(keys: pd.Series, cells: RawTable, schema: Schema) -> pd.MultiIndex:
    """Name each row by its predictors, its outcome, and how many such rows come before it."""
    rows = pd.DataFrame({"key": keys, "outcome": parse_outcomes(schema, cells)})
    return pd.MultiIndex.from_frame(rows.assign(copy=rows.groupby(["key", "outcome"]).cumcount()))


def _distinct_share(keys: pd.Series) -> float:
    return float(keys.nunique() / len(keys))
