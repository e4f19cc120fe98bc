"""From a file and the `data` settings to a typed table."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from logitlab.arrays import Floats, Ints
from logitlab.config import DataSettings
from logitlab.errors import UserError, counted, listing
from logitlab.io.names import find_column, match_names
from logitlab.io.raw_table import RawTable, ReadOptions
from logitlab.io.reading import estimated_cells, read_cells
from logitlab.memory import require_memory
from logitlab.table import identifiers
from logitlab.table.dates import look_like_dates, read_dates
from logitlab.table.infer import Guesser
from logitlab.table.labels import MISSING_AMONG_NUMBERS, as_text
from logitlab.table.numbers import read_numbers
from logitlab.table.parse import Typed, parse_outcomes, parse_predictors
from logitlab.table.read_log import ReadLog, Stray, Subjects
from logitlab.table.schema import Schema
from logitlab.table.table import Table

BYTES_A_CELL = 50  # at the peak: as text, typed, as a design, and as a fold of each


class NoRows(UserError):
    def __init__(self, source: str, read_log: ReadLog) -> None:
        why = listing(f"{count:,} have {reason}" for reason, count in read_log.dropped.items())
        super().__init__(f"{source} has no rows left: {why}.")


def reading_for(data: DataSettings) -> ReadOptions:
    known = data.model_dump(include={"decimal", "encoding", "sheet", "image_size"})
    return ReadOptions((data.target,), label=data.target, **known)


def read_table(path: Path, data: DataSettings, missing: str) -> Table:
    reading = reading_for(data)
    require_memory(BYTES_A_CELL * estimated_cells(path, reading), f"Training on {path.name}")
    return table_from(read_cells(path, reading), data, missing)


def table_from(cells: RawTable, data: DataSettings, missing: str) -> Table:
    data = spelt_as_in(cells, data)
    read_log = ReadLog(rows_read=len(cells.frame), excluded=data.exclude)
    for note in cells.notes:
        read_log.note("data_quality", [], note)
    # A row of units or totals has no outcome, and must have no say in the columns' types.
    unlabelled = as_text(cells.frame[data.target]).str.strip() == ""
    if unlabelled.all():
        raise UserError(f'{cells.source}: column "{data.target}" is empty.')
    labelled = replace(cells, frame=cells.frame[~unlabelled]) if unlabelled.any() else cells
    schema = Guesser(labelled, data, read_log).schema()
    table = labelled_table(cells, schema, read_log, missing, data)
    _note_subjects(labelled, read_log)
    return table


def labelled_table(
    cells: RawTable,
    schema: Schema,
    read_log: ReadLog,
    missing: str = "impute",
    data: DataSettings | None = None,
) -> Table:
    """The rows that have an outcome, typed by a schema that is already decided."""
    y = parse_outcomes(schema, cells)
    read_log.drop(cells.frame.index[y < 0].tolist(), f'no "{schema.target}"')
    if (y < 0).all():
        raise NoRows(cells.source, read_log)
    if (y < 0).any():
        cells, y = replace(cells, frame=cells.frame[y >= 0]), y[y >= 0]
    typed, frame = parse_predictors(schema, cells), cells.frame
    roles = match_names(filter(None, [schema.weight, schema.group]), frame)
    weight = _weights(cells, roles[schema.weight]) if schema.weight in roles else np.ones(len(y))
    rows = pd.DataFrame({"y": y, "weight": weight}, frame.index)
    reasons = {"a weight of zero": weight == 0}
    if data and data.time:
        rows["time"] = _times(cells, frame[find_column(data.time, list(frame), cells.source)], data)
        reasons[f'no "{data.time}"'] = rows["time"].isna().to_numpy()
    if missing == "drop":
        reasons["a missing predictor"] = typed.features.isna().any(axis=1).to_numpy()
    keep = np.ones(len(y), bool)
    for reason, dropped in reasons.items():
        read_log.drop(frame.index[dropped & keep].tolist(), reason)
        keep &= ~dropped
    if not keep.any():
        raise NoRows(cells.source, read_log)
    _note_gaps(cells, schema, typed, read_log)
    rows["unit"] = unit = _units(cells, typed, y, roles.get(schema.group or ""), read_log)
    rows["whole"] = (weight < 2) | (np.bincount(unit)[unit] > 1) | (schema.group in roles)
    table = Table(cells.source, schema, typed.features, rows, read_log)
    return table if keep.all() else table.weighted(weight * keep)


def spelt_as_in(cells: RawTable, data: DataSettings) -> DataSettings:
    names = list(cells.frame)

    def find(name: str) -> str:
        return find_column(name, names, cells.source)

    given = data.model_dump()
    update = {key: find(given[key]) for key in ("target", "weight", "group", "time") if given[key]}
    if len(set(update.values())) < len(update):
        raise UserError(f"One column cannot serve twice among data.{', data.'.join(update)}.")
    lists = ("features", "exclude", "categorical", "numeric", "text")
    found = {key: list(dict.fromkeys(map(find, given[key]))) for key in lists if given[key]}
    reference = {find(name): level for name, level in data.reference.items()}
    return data.model_copy(update={**update, **found, "reference": reference})


def _weights(cells: RawTable, name: str) -> Floats:
    weight = read_numbers(cells.frame[name], cells.decimal, []).values
    if (bad := ~(weight >= 0)).any():
        row = cells.frame.index[bad][0]
        raise UserError(
            f'{cells.source}: the weight "{name}" is "{cells.frame[name][row]}" in row {row}. '
            "Every weight must be a number from 0 up."
        )
    return weight


def _times(cells: RawTable, column: pd.Series, data: DataSettings) -> Floats:
    own = as_text(column)
    if look_like_dates(own[:5000]).any():
        times = read_dates(own, data.dayfirst)
    else:
        times = read_numbers(own, cells.decimal, data.missing).values
    blank = (
        own.str.strip().str.lower().isin([*MISSING_AMONG_NUMBERS, *map(str.lower, data.missing)])
    )
    if len(bad := own[np.isnan(times) & ~blank]):
        raise UserError(
            f'{cells.source}: the time "{data.time}" is "{bad.iloc[0]}" in row {bad.index[0]}, '
            "which is neither a date nor a number. Write dates as 2024-01-31."
        )
    return times


def _units(cells: RawTable, typed: Typed, y: Ints, group: str | None, read_log: ReadLog) -> Ints:
    """Rows are in one unit if they are copies or share a subject, directly or through others."""
    # Two people with the same measurements are told apart by their names, but not by row numbers.
    named = [name for name, why in read_log.set_aside.items() if why == identifiers.IDENTIFIER]
    has_text = typed.features.select_dtypes("str").ne("").any(axis=1).to_numpy()
    parts = [typed.features, pd.Series(y, cells.frame.index)]
    parts += [] if has_text.any() or cells.are_images else [cells.frame[named]]
    copy = identifiers.copy_numbers(pd.concat(parts, axis=1, ignore_index=True), has_text)
    repeats = cells.frame.index[pd.Series(copy).duplicated().to_numpy()]
    read_log.copies, read_log.copy_count = repeats[:10].tolist(), len(repeats)
    if group is None:
        return copy
    subject = pd.factorize(subject_names(cells.frame[group]))[0]
    known = subject >= 0
    size = len(y) + subject.max() + 1
    links = (np.ones(known.sum()), (copy[known], len(y) + subject[known]))
    _, component = connected_components(sparse.coo_array(links, (size, size)), directed=False)
    return pd.factorize(component[copy])[0]


def subject_names(cells: pd.Series) -> pd.Series:
    text = as_text(cells).str.strip().str.lower().str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return text.mask(text.isin(["", "?", "nan", "null"]))


def _note_subjects(cells: RawTable, read_log: ReadLog) -> None:
    for name, why in read_log.set_aside.items():
        if why == identifiers.IDENTIFIER:
            counts = identifiers.present(cells.frame[name]).value_counts()
            if share := counts[counts > 1].sum() / len(cells.frame):
                read_log.subjects[name] = Subjects(count=len(counts), share=share)


def _note_gaps(cells: RawTable, schema: Schema, typed: Typed, read_log: ReadLog) -> None:
    gaps = typed.features.isna().sum()
    for name in gaps.index[gaps > 0]:
        text = as_text(cells.frame[match_names([name], cells.frame)[name]]).str.strip()
        tokens = text[typed.features[name].isna() & (text != "")]
        rows = {t: tokens.index[tokens == t][:5].tolist() for t in tokens.value_counts().index[:20]}
        if name in typed.strays:
            strays = len(typed.strays[name])
            share = strays / (len(text) - gaps[name] + strays)
            own = {token: rows[token] for token in rows if token in set(typed.strays[name])}
            read_log.strays[name] = Stray(share=share, rows=own)
        spelt = listing((f'"{token}" (first in row {at[0]})' for token, at in rows.items()), 3)
        message = f'Column "{name}" has no value in {counted(gaps[name], "row")}'
        message += f", counting {spelt}." if rows else "."
        read_log.note("data_quality", [name], message, missing=int(gaps[name]), token_rows=rows)
