"""Find the layouts in which a row is not one independent outcome: matched sets, and counts.

The evidence is often in a column that is no predictor, so it is gathered from the file's cells.
"""

import re

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Mask
from logitlab.data.formats.raw_table import RawTable, name_words
from logitlab.data.read_log import MatchedSets
from logitlab.data.table import Table

# A column is tried on this many rows first, so that an ordinary column costs little.
PROBE_ROWS = 200
# Each case has a set of its own. Among this many, most measurements recur and are ruled out.
MOST_CASES_COMPARED = 20_000
# In a shorter table, sorting all its numbers costs less than trying each column.
LONG_TABLE = 20_000

# By chance, a set has exactly one case at most half of the time. Ten such sets are no accident.
FEWEST_SETS = 10
# A matched study may have lost the case or the controls of a few sets.
LEAST_MATCHED_SHARE = 0.9

_TRIALS = "trials?|attempts|tries|tested|exposed|treated|at risk"
TRIALS_NAME = re.compile(rf"((n|no|num|number|total)( of)? )?({_TRIALS})")
# These names may also belong to an ordinary predictor, so the counts must come near the column.
TOTAL_NAME = re.compile("[nm]|size|total|count|number")
# With such a word in a longer name, the target must also have more values than a grade has.
PART_OF_A_TOTAL_NAME = re.compile(rf"(.* )?({_TRIALS}|n|num|number|size|total|count)( .*)?")
MOST_GRADES = 5
NEAR_SHARE = 0.5
# A column of any name is a limit if, by chance, this many counts would have been above it.
FEWEST_EXCESSES_BY_CHANCE = 10
# A column that equals the target in more of the rows than this is a copy of it.
EQUAL_SHARE_OF_A_COPY = 0.9


def note_layout(cells: RawTable, table: Table) -> None:
    """Record a column of matched sets or of trials in the read log, for the `target` check."""
    schema = table.schema
    if schema.trials:
        return
    ignored = {column.name for column in schema.columns if column.kind in ("pixel", "text")}
    names = [name for name in cells.frame if name != schema.target and name not in ignored]
    if len(schema.classes) > 2 and not all(label.isdecimal() for label in schema.classes):
        return
    if len(schema.classes) == 2:
        unshared = _numbers_that_seldom_recur(table) if len(table) < LONG_TABLE else set()
        names = [name for name in names if name not in unshared]
    frame = cells.frame[names]
    if len(frame) > len(table):
        frame = frame.loc[table.rows.index]
    if len(schema.classes) == 2:
        table.read_log.matched_sets = _matched_sets(frame, table)
    elif len(schema.classes) > 2:
        table.read_log.trials = _trials_column(frame, table)


def _numbers_that_seldom_recur(table: Table) -> set[str]:
    """Name the columns in which too many rows have a number of their own to be in sets."""
    numbers = table.features.select_dtypes("float")
    names = set()
    for name, values in zip(numbers.columns.tolist(), numbers.to_numpy().T, strict=True):
        in_order = np.sort(values)
        rises = in_order[1:] > in_order[:-1]
        rows_alone = np.count_nonzero(rises[1:] & rises[:-1])
        if len(values) - rows_alone < LEAST_MATCHED_SHARE * len(values):
            names.add(name)
    return names


def _matched_sets(frame: pd.DataFrame, table: Table) -> MatchedSets | None:
    """Return the column whose values each join one case to its controls, if there is one."""
    is_case = table.y == np.bincount(table.y, minlength=2).argmin()
    case_rows = np.flatnonzero(is_case)[:MOST_CASES_COMPARED]
    probe_rows = case_rows[:PROBE_ROWS]
    candidates = []
    for name, cells in frame.items():
        if name in table.features:  # Typed values are quicker to compare than text.
            cells = table.features[name]
        probe = cells.iloc[probe_rows].unique()
        if len(probe) < max(FEWEST_SETS, LEAST_MATCHED_SHARE * len(probe_rows)):
            continue
        if len(cells.array[case_rows].unique()) < LEAST_MATCHED_SHARE * len(case_rows):
            continue
        is_probed = cells.isin(probe).to_numpy()
        if not _count_sets(cells[is_probed], is_case[is_probed], table.observations[is_probed]):
            continue
        if count := _count_sets(cells, is_case, table.observations):
            candidates.append(MatchedSets(column=str(name), count=count))
    return max(candidates, key=lambda sets: sets.count, default=None)


def _count_sets(cells: pd.Series, is_case: Mask, weight: Floats) -> int:
    """Count the sets of one case and its controls. Return 0 unless nearly all rows are in one."""
    set_of_row = pd.factorize(cells, use_na_sentinel=False)[0]
    rows = np.bincount(set_of_row)
    # A row with a weight of 12 is twelve cases, so a table of counts is not taken for pairs.
    cases = np.bincount(set_of_row, is_case * np.ceil(weight))
    is_matched = (cases == 1) & (rows > 1)
    if is_matched.sum() < FEWEST_SETS or rows[is_matched].sum() < LEAST_MATCHED_SHARE * len(cells):
        return 0
    return int(is_matched.sum())


def _trials_column(frame: pd.DataFrame, table: Table) -> str | None:
    """Return the column out of which the target seems to count, if there is one."""
    classes = table.schema.classes
    counts = np.array(classes, float)[table.y]
    for name, cells in frame.items():
        if not _could_be_trials(_numbers(cells.iloc[:PROBE_ROWS]), counts[:PROBE_ROWS]):
            continue
        trials = _numbers(cells)
        if _could_be_trials(trials, counts) and _limits_the_counts(str(name), trials, counts):
            return str(name)
    return None


def _numbers(cells: pd.Series) -> Floats:
    return pd.to_numeric(cells.astype(str), errors="coerce").to_numpy(float, na_value=np.nan)


def _could_be_trials(trials: Floats, counts: Floats) -> bool:
    """Tell whether a column is mostly filled, with whole numbers that no count exceeds."""
    is_known = np.isfinite(trials)
    known = trials[is_known]
    is_whole = (known == known.round()).all()
    return bool(is_known.mean() > 0.5 and is_whole and (known >= counts[is_known]).all())


def _limits_the_counts(name: str, trials: Floats, counts: Floats) -> bool:
    """Tell a number of trials from a column, such as age, that merely has larger values."""
    words = name_words(name)
    if TRIALS_NAME.fullmatch(words):
        return True
    is_total = TOTAL_NAME.fullmatch(words) or (
        PART_OF_A_TOTAL_NAME.fullmatch(words) and counts.max() > MOST_GRADES
    )
    if is_total and counts.min() == 0 and (counts > NEAR_SHARE * trials).any():
        return True
    known = np.sort(trials[np.isfinite(trials)])
    excesses_by_chance = known.searchsorted(counts).sum() / len(known)
    # A near copy of the target is a leak, which another check reports.
    is_copy = (counts == trials).mean() > EQUAL_SHARE_OF_A_COPY
    return bool(excesses_by_chance >= FEWEST_EXCESSES_BY_CHANCE and not is_copy)
