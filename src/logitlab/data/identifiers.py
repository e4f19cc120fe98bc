"""Find what names a row or a subject, and which rows belong together.

A column that names a row, a subject or a thing measures nothing. Its name is only a hint, which
its values must bear out. Copies, and the rows of one subject, form a unit that validation keeps
together.
"""

import re

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from logitlab.arrays import Floats, Ints, Mask
from logitlab.data.formats.raw_table import RawTable, name_words
from logitlab.data.labels import as_text, present
from logitlab.data.read_log import ReadLog, Subjects
from logitlab.data.roles import subject_numbers
from logitlab.data.training_file import TrainingFile

IDENTIFIER = "an identifier"
ROW_NUMBER = "a row number"
PERSONAL_DETAIL = "a personal detail"

# Codes and row numbers keep their pattern in this share of the rows, despite slips and edits.
SHARE_IN_PATTERN = 0.9
# Fewer numbers than this may rise, or leave no gaps, by chance.
FEWEST_ROW_NUMBERS = 20
# Row numbers may span this many times the rows, since some rows may have been deleted.
WIDEST_SPAN_OF_ROW_NUMBERS = 1.5
ROWS_A_CODE = 5  # Codes recur, on average at least this often.
# With fewer different values than these, a column is more likely to be a category.
FEWEST_IDENTIFIERS = 15
FEWEST_NAMED_SUBJECTS = 8
FEWEST_UNNAMED_SUBJECTS = 20
MOST_ROWS_A_SUBJECT = 50
# More names or identifiers than this are a category only if each has too many rows for a subject.
MOST_NAMED_GROUPS = 1000
# This much of a file shows whether its other columns are fixed within each subject.
SUBJECTS_EXAMINED = 200
COLUMNS_EXAMINED = 100
FEWEST_FIXED_MEASUREMENTS = 3
NEGLIGIBLE_CHANCE = 1e-9

# Numbers of one length are codes from this many digits up, and from fewer with further evidence.
DIGITS_OF_A_LONG_CODE = 8
DIGITS_OF_A_RECURRING_CODE = 6
DIGITS_OF_A_NAMED_CODE = 5
DIGITS_OF_NO_AMOUNT = 10  # Amounts of this size do not all have one length.
# Of numbers that are drawn evenly, one in ten has lost a leading zero.
SHARE_OF_ONE_LENGTH = 0.8
# The top tenth spans this much of the middle eight: 0.125 if numbers are even, and 0.5 if normal.
SHORTEST_TAIL = 0.25
LEAST_TOP_OF_CODES = 0.6  # Amounts of one length seldom start with a high digit, as codes do.
WIDEST_BLOCK = 0.01  # Numbers that differ by less than this share have a common prefix.

_PERSON = "subject|u?subj|patient|participant|person|respondent|customer|client|user"
_NUMBER = "id|no|nr|num|number"
_SUBJECT = re.compile(
    f"({_PERSON}) ?({_NUMBER}|code|name)?|(account|member|case|pat|pt|p) ?(id|no|nr|number)"
    "|mrn|ssn|full ?name|e ?mail( address)?"
)
_ID = re.compile(rf"(.* )?(id|uuid|guid)|{_SUBJECT.pattern}")
_SUBJECT_IF_VARIED = re.compile(f"name|address|(.* )?({_PERSON}|employee|student|member)s? name")
_STARTS_WITH_ID = re.compile("id .*")  # as both id_cliente and ID_score do
_CODE = re.compile(r"(.* )?(code|zip|zipcode|postcode)")
# In visits_per_id and lines_of_code, the last word is not what the column holds.
_ABOUT_SOMETHING = re.compile(r".* (per|by|of|in|for|with|since|at) .*")
_AMOUNT = re.compile(
    r"(.* )?(amount|amt|balance|income|salary|wage|pay|price|cost|value|revenue|sale|turnover"
    r"|profit|asset|debt|loan|limit|budget|worth|cap|gdp|population|total|sum|count|score|weight"
    r"|rate|age|length|size|byte|time|timestamp|date|usd|eur|gbp"
    r"|easting|northing|utm|[xy]c|coord|coordinate)s?( .*)?"
)
_NUMBERING = re.compile(rf"(.* )?({_NUMBER}|account|acct|serial|card|key|ref|reference)")
_ISSUED_NUMBER = re.compile(
    rf"(.* )?(ssn|phone|telephone|iban|passport|imei|barcode)( ?({_NUMBER}))?"
    rf"|(.* )?(account|acct|serial|card|policy|security|insurance|record|nhs) ?({_NUMBER})"
)
_PART_OF_A_NAME = re.compile(r"(.* )?((first|last|given|family|middle|maiden|sur|fore) ?name)")
_COUNTER = re.compile(r"unnamed \d+|index( level \d)?|row ?(id|no|num|number|names?)?")
_PERSONAL = re.compile(r"(.* )?(name|address|email)")

COPIES_LISTED = 10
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


def _is_called(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.fullmatch(name_words(name, with_digits=True)))


def is_personal(name: str) -> bool:
    """Say whether a column is called a name or an address."""
    return _is_called(_PERSONAL, name)


def is_code(name: str, whole_numbers: Floats) -> bool:
    """Say whether numbers are called codes, and either recur or have one length as codes do."""
    is_called_id = _is_called_id(name)
    if _is_called(_STARTS_WITH_ID, name) and not _is_called(_ID, name):
        is_called_id &= not _thin_out(whole_numbers)
    is_called_code = _is_called(_CODE, name) and not _is_called(_ABOUT_SOMETHING, name)
    if not is_called_id and not is_called_code:
        return False
    distinct = len(pd.unique(whole_numbers))
    if distinct <= 2:
        return False  # As a number or as a category, it gives the same model.
    if is_called_id or distinct * ROWS_A_CODE <= len(whole_numbers):
        return True
    return _share_of_one_length(whole_numbers) >= SHARE_IN_PATTERN


def is_long_code(name: str, whole_numbers: Floats) -> bool:
    """Tell personal, account and serial numbers from large amounts.

    Amounts vary in length, thin out towards the top, and are often round.
    """
    is_named = _is_called(_NUMBERING, name) and not _is_called(_ABOUT_SOMETHING, name)
    is_issued = _is_called(_ISSUED_NUMBER, name) and not _is_called(_ABOUT_SOMETHING, name)
    fewest_digits = DIGITS_OF_A_NAMED_CODE if is_named or is_issued else DIGITS_OF_A_RECURRING_CODE
    is_long = whole_numbers >= 10 ** (fewest_digits - 1)
    if is_long.mean() < SHARE_OF_ONE_LENGTH:
        return False
    values = pd.unique(whole_numbers[is_long])
    if is_issued:
        return True
    if _is_called(_AMOUNT, name) and not is_named:
        return False
    one_length = _share_of_one_length(values)
    are_round = (values % 10 == 0).mean() > 0.5
    if len(values) <= 2 or one_length < SHARE_OF_ONE_LENGTH or are_round or _are_dates(values):
        return False
    digits = len(f"{np.median(values):.0f}")
    low, high = np.quantile(values, [0.1, 0.9])
    is_block = bool(high - low < WIDEST_BLOCK * high)
    fills_its_length = values.max() >= LEAST_TOP_OF_CODES * 10**digits
    if not is_named and digits <= DIGITS_OF_A_LONG_CODE and not is_block and not fills_its_length:
        return False
    recur = len(values) * ROWS_A_CODE <= len(whole_numbers)
    if one_length == 1 and (recur or digits >= DIGITS_OF_NO_AMOUNT):
        return True
    if digits < DIGITS_OF_A_LONG_CODE and not is_named:
        return False
    return is_block or not _thin_out(values)


def _is_called_id(name: str) -> bool:
    if _is_called(_ABOUT_SOMETHING, name):
        return False
    starts_with_id = _is_called(_STARTS_WITH_ID, name) and not _is_called(_AMOUNT, name)
    return starts_with_id or _is_called(_ID, name)


def _share_of_one_length(whole_numbers: Floats) -> float:
    digits = np.log10(np.maximum(np.abs(whole_numbers), 1)).astype(int)
    return float(np.bincount(digits).max() / len(digits))


def _thin_out(values: Floats) -> bool:
    """Say whether the highest values form a tail, as those of a measurement do."""
    low, high, highest = np.quantile(values, [0.1, 0.9, 1])
    return bool(highest - high > SHORTEST_TAIL * (high - low))


def _are_dates(whole_numbers: Floats) -> bool:
    """Say whether the numbers are months such as 202401, or days such as 20240131."""
    months = np.where(whole_numbers >= 1e7, whole_numbers // 100, whole_numbers)
    year, month = np.divmod(months, 100)
    return bool(((year >= 1800) & (year < 2200) & (month >= 1) & (month <= 12)).all())


def counts_rows(name: str, whole_numbers: Floats) -> bool:
    """Say whether numbers count the rows: in order, or shuffled with no repeat and no gap."""
    rows = len(whole_numbers)
    span = np.ptp(whole_numbers) + 1
    if span < SHARE_IN_PATTERN * rows:
        return False
    if _is_called(_COUNTER, name):
        return len(pd.unique(whole_numbers)) >= SHARE_IN_PATTERN * rows
    if rows < FEWEST_ROW_NUMBERS or span > WIDEST_SPAN_OF_ROW_NUMBERS * rows:
        return False
    steps = np.diff(whole_numbers)
    is_in_order = max((steps > 0).mean(), (steps < 0).mean()) >= SHARE_IN_PATTERN
    # Measurements that lie this close together would often be equal.
    return bool(is_in_order) or len(pd.unique(whole_numbers)) == rows == span


def find_subjects(file: TrainingFile) -> pd.Series | None:
    """Number each row's subject, by `data.group` or else by a column that is called a subject."""
    frame = file.cells.frame
    if file.data.group:
        return subject_numbers(frame[file.data.group], frame.get(file.data.strata))
    for name in frame:
        is_predictor = name in file.data.categorical or name in file.data.numeric
        if _is_called(_SUBJECT, name) and not is_predictor:
            rows = file.rows_by_value(name)
            if len(rows) >= FEWEST_NAMED_SUBJECTS and rows.max() > 1:
                return subject_numbers(frame[name])
    return None


def is_personal_detail(file: TrainingFile, name: str) -> bool:
    """Say whether a column holds parts of names, or most of its values belong to one subject."""
    distinct = len(file.rows_by_value(name))
    if distinct >= FEWEST_NAMED_SUBJECTS and _is_called(_PART_OF_A_NAME, name):
        return True
    if file.subjects is None or distinct <= 2:
        return False
    values = present(file.cells.frame[name])
    subjects = file.subjects[values.index].groupby(values).nunique()
    if distinct < FEWEST_IDENTIFIERS:
        return bool(subjects.max() == 1)
    return bool(distinct > subjects.sum() / 2)


def is_identifier(file: TrainingFile, name: str) -> bool:
    """Say whether most rows have a value of their own, or each value acts as a subject."""
    frame = file.cells.frame
    filled = file.rows_by_value(name).sum()
    distinct = len(file.rows_by_value(name))
    recur_often = filled > MOST_ROWS_A_SUBJECT * distinct
    is_called_id = _is_called_id(name)
    is_named = is_called_id or is_personal(name)
    if distinct > filled / 2 and distinct >= FEWEST_IDENTIFIERS:
        return True
    if is_named and distinct == len(frame):
        return True
    if is_named and distinct > MOST_NAMED_GROUPS and not recur_often:
        return True
    if distinct >= FEWEST_NAMED_SUBJECTS and _is_called(_SUBJECT, name):
        return True
    if distinct < FEWEST_UNNAMED_SUBJECTS or recur_often:
        return False
    if is_called_id or _is_called(_SUBJECT_IF_VARIED, name):
        return True
    long_code = f"[A-Za-z+]{{0,4}}-?[0-9]{{{DIGITS_OF_A_LONG_CODE},}}"
    has_long_codes = file.sample(name).str.fullmatch(long_code).mean() >= SHARE_OF_ONE_LENGTH
    if (has_long_codes and not _is_called(_CODE, name)) or _is_called(_ISSUED_NUMBER, name):
        return True
    return _acts_as_subject(present(frame[name]), frame, file.data.target)


def _acts_as_subject(values: pd.Series, frame: pd.DataFrame, target: str) -> bool:
    """Say whether the outcome, or several measurements, never vary among one value's rows."""
    subjects = values[values.isin(values.unique()[:SUBJECTS_EXAMINED])]
    rows = frame.loc[subjects.index]
    subject_count = subjects.nunique()

    def is_fixed(text: pd.Series) -> bool:
        return bool(text.groupby(subjects).nunique().max() == 1)

    outcomes = as_text(rows[target])
    chance_of_agreeing = outcomes.value_counts(normalize=True).max() ** (len(rows) - subject_count)
    if chance_of_agreeing < NEGLIGIBLE_CHANCE and is_fixed(outcomes):
        return True
    fixed_measurements = 0
    for _, cells in rows.iloc[:, :COLUMNS_EXAMINED].items():
        text = as_text(cells)
        is_measured = text.str.fullmatch(r"-?\d+[.,]\d+").mean() > 0.5
        if is_measured and text.nunique() > subject_count / 2 and is_fixed(text):
            fixed_measurements += 1
    return fixed_measurements >= FEWEST_FIXED_MEASUREMENTS


# The functions below find the units.


def find_units(
    cells: RawTable, features: pd.DataFrame, y: Ints, subjects: pd.Series | None, read_log: ReadLog
) -> Ints:
    """Number the units. Rows are in one if they are copies or share a subject, even indirectly."""
    has_text = features.select_dtypes("str").ne("").any(axis=1).to_numpy()
    compared = [features, pd.Series(y, cells.frame.index)]
    if not has_text.any() and not cells.are_images:
        # Two people with the same measurements are told apart by their names.
        reasons = IDENTIFIER, PERSONAL_DETAIL
        names = [name for name, why in read_log.set_aside.items() if why in reasons]
        compared.append(cells.frame[names])
    copy = copy_numbers(pd.concat(compared, axis=1, ignore_index=True), has_text)
    repeats = cells.frame.index[pd.Series(copy).duplicated().to_numpy()]
    read_log.copies = repeats[:COPIES_LISTED].tolist()
    read_log.copy_count = len(repeats)
    return copy if subjects is None else _joined_by_subject(copy, subjects)


def note_subjects(file: TrainingFile) -> None:
    """Record each identifier that several rows share, for the check of independence."""
    for name in [name for name, why in file.read_log.set_aside.items() if why == IDENTIFIER]:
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
    pattern = pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0]
    sizes = np.bincount(pattern)
    if len(sizes) == len(frame):
        return pattern
    is_copy = has_text  # the same words are never chance
    if not has_text.any():
        is_copy = _beyond_chance(frame, pattern)
    numbers_of_their_own = len(sizes) + np.arange(len(frame))
    return pd.factorize(np.where(is_copy, pattern, numbers_of_their_own))[0]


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
