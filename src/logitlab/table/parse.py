"""Apply a stored schema to raw cells, in training and in scoring alike."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logitlab.arrays import Ints
from logitlab.errors import UserError, quoted
from logitlab.io.names import match_names
from logitlab.io.raw_table import RawTable
from logitlab.table.dates import DateFormat, parse_dates
from logitlab.table.labels import as_labels, as_text, missing_among_numbers
from logitlab.table.number_formats import file_decimal, infer_number_format
from logitlab.table.numbers import NumberFormat, Numbers, parse_numbers
from logitlab.table.schema import Column, Schema


@dataclass(frozen=True)
class Typed:
    """The predictors as floats, categories and text, and the cells that could not be read."""

    features: pd.DataFrame
    strays: dict[str, pd.Series]  # by column, the cells that should have been numbers or dates


def parse_predictors(schema: Schema, cells: RawTable) -> Typed:
    """Type the schema's columns. They are matched by name, and a missing one is an error."""
    names_in_file = match_names((column.name for column in schema.columns), cells.frame)
    if absent := [column.name for column in schema.columns if column.name not in names_in_file]:
        raise UserError(f"{cells.source} has no column {quoted(absent)}, which the model needs.")
    features = {}
    strays = {}
    for column in schema.columns:
        given = cells.frame[names_in_file[column.name]]
        if column.kind == "category":
            features[column.name] = as_labels(given, column.levels, schema.missing)
        elif column.kind == "text":
            features[column.name] = as_text(given).array
        else:
            numbers = _parse_measurements(column, given, cells, schema.missing)
            features[column.name] = numbers.values
            if numbers.stray.any():
                strays[column.name] = as_text(given[numbers.stray]).str.strip()
    return Typed(pd.DataFrame(features, cells.frame.index), strays)


def parse_outcomes(schema: Schema, cells: RawTable) -> Ints:
    """Return each row's position in the schema's classes, and -1 where the target is missing."""
    names_in_file = match_names([schema.target], cells.frame)
    if not names_in_file:
        raise UserError(f'{cells.source} has no column "{schema.target}", which is the target.')
    known = [*schema.others, schema.classes[1]] if schema.others else schema.classes
    labels = as_labels(cells.frame[names_in_file[schema.target]], known, schema.missing)
    if len(unknown := labels.categories[len(known) :]):
        raise UserError(
            f'{cells.source}: column "{schema.target}" has {quoted(unknown)}, '
            f"and the model knows {quoted(known)}."
        )
    codes = labels.codes.astype(np.int64)
    if not schema.others:
        return codes
    is_event = codes == len(schema.others)
    return np.where(codes < 0, -1, is_event)


def _parse_measurements(
    column: Column, given: pd.Series, cells: RawTable, missing: list[str]
) -> Numbers:
    if column.kind != "date":
        return parse_numbers(given, _number_format(column, given, cells), missing)
    text = as_text(given)
    is_missing = missing_among_numbers(text, missing)
    days = parse_dates(text, DateFormat(column.dayfirst, column.first_year))
    return Numbers(np.where(is_missing, np.nan, days), np.isnan(days) & ~is_missing)


def _number_format(column: Column, given: pd.Series, cells: RawTable) -> NumberFormat:
    """Return the stored format, unless the user or the kind of file declares the decimal mark."""
    stored = NumberFormat(
        column.decimal or "point", column.groups_thousands, column.unit, column.needs_unit
    )
    if cells.decimal:
        return replace(stored, decimal=cells.decimal, groups_thousands=True)
    if column.decimal is None and given.dtype == "str":
        # A version 1 model does not know its decimal mark, so only the file can show it.
        return replace(
            infer_number_format(given, file_decimal(cells)), unit=column.unit, needs_unit=False
        )
    return stored
