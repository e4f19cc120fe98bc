"""Find the rows that validation must keep together: copies, and the rows of one subject."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from logitlab.arrays import Ints, Mask
from logitlab.data import identifiers
from logitlab.data.formats.raw_table import RawTable
from logitlab.data.read_log import ReadLog, Subjects
from logitlab.data.training_file import TrainingFile

COPIES_LISTED = 10
FIRST_COLUMNS_COMPARED = 4  # A few measurements tell nearly all rows apart.
# Discrete columns may be correlated, and then rows agree far more often than independent columns
# would. So equal rows prove nothing unless there are many columns, or one of them is varied: it
# has a value for every ten different rows, and between 15 and 100 values are always enough.
MANY_COLUMNS = 40
ROWS_A_VALUE = 10
VALUES_OF_A_VARIED_COLUMN = (15, 100)
# A repeated row is a copy if fewer pairs like it than this are expected by chance.
CHANCE_PAIRS = 0.01
# Most of a file has been copied if it has this many times the equal pairs that chance gives.
WHOLESALE_EXCESS = 20


def find_units(
    cells: RawTable, features: pd.DataFrame, y: Ints, subjects: pd.Series | None, read_log: ReadLog
) -> Ints:
    """Number the units. Rows are in one if they are copies or share a subject, even indirectly."""
    has_text = features.select_dtypes("str").ne("").any(axis=1).to_numpy()
    compared = [features, pd.Series(y, cells.frame.index)]
    if not has_text.any() and not cells.are_images:
        # Two people with the same measurements are told apart by their names.
        reasons = identifiers.IDENTIFIER, identifiers.PERSONAL_DETAIL
        names = [name for name, why in read_log.set_aside.items() if why in reasons]
        compared.append(cells.frame[names])
    copy = copy_numbers(pd.concat(compared, axis=1, ignore_index=True), has_text)
    repeats = cells.frame.index[pd.Series(copy).duplicated().to_numpy()]
    read_log.copies = repeats[:COPIES_LISTED].tolist()
    read_log.copy_count = len(repeats)
    return copy if subjects is None else _joined_by_subject(copy, subjects)


def note_subjects(file: TrainingFile) -> None:
    """Record each identifier that several rows share, for the check of independence."""
    for name in _identifier_columns(file.read_log):
        counts = file.rows_by_value(name)
        if share := counts[counts > 1].sum() / len(file.cells.frame):
            known = file.read_log.subjects
            if not any(_name_the_same_subjects(file.cells.frame, name, other) for other in known):
                known[name] = Subjects(count=len(counts), share=share)


def _name_the_same_subjects(frame: pd.DataFrame, first: str, second: str) -> bool:
    """Say whether two columns group the rows alike, as a patient's number and name do."""
    return np.array_equal(frame[first].factorize()[0], frame[second].factorize()[0])


def copy_numbers(frame: pd.DataFrame, has_text: Mask) -> Ints:
    """Give each row a number that it shares with its copies: equal rows beyond chance."""
    pattern = _row_patterns(frame)
    sizes = np.bincount(pattern)
    if len(sizes) == len(frame):
        return pattern
    is_copy = has_text  # the same words are never chance
    if not has_text.any():
        is_copy = _beyond_chance(frame, pattern)
    numbers_of_their_own = len(sizes) + np.arange(len(frame))
    return pd.factorize(np.where(is_copy, pattern, numbers_of_their_own))[0]


def _row_patterns(frame: pd.DataFrame) -> Ints:
    """Give equal rows one number. Rows that differ in the first columns are not read further."""
    rows = np.arange(len(frame))
    width = FIRST_COLUMNS_COMPARED
    while True:
        hashes = pd.util.hash_pandas_object(frame.iloc[:, :width].take(rows), index=False)
        codes = pd.factorize(hashes)[0]
        is_repeated = np.bincount(codes)[codes] > 1
        rows = rows[is_repeated]
        if width >= frame.shape[1] or not len(rows):
            break
        width *= FIRST_COLUMNS_COMPARED
    pattern = np.arange(len(frame))
    if not len(rows):
        return pattern
    pattern[rows] = len(frame) + codes[is_repeated]
    return pd.factorize(pattern)[0]


def _beyond_chance(frame: pd.DataFrame, pattern: Ints) -> Mask:
    """Mark the repeated rows that chance cannot explain, given how common their values are."""
    sizes = np.bincount(pattern)
    repeated = sizes[pattern] > 1
    rows = len(frame)
    # The chance that two rows agree in every column: for each repeated row, and for any two.
    log_chance_by_row = np.zeros(repeated.sum())
    log_chance = 0.0
    most_values = 0
    for _, column in frame.items():
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        counts = np.bincount(codes)
        log_chance_by_row += np.log((counts[codes[repeated]] - 1) / rows)
        log_chance += np.log((counts * (counts - 1.0)).sum() / rows**2)
        most_values = max(most_values, len(counts))

    is_copy = np.zeros(rows, bool)
    enough_values = np.clip(len(sizes) / ROWS_A_VALUE, *VALUES_OF_A_VARIED_COLUMN)
    if most_values < enough_values and frame.shape[1] < MANY_COLUMNS:
        return is_copy
    pairs = rows**2 / 2
    equal_pairs = (sizes * (sizes - 1.0)).sum() / 2
    allowed_pairs = WHOLESALE_EXCESS * pairs * np.exp(log_chance) + 5  # a few are always possible
    is_wholesale = equal_pairs > allowed_pairs and repeated.mean() > 0.5
    is_copy[repeated] = is_wholesale | (pairs * np.exp(log_chance_by_row) < CHANCE_PAIRS)
    return is_copy


def _joined_by_subject(copy: Ints, subjects: pd.Series) -> Ints:
    """Find the connected parts of a graph that links each set of copies to its subjects."""
    subject = pd.factorize(subjects)[0]
    has_subject = subject >= 0
    nodes = len(copy) + subject.max() + 1
    ends = copy[has_subject], len(copy) + subject[has_subject]
    links = sparse.coo_array((np.ones(has_subject.sum()), ends), (nodes, nodes))
    _, component = connected_components(links, directed=False)
    return pd.factorize(component[copy])[0]


def _identifier_columns(read_log: ReadLog) -> list[str]:
    return [name for name, why in read_log.set_aside.items() if why == identifiers.IDENTIFIER]
