"""Add the user's derived columns to a schema, with all that scoring needs to make them again."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from logitlab.config import DataSettings
from logitlab.data.derived import (
    Deriver,
    as_cells,
    as_days,
    cells_for_functions,
    derivers,
    holds_labels,
    needed_columns,
    require_rows_stand_alone,
    rows_for_functions,
    with_derived,
)
from logitlab.data.formats.raw_table import RawTable, match_names, name_key
from logitlab.data.identifiers import is_identifier, is_long_code, is_personal
from logitlab.data.infer import Guess, category_of, infer_source
from logitlab.data.labels import as_labels, as_text, label_key
from logitlab.data.levels import FEWEST_COMMON_ROWS
from logitlab.data.parse import parse_columns
from logitlab.data.read_log import ReadLog
from logitlab.data.schema import Column, Derivation, Schema, SourceSummary
from logitlab.data.table import has_enough_subjects
from logitlab.data.training_file import TrainingFile
from logitlab.data.user_code import FeatureFile
from logitlab.errors import UserError, quoted

# These `data` settings may name a derived column.
COLUMN_SETTINGS = (
    *("features", "exclude", "categorical", "numeric", "text"),
    *("reference", "missing_in", "special"),
)
DIGITS_OF_RANGE = 3  # A range is rounded, since its ends could be two people's account numbers.


def split_settings(
    cells: RawTable, data: DataSettings, code: FeatureFile | None
) -> tuple[DataSettings, DataSettings]:
    """Return the settings of the file's columns, and those of the derived ones.

    A setting may name a function that is not chosen, so that a sweep can turn it on and off.
    """
    named = {name for key in COLUMN_SETTINGS for name in getattr(data, key) or []}
    absent = named - set(match_names(named, cells.frame))
    functions = match_names(absent, code.defined_names()) if code and absent else {}
    of_file: dict[str, Any] = {}
    of_derived: dict[str, Any] = {}
    for key in COLUMN_SETTINGS:
        setting = getattr(data, key)
        if isinstance(setting, dict):
            of_file[key] = {name: setting[name] for name in setting if name not in functions}
            of_derived[key] = {
                functions[name]: setting[name] for name in setting if name in functions
            }
        elif setting:
            of_file[key] = [name for name in setting if name not in functions]
            of_derived[key] = [functions[name] for name in setting if name in functions]
    return data.model_copy(update=of_file), data.model_copy(update=of_derived)


def with_derived_columns(
    schema: Schema, file: TrainingFile, code: FeatureFile, settings: DataSettings
) -> Schema:
    """Run and try the chosen functions. `settings` are those that name derived columns."""
    code.require_self_contained()
    names = list(dict.fromkeys(code.names))
    derivation = Derivation(file=code.shown_as, code=code.code, names=names, sources=[])
    named = code.words()
    hidden = [name for name in (schema.target, schema.weight, schema.trials) if name]
    functions = derivers(derivation, _advice(hidden, named))
    _require_new_names(functions, file.cells)

    offered = _offered_columns(schema, file, hidden, named)
    lengths = {column.name: _code_lengths(column, file) for column in offered}
    cells = cells_for_functions(file.cells, offered, lengths)
    values, _ = parse_columns(offered, schema.missing, cells, file.parsed)
    rows = rows_for_functions(offered, values, file.cells.frame.index)
    results = with_derived(rows, functions)
    # A function of chance would seem to need every column, so it is refused first.
    visible = sorted(rows, key=lambda name: name not in named)
    for position, deriver in enumerate(functions):
        earlier = names[:position]
        seen = results[[*rows, *earlier]]
        require_rows_stand_alone(deriver, seen, results[deriver.name], [*earlier, *visible])
    needed = set(needed_columns(rows, results, functions, named))

    sources = [column for column in offered if column.name in needed]
    summaries = {
        column.name: _summary(column, rows[column.name], lengths[column.name]) for column in sources
    }
    derivation = derivation.model_copy(update={"sources": sources, "summaries": summaries})
    columns = [*schema.columns, *_predictors(functions, results, file, settings)]
    return schema.model_copy(update={"columns": columns, "derived": derivation})


def _advice(hidden: list[str], named: set[str]) -> str:
    advice = "Correct the code there, and run again."
    if asked_for := [name for name in hidden if name in named]:
        return (
            f"A function never sees the target, the weight or the trials: {quoted(asked_for)}. "
            + advice
        )
    return advice


def _require_new_names(functions: list[Deriver], cells: RawTable) -> None:
    taken = {name_key(name): name for name in cells.frame}
    for deriver in functions:
        if column := taken.get(name_key(deriver.name)):
            raise deriver.mistake(f'has the name of the column "{column}". Rename the function.')
        taken[name_key(deriver.name)] = deriver.name


def _offered_columns(
    schema: Schema, file: TrainingFile, hidden: list[str], named: set[str]
) -> list[Column]:
    """Describe every column that a function may see, whether or not it is a predictor."""
    predictors = {column.name: column for column in schema.columns}
    unlogged = replace(file, read_log=ReadLog())  # Most of these columns will not be used.
    columns = []
    for name in file.cells.frame:
        if name in hidden:
            continue
        try:
            column = predictors.get(name) or infer_source(file if name in named else unlogged, name)
        except UserError:
            if name in named:
                raise
            continue  # A column may have been excluded because it cannot be read.
        columns.append(_with_levels_of_code(_without_private_levels(column, file), file, named))
    return columns


def _without_private_levels(column: Column, file: TrainingFile) -> Column:
    """Keep only the levels that name nobody. The others reach a function as they are written."""
    if not column.levels:
        return column
    name = column.name
    levels = []
    names_people = name == file.data.group or is_personal(name)
    if not names_people and not is_identifier(file, name):
        labels = as_labels(file.cells.frame[name], column.levels, file.missing(name), column.exact)
        counts = labels.value_counts()
        if file.subjects is not None:
            subjects = file.subjects.to_numpy()
            is_shared = has_enough_subjects(labels.codes, len(counts), subjects, FEWEST_COMMON_ROWS)
            counts[labels.categories[~is_shared]] = 0
        levels = [level for level in column.levels if counts[level] >= FEWEST_COMMON_ROWS]
    return column.model_copy(update={"levels": levels, "reference": None})


def _with_levels_of_code(column: Column, file: TrainingFile, named: set[str]) -> Column:
    """Spell each level as the code does, so that "North" also finds NORTH and north.

    A value that the code names is a level however rare it is, since the model holds the code.
    """
    if column.kind != "category" or column.exact:
        return column
    levels = {label_key(level): level for level in column.levels}
    spellings = file.spellings(column.name)
    written = sorted(spellings.index[spellings.index.str.strip().isin(named)].str.strip())
    missing = file.missing(column.name)
    labels = as_labels(pd.Series(written, dtype="str"), column.levels, missing)
    for spelling, is_gap in zip(written, labels.isna(), strict=True):
        if not is_gap and levels.get(label_key(spelling)) not in named:
            levels[label_key(spelling)] = spelling
    return column.model_copy(update={"levels": list(levels.values())})


def _code_lengths(column: Column, file: TrainingFile) -> list[int]:
    """Return the lengths of a column's codes of digits, if any of them starts with a zero."""
    if column.kind not in ("category", "text"):
        return []
    text = as_text(file.cells.frame[column.name])
    codes = text[text.str.fullmatch("[0-9]+") & ~text.isin(file.missing(column.name))]
    if not codes.str.match("0[0-9]").any():
        return []
    return sorted(codes.str.len().unique().tolist())


def _summary(column: Column, values: pd.Series, code_lengths: list[int]) -> SourceSummary:
    """Describe a source as the functions saw it, for the flags and refusals of scoring."""
    known = values.dropna()
    details: dict[str, Any] = {}
    if not holds_labels(values) and len(known):
        numbers = as_days(known) if column.kind == "date" else known.to_numpy()
        low, high = float(numbers.min()), float(numbers.max())
        are_whole = (numbers == numbers.round()).all()
        # The ends of a column of personal numbers are two people's numbers.
        if low < high and not (are_whole and is_long_code(column.name, numbers)):
            decimals = DIGITS_OF_RANGE - int(np.ceil(np.log10(high - low)))
            details["range"] = (round(low, decimals), round(high, decimals))
    elif column.levels:
        is_level = known.isin(column.levels)
        if is_level.mean() > 0.5:  # Otherwise nearly every row would be flagged.
            details["unknown_level"] = "unseen level" if is_level.all() else "rare or unseen level"
    return SourceSummary(
        gap_share=1 - len(known) / len(values), code_lengths=code_lengths, **details
    )


def _predictors(
    functions: list[Deriver], results: pd.DataFrame, file: TrainingFile, settings: DataSettings
) -> list[Column]:
    """Type the derived columns. One that is excluded only serves the later functions."""
    columns = []
    for deriver in functions:
        name = deriver.name
        if name in settings.exclude:
            continue
        guess = _guess(results[name], file, settings)
        if isinstance(guess, str):
            raise deriver.mistake(
                f"gives a column that is {guess}, so it can be no predictor. See that it compares "
                "with values as the file spells them, or take it out of features.derived."
            )
        columns.append(guess.model_copy(update={"missing": settings.missing_in.get(name, [])}))
    file.read_log.excluded = [*file.read_log.excluded, *settings.exclude]
    return columns


def _guess(values: pd.Series, file: TrainingFile, settings: DataSettings) -> Guess:
    """Take the type from the function's result, unless a setting gives another."""
    name = str(values.name)
    if name in settings.text:
        return Column(name=name, kind="text")
    is_category = name in settings.categorical or name in settings.reference
    if is_category or (holds_labels(values) and name not in settings.numeric):
        cells = RawTable(as_cells(values).to_frame(name), file.cells.source)
        guess = category_of(TrainingFile(cells, settings, file.read_log), name)
        return guess if isinstance(guess, str) else _in_given_order(guess, values, settings)
    if values.isna().all():
        return "empty"
    if values.nunique(dropna=False) == 1:
        return "constant"
    if values.dtype.kind == "M":
        return Column(name=name, kind="date")
    is_flag = bool(np.isin(values.dropna(), [0, 1]).all())
    return Column(name=name, kind="number", decimal="point", is_flag=is_flag)


def _in_given_order(column: Column, values: pd.Series, settings: DataSettings) -> Column:
    """Keep the order of bins, so that the lowest is the reference unless the user names one."""
    if not isinstance(values.dtype, pd.CategoricalDtype) or not values.cat.ordered:
        return column
    labels = as_labels(as_cells(values.sort_values()), column.levels, [], column.exact)
    levels = [level for level in labels.unique().dropna() if level in column.levels]
    reference = column.reference
    if column.name not in settings.reference:
        # A reference is never pooled, so a bin with very few rows must not become one unasked.
        counts = labels.value_counts()
        reference = next((level for level in levels if counts[level] >= FEWEST_COMMON_ROWS), None)
    return column.model_copy(update={"levels": levels, "reference": reference})
