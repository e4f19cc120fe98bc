"""Apply a stored schema to raw cells, in training and in scoring alike."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logitlab.arrays import Ints
from logitlab.errors import UserError, quoted
from logitlab.io.names import match_names
from logitlab.io.raw_table import RawTable
from logitlab.table.batches import CELLS_IN_A_BATCH, Reading, parse_number_columns
from logitlab.table.dates import DateFormat, parse_dates
from logitlab.table.labels import as_labels, as_text, differ_only_in_spelling, missing_among_numbers
from logitlab.table.number_formats import file_decimal, infer_number_format
from logitlab.table.numbers import NumberFormat, Numbers
from logitlab.table.schema import Column, Schema


@dataclass(frozen=True)
class Typed:
    """The predictors as floats, categories and text, and the cells that could not be read."""

    features: pd.DataFrame
    strays: dict[str, pd.Series]  # by column, the cells that should have been numbers or dates


def parse_predictors(
    schema: Schema, cells: RawTable, parsed: Mapping[str, Numbers] | None = None
) -> Typed:
    """Type the schema's columns. They are matched by name, and a missing one is an error.

    `parsed` holds the columns that inference has already read from these same cells.
    """
    frame = cells.frame
    names = [column.name for column in schema.columns]
    names_in_file = match_names(names, frame.columns.tolist())
    if absent := [column.name for column in schema.columns if column.name not in names_in_file]:
        raise UserError(f"{cells.source} has no column {quoted(absent)}, which the model needs.")
    parsed = parsed or {}
    readings = {}
    for column in schema.columns:
        if column.kind in ("number", "pixel") and column.name not in parsed:
            written = _number_format(column, names_in_file[column.name], cells)
            missing_codes = (*schema.missing, *column.missing)
            readings[names_in_file[column.name]] = Reading(written, missing_codes)
    newly_parsed = parse_number_columns(frame, readings)

    features = {}
    strays = {}
    for column in schema.columns:
        name_in_file = names_in_file[column.name]
        missing = [*schema.missing, *column.missing]
        if column.kind == "category":
            given = cells.frame[name_in_file]
            features[column.name] = as_labels(given, column.levels, missing, column.exact)
        elif column.kind == "text":
            features[column.name] = _free_text(cells.frame[name_in_file], column.missing).array
        else:
            if column.kind == "date":
                numbers = _parse_days(column, frame[name_in_file], missing)
            else:
                numbers = parsed.get(column.name) or newly_parsed[name_in_file]
            features[column.name] = numbers.values
            if numbers.stray.any():
                strays[column.name] = as_text(cells.frame[name_in_file][numbers.stray]).str.strip()
    # A copy joins the columns into one block, which pays only if they are many and short.
    is_short = len(frame) < CELLS_IN_A_BATCH
    return Typed(pd.DataFrame(features, frame.index, copy=is_short), strays)


def parse_outcomes(schema: Schema, cells: RawTable) -> Ints:
    """Return each row's position in the schema's classes, and -1 where the target is missing."""
    names_in_file = match_names([schema.target], cells.frame)
    if not names_in_file:
        raise UserError(f'{cells.source} has no column "{schema.target}", which is the target.')
    known = [*schema.others, schema.classes[1]] if schema.others else schema.classes
    missing = [*schema.missing, *schema.target_missing]
    given = cells.frame[names_in_file[schema.target]]
    labels = as_labels(given, known, missing, exact=differ_only_in_spelling(known))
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


def _free_text(given: pd.Series, missing: list[str]) -> pd.Series:
    text = as_text(given)
    if not missing:
        return text
    return text.mask(text.str.strip().str.lower().isin([token.lower() for token in missing]), "")


def _parse_days(column: Column, given: pd.Series, missing: list[str]) -> Numbers:
    text = as_text(given)
    is_missing = missing_among_numbers(text, missing)
    days = parse_dates(text, DateFormat(column.dayfirst, column.first_year))
    return Numbers(np.where(is_missing, np.nan, days), np.isnan(days) & ~is_missing)


def _number_format(column: Column, name_in_file: str, cells: RawTable) -> NumberFormat:
    """Return the stored format, unless the user or the kind of file declares the decimal mark."""
    stored = NumberFormat(
        decimal=column.decimal or "point",
        groups_thousands=column.groups_thousands,
        unit=column.unit,
        needs_unit=column.needs_unit,
        is_flag=column.is_flag,
        below=column.below,
        above=column.above,
    )
    if cells.decimal:
        return replace(stored, decimal=cells.decimal, groups_thousands=True)
    if column.decimal is None and cells.frame[name_in_file].dtype.kind not in "iuf":
        given = cells.frame[name_in_file]
        # A version 1 model does not know its decimal mark, so only the file can show it.
        return replace(
            infer_number_format(given, file_decimal(cells)), unit=column.unit, needs_unit=False
        )
    return stored
