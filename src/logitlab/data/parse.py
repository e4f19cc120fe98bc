"""Apply a stored schema to raw cells, in training and in scoring alike."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.arrays import Ints, Mask
from logitlab.data.dates import DateFormat, parse_dates
from logitlab.data.derived import (
    Deriver,
    as_cells,
    as_floats,
    cells_for_functions,
    derivers,
    rows_for_functions,
    with_derived,
)
from logitlab.data.formats.raw_table import Decimal, RawTable, cell_error, match_names
from logitlab.data.labels import as_labels, as_text, differ_only_in_spelling, missing_among_numbers
from logitlab.data.numbers import LONG_COLUMN, NumberFormat, Numbers, Reading, parse_number_columns
from logitlab.data.schema import Column, Derivation, Schema
from logitlab.errors import UserError, quoted

NUMBER_FIELDS = [field.name for field in fields(NumberFormat)]  # A column stores each of them.


@dataclass(frozen=True)
class Typed:
    """The predictors as floats, categories and text, and the cells that could not be read."""

    features: pd.DataFrame
    strays: dict[str, pd.Series]  # by column, the cells that should have been numbers or dates
    sources: pd.DataFrame | None = None  # the columns that only serve to derive others

    @property
    def all_columns(self) -> pd.DataFrame:
        """Return the predictors, followed by the columns that only serve to derive others."""
        if self.sources is None:
            return self.features
        return pd.concat([self.features, self.sources], axis=1)

    def numbers(self, schema: Schema) -> dict[str, Numbers]:
        """Return the predictors that were read as numbers, so that they need not be read again."""
        numbers = {}
        for column in schema.plain_columns:
            if column.kind in ("number", "pixel"):
                values = self.features[column.name]
                is_stray = np.zeros(len(values), bool)
                if column.name in self.strays:
                    is_stray = values.index.isin(self.strays[column.name].index)
                numbers[column.name] = Numbers(values.to_numpy(), is_stray)
        return numbers

    def gap_counts(self) -> dict[str, int]:
        """Count the gaps in each of `all_columns`."""
        is_gap = self.all_columns.isna()
        counts = [int(np.count_nonzero(column)) for column in is_gap.to_numpy().T]
        return dict(zip(is_gap.columns.tolist(), counts, strict=True))


def parse_predictors(
    schema: Schema, cells: RawTable, parsed: Mapping[str, Numbers] | None = None
) -> Typed:
    """Type the schema's columns. They are matched by name, and a missing one is an error.

    `parsed` holds the columns that inference has already read from these same cells.
    """
    frame = cells.frame
    names = [column.name for column in schema.inputs]
    names_in_file = match_names(names, frame.columns.tolist())
    if absent := [name for name in names if name not in names_in_file]:
        raise UserError(f"{cells.source} has no column {quoted(absent)}, which the model needs.")
    features, strays = parse_columns(schema.plain_columns, schema.missing, cells, parsed)
    sources = None
    if schema.derived:
        rows, source_strays = _source_rows(schema, schema.derived, cells, features, parsed)
        strays |= source_strays
        sources = rows[[name for name in rows if name not in features]]
        features |= _derived_predictors(schema, schema.derived, rows)
    return Typed(_as_frame(features, frame.index), strays, sources)


def _as_frame(columns: dict[str, Any], index: pd.Index) -> pd.DataFrame:
    """A copy joins the numbers into one block, which pays only if the columns are short."""
    is_short = len(index) < LONG_COLUMN
    if is_short and columns and all(isinstance(values, np.ndarray) for values in columns.values()):
        return pd.DataFrame(np.array(list(columns.values())).T, index, list(columns), copy=False)
    return pd.DataFrame(columns, index, copy=is_short)


def parse_columns(
    columns: list[Column],
    missing_anywhere: list[str],
    cells: RawTable,
    parsed: Mapping[str, Numbers] | None,
) -> tuple[dict[str, Any], dict[str, pd.Series]]:
    """Return the values of columns that the file has, and their unreadable cells, by name."""
    frame = cells.frame
    names_in_file = match_names((column.name for column in columns), frame.columns.tolist())
    parsed = parse_numbers_among(columns, missing_anywhere, cells, parsed)

    features = {}
    strays = {}
    for column in columns:
        name_in_file = names_in_file[column.name]
        missing = [*missing_anywhere, *column.missing]
        if column.kind == "category":
            given = cells.frame[name_in_file]
            features[column.name] = as_labels(given, column.levels, missing, column.exact)
        elif column.kind == "text":
            features[column.name] = _free_text(cells.frame[name_in_file], column.missing).array
        else:
            if column.kind == "date":
                numbers = _parse_days(column, frame[name_in_file], missing)
            else:
                numbers = parsed[column.name]
            features[column.name] = numbers.values
            if numbers.stray.any():
                strays[column.name] = as_text(cells.frame[name_in_file][numbers.stray]).str.strip()
    return features, strays


def parse_numbers_among(
    columns: list[Column],
    missing_anywhere: list[str],
    cells: RawTable,
    parsed: Mapping[str, Numbers] | None = None,
) -> dict[str, Numbers]:
    """Add to `parsed` the other columns of numbers that the file has."""
    parsed = parsed or {}
    unread = [c for c in columns if c.kind in ("number", "pixel") and c.name not in parsed]
    names_in_file = match_names((column.name for column in unread), cells.frame.columns.tolist())
    readings = {}
    for column in unread:
        if column.name in names_in_file:
            written = _number_format(column, cells.decimal)
            missing_codes = (*missing_anywhere, *column.missing)
            readings[names_in_file[column.name]] = Reading(written, missing_codes)
    numbers = parse_number_columns(cells.frame, readings)
    return {**parsed, **{name: numbers[spelling] for name, spelling in names_in_file.items()}}


def numbers_in(parsed: Mapping[str, Numbers], rows: Mask) -> Mapping[str, Numbers]:
    """Keep the parsed numbers of some rows."""
    if rows.all():
        return parsed
    return {name: Numbers(of.values[rows], of.stray[rows]) for name, of in parsed.items()}


def _source_rows(
    schema: Schema,
    derivation: Derivation,
    cells: RawTable,
    features: dict[str, Any],
    parsed: Mapping[str, Numbers] | None,
) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """Return the rows that the user's functions get, and the unreadable cells that are new."""
    # Only numbers are the same for a function as for the model.
    unread = [
        column
        for column in derivation.sources
        if column.name not in features or column.kind not in ("number", "pixel")
    ]
    if derivation.summaries:
        lengths = {name: summary.code_lengths for name, summary in derivation.summaries.items()}
        cells = cells_for_functions(cells, unread, lengths)
    values, strays = parse_columns(unread, schema.missing, cells, parsed)
    return rows_for_functions(derivation.sources, features | values, cells.frame.index), strays


def _derived_predictors(
    schema: Schema, derivation: Derivation, rows: pd.DataFrame
) -> dict[str, Any]:
    functions = {deriver.name: deriver for deriver in derivers(derivation)}
    results = with_derived(rows, list(functions.values()))
    return {
        column.name: _parse_derived(column, functions[column.name], results[column.name])
        for column in schema.columns
        if column.name in functions
    }


def _parse_derived(column: Column, deriver: Deriver, values: pd.Series) -> Any:
    if column.kind == "category":
        return as_labels(as_cells(values), column.levels, column.missing, column.exact)
    if column.kind == "text":
        return _free_text(as_cells(values), column.missing).array
    numbers = as_floats(deriver, values)
    if not column.missing:
        return numbers
    return np.where(missing_among_numbers(as_cells(values), column.missing), np.nan, numbers)


def parse_outcomes(schema: Schema, cells: RawTable) -> Ints:
    """Return each row's position in the schema's classes, and -1 where the target is missing."""
    given = cells.frame[cells.name_of(schema.target, "is the target")]
    known = [*schema.others, schema.classes[1]] if schema.others else schema.classes
    missing = [*schema.missing, *schema.target_missing]
    labels = as_labels(given, known, missing, exact=differ_only_in_spelling(known))
    if len(unknown := labels.categories[len(known) :]):
        raise cell_error(
            f'{cells.source}: column "{schema.target}"',
            f'{cells.source}: column "{schema.target}" has {quoted(unknown)}, '
            f"and the model knows {quoted(known)}.",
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


def _number_format(column: Column, declared_decimal: Decimal | None) -> NumberFormat:
    """Return the stored format, unless the user or the kind of file declares the decimal mark."""
    given = {name: getattr(column, name) for name in NUMBER_FIELDS}
    given["decimal"] = column.decimal or "point"
    stored = NumberFormat(**given)
    if declared_decimal is None:
        return stored
    return replace(stored, decimal=declared_decimal, groups_thousands=True, training_quantiles=None)
