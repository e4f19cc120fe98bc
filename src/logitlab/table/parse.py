"""Apply a stored schema to raw cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.arrays import Ints
from logitlab.errors import UserError, quoted
from logitlab.io.names import match_names
from logitlab.io.raw_table import RawTable
from logitlab.table.dates import read_dates
from logitlab.table.labels import MISSING_AMONG_NUMBERS, as_labels, as_text
from logitlab.table.numbers import read_numbers
from logitlab.table.schema import Schema


@dataclass(frozen=True)
class Typed:
    features: pd.DataFrame
    strays: dict[str, pd.Series]  # by column, the cells that should have been numbers or dates


def parse_predictors(schema: Schema, cells: RawTable) -> Typed:
    """The predictors as floats, categories and text. Columns are matched by name."""
    found = match_names((column.name for column in schema.columns), cells.frame)
    if absent := [column.name for column in schema.columns if column.name not in found]:
        raise UserError(f"{cells.source} has no column {quoted(absent)}, which the model needs.")
    typed, strays = {}, {}
    for column in schema.columns:
        own = cells.frame[found[column.name]]
        if column.kind == "category":
            typed[column.name] = as_labels(own, column.levels, schema.missing)
            continue
        if column.kind == "text":
            typed[column.name] = as_text(own).array
            continue
        if column.kind == "date":
            own = as_text(own)
            values = read_dates(own, column.dayfirst)
            blank = own.str.strip().str.lower().isin([*MISSING_AMONG_NUMBERS, *schema.missing])
            stray = np.isnan(values) & ~blank.to_numpy()
        else:
            numbers = read_numbers(own, cells.decimal, schema.missing, column.unit)
            values, stray = numbers.values, numbers.stray
        typed[column.name] = values
        if stray.any():
            strays[column.name] = as_text(own[stray]).str.strip()
    return Typed(pd.DataFrame(typed, cells.frame.index), strays)


def parse_outcomes(schema: Schema, cells: RawTable) -> Ints:
    """Each row's position in `classes`, and -1 where the target is missing."""
    found = match_names([schema.target], cells.frame)
    if not found:
        raise UserError(f'{cells.source} has no column "{schema.target}", which is the target.')
    known = [*schema.others, schema.classes[1]] if schema.others else schema.classes
    labels = as_labels(cells.frame[found[schema.target]], known, schema.missing)
    if len(labels.categories) > len(known):
        raise UserError(
            f'{cells.source}: column "{schema.target}" has '
            f"{quoted(labels.categories[len(known) :])}, and the model knows {quoted(known)}."
        )
    codes = labels.codes.astype(np.int64)
    return np.where(codes < 0, -1, codes == len(schema.others)) if schema.others else codes
