"""Find the rows of a new file that a model was trained on."""

import numpy as np
import pandas as pd

from logitlab.arrays import Ints, Mask
from logitlab.io.names import match_names
from logitlab.io.raw_table import RawTable
from logitlab.table.labels import as_text
from logitlab.table.parse import parse_outcomes, parse_predictors
from logitlab.table.schema import Schema
from logitlab.table.trials import read_events

# Where this share of the training rows is distinct, a new row seldom equals one by chance.
NEARLY_ALL = 0.95
# Below this share, leaving out every equal row would leave out most of the new rows too.
MOST = 0.5
CHANCE_DEVIATIONS = 3  # Equal rows are put down to chance up to this many standard deviations.


def outcomes_in(cells: RawTable, schema: Schema) -> Ints:
    """Return each row's class, or its events under `data.trials`, and -1 where it has none."""
    return read_events(schema, cells) if schema.trials else parse_outcomes(schema, cells)


def trained_on(
    new: RawTable, training: RawTable, schema: Schema, allows_for_chance: bool = False
) -> Mask | None:
    """Mark the new rows that are training rows, or return None if rows cannot be told apart.

    Rows are matched by their typed predictors, so the files' formats and orders do not matter, and
    a row whose outcome has been corrected is still known. Leaving out a row that is equal by
    chance favours neither model, because its outcome plays no part. A fit would miss such a row,
    so with `allows_for_chance` none is marked unless more are equal than chance explains.
    """
    training = _labelled(training, schema)
    old_keys = _predictor_keys(training, schema)
    new_keys = _predictor_keys(new, schema)
    if _distinct_share(old_keys) >= NEARLY_ALL:
        return _equal_rows(new_keys, old_keys, allows_for_chance)

    # A column that the model does not use, such as an identifier, may tell the rows apart.
    used = [schema.target, *(column.name for column in schema.inputs)]
    unused = training.frame.columns.difference(list(match_names(used, training.frame).values()))
    shared = match_names(unused, new.frame)
    old_wide_keys = _with_columns(old_keys, training, list(shared))
    new_wide_keys = _with_columns(new_keys, new, list(shared.values()))
    if _distinct_share(old_wide_keys) >= NEARLY_ALL:
        return _equal_rows(new_wide_keys, old_wide_keys, allows_for_chance)

    # A cumulative file holds every training row, as often as the training file did or more often.
    old_copies = _numbered_copies(old_keys, training, schema)
    new_copies = _numbered_copies(new_keys, new, schema)
    if old_copies.isin(new_copies).all():
        return new_copies.isin(old_copies)
    if _distinct_share(old_keys) >= MOST:
        return _equal_rows(new_keys, old_keys, allows_for_chance)
    return None


def _equal_rows(new_keys: pd.Series, old_keys: pd.Series, allows_for_chance: bool) -> Mask:
    """A new row equals an old one by chance about as often as one old row equals another."""
    is_equal = new_keys.isin(old_keys).to_numpy()
    if not allows_for_chance:
        return is_equal
    expected = len(new_keys) * old_keys.duplicated(keep=False).mean()
    # The expectation is itself a count, of old rows that are equal in pairs.
    variance = expected * (1 + 2 * len(new_keys) / len(old_keys))
    if is_equal.sum() <= expected + CHANCE_DEVIATIONS * np.sqrt(variance):
        return np.zeros(len(is_equal), bool)
    return is_equal


def _labelled(cells: RawTable, schema: Schema) -> RawTable:
    """Keep the rows with an outcome. A row that was still waiting for one taught nothing."""
    return RawTable(cells.frame[outcomes_in(cells, schema) >= 0], cells.source, cells.decimal)


def _predictor_keys(cells: RawTable, schema: Schema) -> pd.Series:
    """Hash each row's predictors, so that equal rows get equal keys."""
    features = parse_predictors(schema, cells).features
    # Single precision hides the last digits, which programs write differently.
    numbers = dict.fromkeys(features.select_dtypes("number"), np.float32)
    with np.errstate(over="ignore"):  # An absurd number becomes infinite, which is a key too.
        keys = pd.util.hash_pandas_object(features.astype(numbers), index=False)
    # In a table of counts, the same predictors with another count stand for other people.
    counts = [schema.weight, schema.trials, schema.target if schema.trials else None]
    names = match_names(filter(None, counts), cells.frame)
    return _with_columns(keys, cells, list(names.values()))


def _with_columns(keys: pd.Series, cells: RawTable, names: list[str]) -> pd.Series:
    """Mix the text of more columns into each row's key. 7 and 7.0 count as the same text."""
    texts = [as_text(cells.frame[name]).str.strip().str.removesuffix(".0") for name in names]
    columns = pd.concat([keys, *texts], axis=1, ignore_index=True)
    return pd.util.hash_pandas_object(columns, index=False)


def _numbered_copies(keys: pd.Series, cells: RawTable, schema: Schema) -> pd.MultiIndex:
    """Name each row by its predictors, its outcome, and how many such rows come before it."""
    rows = pd.DataFrame({"key": keys, "outcome": outcomes_in(cells, schema)})
    return pd.MultiIndex.from_frame(rows.assign(copy=rows.groupby(["key", "outcome"]).cumcount()))


def _distinct_share(keys: pd.Series) -> float:
    return float(keys.nunique() / len(keys))
