"""With `data.trials`, the target counts the events among each row's trials.

Such a row becomes two rows with counts: one for its events, and one for its other trials. Both
keep the row's number in the file.
"""

from dataclasses import replace

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.data.formats.cell_error import cell_error
from logitlab.data.formats.names import match_names
from logitlab.data.formats.raw_table import RawTable
from logitlab.data.labels import as_text
from logitlab.data.roles import read_numbers
from logitlab.data.schema import Schema
from logitlab.data.table import Table
from logitlab.errors import UserError

CLASSES = ["0", "1"]  # of one trial
LARGEST_COUNT = 2**53  # A float cannot hold every whole number above this.


def read_events(schema: Schema, cells: RawTable) -> Ints:
    """Return each row's number of events, and -1 where it is missing."""
    name = _name_in_file(cells, schema.target, "counts the events")
    return _read_counts(cells, name, [*schema.missing, *schema.target_missing])


def read_trials(schema: Schema, cells: RawTable, events: Ints) -> Ints:
    """Return each row's number of trials, which must be known and no less than its events."""
    assert schema.trials
    name = _name_in_file(cells, schema.trials, "counts the trials")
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


def _name_in_file(cells: RawTable, name: str, role: str) -> str:
    names = match_names([name], cells.frame)
    if not names:
        raise UserError(f'{cells.source} has no column "{name}", which {role}.')
    return names[name]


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
