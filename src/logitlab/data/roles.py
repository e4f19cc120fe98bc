"""Read the columns that are not predictors: each row's weight, time, subject and trials."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints
from logitlab.config import DataSettings
from logitlab.data.dates import infer_date_format, look_like_dates, parse_dates
from logitlab.data.formats.raw_table import RawTable, cell_error
from logitlab.data.labels import as_text, missing_among_numbers
from logitlab.data.number_formats import file_decimal, infer_number_format
from logitlab.data.numbers import Numbers, parse_numbers
from logitlab.data.read_log import ReadLog
from logitlab.data.schema import Schema
from logitlab.data.table import Table
from logitlab.data.training_file import TrainingFile
from logitlab.errors import UserError, quoted

ROWS_TO_TELL_DATES = 5000
NO_SUBJECT = ["", "?", "nan", "null"]

WeightKind = Literal["counts", "sampling"]

# In a table of counts, at least this share of the rows have a partner with another outcome.
LEAST_SHARE_WITH_PARTNERS = 0.5
# Fewer rows than this could fall into such a pattern by chance.
FEWEST_CELLS = 4
MEANINGS = {"counts": "counts of observations", "sampling": "sampling weights"}

CLASSES_OF_A_TRIAL = ["0", "1"]
LARGEST_COUNT = 2**53  # A float cannot hold every whole number above this.


def read_weights(cells: RawTable, name: str) -> Floats:
    """Read the weights, all of which must be numbers from 0 up."""
    weights = read_numbers(cells, name, []).values
    if (is_bad := ~(weights >= 0)).any():
        row = cells.frame.index[is_bad][0]
        raise cell_error(
            f'{cells.source}: the weight "{name}" in row {row}',
            f'{cells.source}: the weight "{name}" is "{cells.frame[name][row]}" in row {row}. '
            "Every weight must be a number from 0 up.",
        )
    return weights


def read_times(cells: RawTable, name: str, data: DataSettings, read_log: ReadLog) -> Floats:
    """Read a column of dates or numbers, which puts the rows in order. A gap is NaN."""
    text = as_text(cells.frame[name])
    missing = [*data.missing, *data.missing_in.get(name, [])]
    is_missing = missing_among_numbers(text, missing)
    read_log.time_is_date = bool(look_like_dates(text[:ROWS_TO_TELL_DATES]).any())
    if read_log.time_is_date:
        text = text.mask(is_missing, "")
        times = parse_dates(text, infer_date_format(text, data.dayfirst, only_order=True))
    else:
        times = read_numbers(cells, name, missing).values
    unreadable = text[np.isnan(times) & ~is_missing]
    if len(unreadable):
        raise cell_error(
            f'{cells.source}: the time "{name}" in row {unreadable.index[0]}',
            f'{cells.source}: the time "{name}" is "{unreadable.iloc[0]}" in row '
            f"{unreadable.index[0]}, which is neither a date nor a number. "
            "Write dates as 2024-01-31.",
        )
    return times


def subject_names(cells: pd.Series, strata: pd.Series | None = None) -> pd.Series:
    """Return each row's subject in one spelling, and NaN for a row that names none.

    A survey numbers its units within each stratum, so the stratum is a part of the name.
    """
    if strata is not None:
        return subject_names(strata) + "\n" + subject_names(cells)
    text = as_text(cells).str.strip().str.lower().str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return text.mask(text.isin(NO_SUBJECT))


def subject_numbers(cells: pd.Series, strata: pd.Series | None = None) -> pd.Series:
    """Number the rows' subjects from 0. A row that names none is a subject of its own."""
    numbers, names = pd.factorize(subject_names(cells, strata))
    is_unnamed = numbers < 0
    numbers[is_unnamed] = len(names) + np.arange(is_unnamed.sum())
    return pd.Series(numbers, cells.index)


def read_survey_design(
    cells: RawTable, strata: str, group: str | None, used: pd.Index
) -> pd.DataFrame:
    """Give each used row its `stratum`, its `sampling_unit` and the count of its `stratum_units`.

    Rows that are not used, as for lack of an outcome, still belong to the design, as in svyglm.
    """
    frame = cells.frame
    for name in filter(None, [strata, group]):
        is_blank = subject_names(frame[name]).isna() & frame.index.isin(used)
        if is_blank.any():
            raise UserError(
                f'{cells.source}: "{name}" is blank in row {frame.index[is_blank][0]}. '
                "With data.strata, every row needs its stratum and its sampling unit."
            )
    units = subject_names(frame[group], frame[strata]) if group else frame.index
    names = {"stratum": subject_names(frame[strata]), "sampling_unit": units}
    design = pd.DataFrame(names, frame.index).dropna()
    counts = design.groupby("stratum")["sampling_unit"].transform("nunique")
    return design.apply(lambda names: pd.factorize(names)[0]).assign(stratum_units=counts).loc[used]


def require_two_units_a_stratum(cells: RawTable, data: DataSettings, rows: pd.DataFrame) -> None:
    """Refuse a training file in which a stratum's variance cannot be estimated."""
    lonely = as_text(cells.frame[data.strata]).loc[rows.index[rows["stratum_units"] == 1]].unique()
    if len(lonely):
        unit = f'sampling unit in "{data.group}"' if data.group else "row"
        advice = "so its variance cannot be estimated. Merge it with a similar stratum in the file."
        raise cell_error(
            f'{cells.source}: a stratum of "{data.strata}" with only one {unit}',
            f'{cells.source}: the stratum {quoted(lonely)} of "{data.strata}" has only one {unit}, '
            + advice,
        )


def read_numbers(cells: RawTable, name: str, missing: list[str]) -> Numbers:
    """Read a column that has no stored format, in the format that its cells show."""
    column = cells.frame[name]
    written = infer_number_format(column, file_decimal(cells), bool(cells.decimal))
    return parse_numbers(column, written, missing)


# Counts and sampling weights give the same estimates, but counts of 3,000 claim 3,000 times the
# evidence. Survey weights are often whole numbers, so being whole proves nothing.


def infer_weight_kind(file: TrainingFile, schema: Schema) -> WeightKind:
    """Return the kind that the user set, or that the file makes plain. Note a guess in the log."""
    name = schema.weight
    if name is None:
        return "counts"
    if file.data.weight_kind:
        return file.data.weight_kind
    if file.data.strata:
        return "sampling"
    weights = read_weights(file.cells, name)
    if (weights % 1).any():
        return _noted(file, name, "sampling", "some are fractions")
    if weights.max() <= 1:
        return "counts"  # Weights of 0 and 1 only select rows.
    if not schema.trials and _is_table_of_counts(file.cells.frame, schema):
        return _noted(file, name, "counts", "each combination of values has one row")
    raise UserError(
        f"{file.where(name)} has whole numbers from {weights.min():,.0f} to {weights.max():,.0f}, "
        "which may be counts or sampling weights. The standard errors depend on which.\n"
        "If a weight says how many such observations you made, set data.weight_kind=counts. "
        "If each row is one respondent of a survey or a sample, set data.weight_kind=sampling."
    )


def _is_table_of_counts(frame: pd.DataFrame, schema: Schema) -> bool:
    """Say whether the rows are the cells of a cross-table, with or without its unused columns."""
    predictors = [column.name for column in schema.with_offset_as_column().inputs]
    all_others = [name for name in frame if name not in (schema.target, schema.weight)]
    for names in predictors, all_others:
        if len(frame) < FEWEST_CELLS or frame.duplicated([*names, schema.target]).any():
            continue
        if frame.duplicated(names, keep=False).mean() > LEAST_SHARE_WITH_PARTNERS:
            return True
    return False


def _noted(file: TrainingFile, name: str, kind: WeightKind, evidence: str) -> WeightKind:
    message = f'The weights in "{name}" are taken for {MEANINGS[kind]}, since {evidence}.'
    other_kind = "counts" if kind == "sampling" else "sampling"
    remedy = f"If they are {MEANINGS[other_kind]}, set data.weight_kind={other_kind}."
    file.read_log.note("data_quality", [name], message, remedy=remedy)
    return kind


# With `data.trials`, the target counts the events among each row's trials. Such a row becomes two
# rows with counts: one for its events, and one for its other trials. Both keep the row's number.


def read_events(schema: Schema, cells: RawTable) -> Ints:
    """Return each row's number of events, and -1 where it is missing."""
    name = cells.name_of(schema.target, "counts the events")
    return _read_counts(cells, name, [*schema.missing, *schema.target_missing])


def read_trials(schema: Schema, cells: RawTable, events: Ints) -> Ints:
    """Return each row's number of trials, which must be known and no less than its events."""
    assert schema.trials
    name = cells.name_of(schema.trials, "counts the trials")
    trials = _read_counts(cells, name, schema.missing)
    if (is_too_few := trials < events).any():
        first = is_too_few.argmax()
        shown = "empty" if trials[first] < 0 else f"only {trials[first]:,}"
        raise UserError(
            f'{cells.source}: in row {cells.frame.index[first]}, "{schema.target}" is '
            f'{events[first]:,} and "{name}" is {shown}. '
            "data.trials must count all trials of a row, with and without the event."
        )
    return trials


def by_outcome(table: Table) -> Table:
    """Divide each row, whose `y` counts events and whose weight covers all trials, by outcome."""
    events = table.y
    trials = table.rows["trials"].to_numpy()
    counts = np.column_stack([trials - events, events])
    positions, y = np.nonzero(counts)
    rows = table.rows.iloc[positions]
    weight_of_a_trial = (table.weight / trials)[positions]
    weight: Floats = weight_of_a_trial * counts[positions, y]
    # Independent trials may go to different folds, so the two halves of a row share no unit.
    new_units = table.unit.max() + 1 + np.arange(len(rows))
    unit = np.where(rows["whole"], rows["unit"], new_units)
    rows = rows.assign(y=y, weight=weight, unit=unit, whole=rows["whole"] | (weight < 2))
    return replace(table, features=table.features.iloc[positions], rows=rows)


def _read_counts(cells: RawTable, name: str, missing: list[str]) -> Ints:
    numbers = read_numbers(cells, name, missing)
    is_gap = np.isnan(numbers.values)
    counts = np.where(is_gap, 0, numbers.values)
    is_bad = numbers.stray | (counts < 0) | (counts % 1 != 0) | (counts > LARGEST_COUNT)
    if is_bad.any():
        cell = as_text(cells.frame[name][is_bad])
        raise cell_error(
            f'{cells.source}: column "{name}" in row {cell.index[0]}',
            f'{cells.source}: column "{name}" is "{cell.iloc[0]}" in row {cell.index[0]}. With '
            "data.trials, the events and the trials must be whole numbers from 0 up, not shares.",
        )
    return np.where(is_gap, -1, counts).astype(np.int64)
