"""Turn a file and the `data` settings into a typed table, and log its dropped rows and gaps."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from logitlab.arrays import Floats, Ints, Mask
from logitlab.config import DataSettings
from logitlab.data.formats.raw_table import RawTable, ReadOptions, find_column, match_names
from logitlab.data.formats.reading import estimated_cells, read_cells
from logitlab.data.identifiers import find_subjects, find_units, note_subjects
from logitlab.data.infer import infer_columns, infer_offset
from logitlab.data.infer_derived import split_settings, with_derived_columns
from logitlab.data.labels import MISSING, as_text
from logitlab.data.layout import note_layout
from logitlab.data.levels import infer_outcome
from logitlab.data.matching import in_matched_sets
from logitlab.data.numbers import Numbers
from logitlab.data.parse import Typed, parse_outcomes, parse_predictors
from logitlab.data.read_log import ReadLog, Stray
from logitlab.data.roles import (
    by_outcome,
    infer_weight_kind,
    read_events,
    read_survey_design,
    read_times,
    read_trials,
    read_weights,
    require_two_units_a_stratum,
    subject_names,
)
from logitlab.data.schema import Column, Schema
from logitlab.data.table import Table
from logitlab.data.training_file import TrainingFile
from logitlab.data.user_code import FeatureFile
from logitlab.errors import UserError, counted, listing, quoted
from logitlab.memory import require_memory

BYTES_A_CELL = 50  # at the peak: as text, typed, as a design, and as a fold of each

# Each of these names one column.
ROLE_SETTINGS = ("target", "weight", "trials", "offset", "group", "strata", "time", "matched")
LIST_SETTINGS = ("features", "exclude", "categorical", "numeric", "text")  # each names several

MOST_TOKENS = 20  # of one column, the commonest first
ROWS_A_TOKEN = 5  # enough to find it in the file


class NoRows(UserError):
    """Every row has been dropped."""

    def __init__(self, source: str, read_log: ReadLog) -> None:
        reasons = listing(f"{rows:,} have {reason}" for reason, rows in read_log.dropped.items())
        super().__init__(f"{source} has no rows left: {reasons}.")


def reading_for(data: DataSettings) -> ReadOptions:
    """Return the options with which a training file is read."""
    known = data.model_dump(
        include={"decimal", "encoding", "separator", "header", "sheet", "image_size"}
    )
    return ReadOptions((data.target,), label=data.target, **known)


def read_table(
    path: Path, data: DataSettings, missing: str, code: FeatureFile | None = None
) -> Table:
    """Read a training file. `missing` is the setting `features.missing`."""
    options = reading_for(data)
    require_memory(BYTES_A_CELL * estimated_cells(path, options), f"Training on {path.name}")
    table = table_from(read_cells(path, options), data, missing, code)
    pa.default_memory_pool().release_unused()  # Arrow would keep the memory that held the text.
    return table


def table_from(
    cells: RawTable, data: DataSettings, missing: str, code: FeatureFile | None = None
) -> Table:
    """Infer a schema from a training file's cells, and type them by it."""
    data, of_derived = split_settings(cells, data, code)
    data = spelt_as_in(cells, data)
    if data.matched:  # A set is read as a subject is, and no gap is taken for a measured value.
        data, missing = data.model_copy(update={"group": data.matched}), "drop"
    read_log = ReadLog(rows_read=len(cells.frame), excluded=data.exclude)
    for note in cells.notes:
        read_log.note("data_quality", [], note)
    # A row of units or totals has no outcome, and must have no say in the columns' types.
    is_filled = (as_text(cells.frame[data.target]).str.strip() != "").to_numpy()
    if not is_filled.any():
        raise UserError(f'{cells.source}: column "{data.target}" is empty.')
    outcome = infer_outcome(TrainingFile(_only(cells, is_filled), data, read_log))
    labelled, _ = _rows_with_outcome(cells, outcome, read_log)
    file = TrainingFile(labelled, data, read_log)
    file.subjects = find_subjects(file)
    lists_only_derived = bool(of_derived.features) and not data.features
    schema = outcome.model_copy(
        update={"columns": [] if lists_only_derived else infer_columns(file)}
    )
    if code and code.names:
        schema = with_derived_columns(schema, file, code, of_derived)
    if data.offset:
        offset = infer_offset(file, data.offset, schema.classes)
        schema = schema.model_copy(update={"offset": offset})
    elif not schema.columns:
        reasons = listing(f'"{name}" is {reason}' for name, reason in read_log.set_aside.items())
        raise UserError(f"{cells.source} has no column to predict from. {reasons}")
    schema = _with_special_codes(schema, data.special | of_derived.special)
    schema = schema.model_copy(update={"weight_kind": infer_weight_kind(file, schema)})
    table = labelled_table(labelled, schema, read_log, missing, data, file.parsed, survey=cells)
    if file.subjects is not None:
        table.rows["subject"] = file.subjects.loc[table.rows.index].to_numpy()
    if data.strata:
        require_two_units_a_stratum(cells, data, table.rows)
    if data.matched:
        return in_matched_sets(table, cells.frame[data.matched])
    note_subjects(file)
    note_layout(cells, table)
    return table


def _with_special_codes(schema: Schema, special: dict[str, list[float]]) -> Schema:
    """Store the codes of `data.special`. They have no effect on a column that is left out."""
    if special.get(schema.target):
        raise UserError(f'data.special cannot use "{schema.target}", which is the target.')
    columns = []
    for column in schema.columns:
        if codes := sorted(set(special.get(column.name, []))):
            _require_special_codes_apply(schema, column, codes)
            column = column.model_copy(update={"special": tuple(codes)})
        columns.append(column)
    return schema.model_copy(update={"columns": columns})


def _require_special_codes_apply(schema: Schema, column: Column, codes: list[float]) -> None:
    if column.kind != "number":
        raise UserError(
            f'data.special is for numbers, and "{column.name}" is read as a {column.kind} column. '
            "Remove that setting or, if the column holds amounts, list it in data.numeric."
        )
    for key, tokens in ("data.missing_in", column.missing), ("data.missing", schema.missing):
        as_numbers = pd.to_numeric(pd.Series(tokens, dtype=object), errors="coerce")
        if both := sorted(set(codes) & set(as_numbers)):
            raise UserError(
                f'The code {both[0]:.15g} of "{column.name}" is in both data.special and {key}. '
                f"Keep it in data.special to give it an effect, or in {key} to have it filled in."
            )


def labelled_table(
    cells: RawTable,
    schema: Schema,
    read_log: ReadLog,
    missing: str = "impute",
    data: DataSettings | None = None,
    parsed: Mapping[str, Numbers] | None = None,
    mean_weight: float | None = None,
    seeks_copies: bool = True,
    survey: RawTable | None = None,
) -> Table:
    """Type the rows that have an outcome, by a schema that is already decided.

    `parsed` holds the columns of numbers that have already been read from these same cells.
    Sampling weights are divided by `mean_weight` or, if these rows are all, by their own mean.
    A piece of a file cannot show which rows are copies, so it saves time with `seeks_copies=False`.
    `survey` has all rows of a stratified sample, if `cells` are only some of them.
    """
    survey = survey or cells
    all_rows = cells.frame.index
    cells, y = _rows_with_outcome(cells, schema, read_log)
    if parsed and len(y) < len(all_rows):
        kept = all_rows.isin(cells.frame.index)
        parsed = {name: Numbers(of.values[kept], of.stray[kept]) for name, of in parsed.items()}
    typed = parse_predictors(schema.with_offset_as_column(), cells, parsed)
    _label_unticked_boxes(schema, typed.features)

    roles = match_names(filter(None, [schema.weight, schema.strata, schema.group]), cells.frame)
    weight: Floats = np.ones(len(y))
    if schema.weight in roles:
        weight = read_weights(cells, roles[schema.weight])
    rows = pd.DataFrame({"y": y, "weight": weight}, cells.frame.index)
    reasons_to_drop = {"a weight of zero": weight == 0}
    observations: Floats = np.ones(len(y))
    if schema.trials:
        observations = read_trials(schema, cells, y).astype(float)
        rows["trials"] = observations
        reasons_to_drop["no trials"] = observations == 0
    if data and data.time:
        time = find_column(data.time, list(cells.frame), cells.source)
        rows["time"] = read_times(cells, time, data, read_log)
        reasons_to_drop[f'no "{data.time}"'] = rows["time"].isna().to_numpy()
    if schema.offset:
        rows["offset"] = typed.features[schema.offset.name]
        reason = f'no finite offset "{schema.offset.name}"'
        reasons_to_drop[reason] = ~np.isfinite(rows["offset"].to_numpy())
    if missing == "drop":
        reasons_to_drop["a missing predictor"] = typed.features.isna().any(axis=1).to_numpy()
    keep = _kept_rows(cells, reasons_to_drop, read_log)
    _note_gaps(cells, typed, schema, read_log)

    subjects = None
    if schema.group in roles:
        strata = cells.frame[roles[schema.strata]] if schema.strata in roles else None
        subjects = subject_names(cells.frame[roles[schema.group]], strata)
    unit: Ints = np.arange(len(y))
    if seeks_copies:
        unit = find_units(cells, typed.features, y, subjects, read_log)
    rows["unit"] = unit
    if missing == "drop" and not keep.all():
        _note_emptied(typed.features, keep, unit, read_log)
    shares_a_unit = np.bincount(unit)[unit] > 1
    is_sampled = schema.has_sampling_weights and schema.weight in roles
    if is_sampled:
        read_log.mean_weight = mean_weight or float(np.average(weight, weights=observations * keep))
        weight = weight / read_log.mean_weight
        rows["sampling_weight"] = weight
    weight = weight * observations
    rows["weight"] = weight
    rows["whole"] = (weight < 2) | shares_a_unit | (subjects is not None) | is_sampled
    table = Table(cells.source, schema, typed.features, rows, read_log)
    if not keep.all():
        table = table.weighted(weight * keep)
    if schema.strata:
        _add_survey_design(table, survey, roles)
    return by_outcome(table) if schema.trials else table


def _add_survey_design(table: Table, cells: RawTable, roles: dict[str, str]) -> None:
    """A new file need not be a survey, but it cannot name the units without their strata."""
    schema = table.schema
    strata, group = roles.get(schema.strata or ""), roles.get(schema.group or "")
    if group and not strata:
        raise UserError(
            f'{cells.source} has no column "{schema.strata}". The sampling units in "{group}" are '
            "numbered within these strata, so they cannot be told apart without it.\n"
            f'Add the column. If the rows are from no survey, remove "{group}" too.'
        )
    if not strata or (schema.group and not group):
        lacking = [name for name in (schema.strata, schema.group) if name and name not in roles]
        message = f"The file lacks {quoted(lacking)}, so its rows are taken as independent."
        table.read_log.note("data_quality", [], message)
    if strata:
        design = read_survey_design(cells, strata, group, table.rows.index)
        for name, values in design.items():
            table.rows[name] = values.to_numpy()


def _label_unticked_boxes(schema: Schema, features: pd.DataFrame) -> None:
    """Give a tick box's blanks their level, so that nothing imputes or drops them as gaps."""
    for column in schema.columns:
        if column.reference == MISSING:
            values = features[column.name]
            levels = dict.fromkeys([MISSING, *values.cat.categories])
            features[column.name] = values.cat.set_categories(list(levels)).fillna(MISSING)


def spelt_as_in(cells: RawTable, data: DataSettings) -> DataSettings:
    """Return the settings with every column's name spelt as the file spells it."""
    names = list(cells.frame)

    def find(name: str) -> str:
        return find_column(name, names, cells.source)

    given = data.model_dump()
    roles = {key: find(given[key]) for key in ROLE_SETTINGS if given[key]}
    if len(set(roles.values())) < len(roles):
        raise UserError(f"One column cannot serve twice among data.{', data.'.join(roles)}.")
    lists = {key: list(dict.fromkeys(map(find, given[key]))) for key in LIST_SETTINGS if given[key]}
    reference = {find(name): level for name, level in data.reference.items()}
    by_column: dict[str, dict] = {"reference": reference}
    for key in "missing_in", "zero_in", "special":
        by_column[key] = {}
        for name, codes in given[key].items():
            by_column[key].setdefault(find(name), []).extend(codes)
    return data.model_copy(update={**roles, **lists, **by_column})


def _rows_with_outcome(cells: RawTable, schema: Schema, read_log: ReadLog) -> tuple[RawTable, Ints]:
    y = read_events(schema, cells) if schema.trials else parse_outcomes(schema, cells)
    has_outcome = _kept_rows(cells, {f'no "{schema.target}"': y < 0}, read_log)
    return _only(cells, has_outcome), y[has_outcome]


def _kept_rows(cells: RawTable, reasons_to_drop: dict[str, Mask], read_log: ReadLog) -> Mask:
    """Mark the rows that no reason drops, and log each other row under its first reason."""
    keep = np.ones(len(cells.frame), bool)
    for reason, dropped in reasons_to_drop.items():
        read_log.drop(cells.frame.index[dropped & keep].tolist(), reason)
        keep &= ~dropped
    if not keep.any():
        raise NoRows(cells.source, read_log)
    return keep


def _only(cells: RawTable, rows: Mask) -> RawTable:
    return cells if rows.all() else replace(cells, frame=cells.frame[rows])


def _note_gaps(cells: RawTable, typed: Typed, schema: Schema, read_log: ReadLog) -> None:
    """Write a notice for each column with gaps, and record its stray text for the checks."""
    columns = typed.all_columns
    gaps = {name: count for name, count in typed.gap_counts().items() if count}
    if schema.offset:  # Those rows are dropped, and have their own notice.
        gaps.pop(schema.offset.name, None)
    names_in_file = match_names(gaps, cells.frame.columns.tolist())
    for name in gaps:
        is_gap = pd.isna(columns[name].array)
        token_rows = {}
        if name in names_in_file:  # A derived column has no cells.
            given = as_text(cells.frame[names_in_file[name]])
            is_token = is_gap & np.asarray(given.array != "")
            if name in typed.strays:  # Notices are stored, and stray text may be personal.
                is_token &= ~given.index.isin(typed.strays[name].index)
            token_rows = _first_rows(given[is_token]) if is_token.any() else {}
        if name in typed.strays:
            strays = typed.strays[name]
            share = len(strays) / (len(is_gap) - gaps[name] + len(strays))
            read_log.strays[name] = Stray(share=share, count=len(strays), rows=_first_rows(strays))
        message = f'Column "{name}" has no value in {counted(gaps[name], "row")}'
        if token_rows:
            examples = (f'"{token}" (first in row {rows[0]})' for token, rows in token_rows.items())
            message += f", counting {listing(examples, 3)}"
        read_log.note(
            "data_quality", [name], f"{message}.", missing=gaps[name], token_rows=token_rows
        )


def _note_emptied(features: pd.DataFrame, keep: Mask, unit: Ints, read_log: ReadLog) -> None:
    """Record the levels, and the values of yes-or-no columns, that only dropped rows had."""
    for name, column in features.items():
        is_category = column.dtype == "category"
        if is_category or (column[keep].min() == column[keep].max() and column.nunique() == 2):
            is_lost = (column.notna() & ~column.isin(column[keep].unique())).to_numpy()
            subjects = pd.Series(unit[is_lost]).groupby(as_text(column[is_lost]).to_numpy())
            if is_lost.any():
                read_log.emptied[str(name)] = subjects.nunique().to_dict()


def _first_rows(tokens: pd.Series) -> dict[str, list[int]]:
    """Return the first rows of each of the commonest tokens, leaving out blank cells."""
    codes, spellings = tokens.array.factorize(use_na_sentinel=False)
    rows = tokens.index.to_numpy()
    first_rows: dict[str, list[int]] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable")[:MOST_TOKENS]:
        if token := str(spellings[code]).strip():
            first_rows.setdefault(token, rows[codes == code][:ROWS_A_TOKEN].tolist())
    return first_rows
