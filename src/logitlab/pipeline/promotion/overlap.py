"""Find the rows of a new file that a model was trained on, though some cells may have changed.

The cells of both files are first coded, so that equal values are equal numbers in any format.
A key is a set of columns by which new rows are paired with training rows. The keys are tried in
turn, each on the rows that are still unpaired:

1. an identifier
2. all columns
3. the columns in which the most alike rows agree
4. the row's position, counted from the start and from the end
5. all columns but one, if there are few

A key counts only if chance cannot explain its pairs. Paired rows are seen rows, unless they have
new outcomes. That is judged for all pairs together, because leaving out just the rows whose
outcome has stayed the same would distort every score.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import bdtrc, pdtrc

from logitlab.arrays import Floats, Ints, Mask
from logitlab.data.dates import infer_date_format, look_like_dates, parse_dates
from logitlab.data.formats.raw_table import RawTable, match_names
from logitlab.data.formats.threads import map_in_threads
from logitlab.data.labels import FLAG_DIGITS, as_text, missing_among_numbers
from logitlab.data.numbers import Numbers
from logitlab.data.parse import numbers_in, parse_columns, parse_outcomes
from logitlab.data.roles import read_events, read_numbers
from logitlab.data.schema import Schema
from logitlab.errors import UserError

MOST_COLUMNS = 100  # This many predictors, and as many other columns, tell any rows apart.
ROWS_THAT_SHOW_A_TYPE = 200
LONGEST_EXACT_NUMBER = 15  # A float would round a longer run of digits.

# Where this share of the training rows has a key of its own, a new row seldom shares one by chance.
UNIQUE_SHARE = 0.95
# Below this share, leaving out every equal row would leave out most of the new rows too.
MOST = 0.5
NEGLIGIBLE_CHANCE = 1e-6
CHANCE_DEVIATIONS = 4  # Equal rows are put down to chance up to this many standard deviations.
# Outcomes are the old ones if a class keeps this share of the rows that chance would take from it.
# That allows for corrections, and for events that have been added since.
KEPT_BY_OLD_OUTCOMES = 0.8
FEWEST_ROWS_OF_A_CLASS = 5
ROWS_COMPARED = 1000  # of each file, in one search for the most alike rows
FEW_COLUMNS = 8
MOST_SEARCHES = 12
MOST_FRUITLESS_SEARCHES = 3


@dataclass(frozen=True)
class CodedRows:
    """These are the labelled rows of one file. The codes hold for the other file too."""

    cells: Ints  # (columns, rows); a gap has a code like any value
    outcomes: Ints
    # Rows that differ in their time, or in the people whom they count, are never the same row.
    occasions: Ints

    def __len__(self) -> int:
        return len(self.outcomes)


@dataclass(frozen=True)
class ComparableRows:
    """These are a training file and a new file, in the columns that both have."""

    old: CodedRows
    new: CodedRows
    may_identify: Mask  # by column: whether it is neither a predictor nor a measurement


def trained_on(
    new: RawTable,
    training: RawTable,
    schema: Schema,
    time: str | None = None,
    parsed: Mapping[str, Numbers] | None = None,
) -> Mask | None:
    """Mark the new rows that are training rows, or return None if rows cannot be told apart.

    `time` is the setting `data.time` of the training. Only rows with an outcome are compared,
    since a row that was still waiting for one taught nothing. `parsed` holds the numbers
    that have already been read from the new rows.
    """
    is_labelled = outcomes_in(new, schema) >= 0
    is_seen = np.zeros(len(is_labelled), bool)
    if not is_labelled.any():
        return is_seen
    training = only(training, outcomes_in(training, schema) >= 0)
    parsed = numbers_in(parsed or {}, is_labelled)
    pairing = _Pairing(_comparable(training, only(new, is_labelled), schema, time, parsed))
    pairing.try_all_keys()
    is_seen[is_labelled] = pairing.is_seen
    return is_seen if pairing.can_tell or is_seen.any() else None


def outcomes_in(cells: RawTable, schema: Schema) -> Ints:
    """Return each row's class, or its events under `data.trials`, and -1 where it has none."""
    return read_events(schema, cells) if schema.trials else parse_outcomes(schema, cells)


def only(cells: RawTable, rows: Mask) -> RawTable:
    return cells if rows.all() else replace(cells, frame=cells.frame[rows])


def _comparable(
    old: RawTable, new: RawTable, schema: Schema, time: str | None, parsed: Mapping[str, Numbers]
) -> ComparableRows:
    """Code two tables of labelled rows. Columns that the model does not use count too."""
    # A predictor that the new file lacks is reported when the rows are scored.
    present = match_names((column.name for column in schema.plain_columns), new.frame)
    predictors = [column for column in schema.plain_columns if column.name in present]
    of_old, _ = parse_columns(predictors, schema.missing, old, None)
    of_new, _ = parse_columns(predictors, schema.missing, new, parsed)
    pairs = [[pd.Series(of[name], copy=False) for of in (of_old, of_new)] for name in of_old]
    coded = map_in_threads(lambda pair: _codes(*pair), pairs)
    columns = sorted(coded, key=lambda codes: -codes.max())[:MOST_COLUMNS]
    may_identify = [False] * len(columns)

    outcomes = np.concatenate([outcomes_in(old, schema), outcomes_in(new, schema)])
    occasions = outcomes if schema.trials else np.zeros(len(outcomes), np.int64)
    counts = [schema.trials, None if schema.has_sampling_weights else schema.weight]
    of_occasion = match_names(filter(None, [time, *counts]), old.frame).values()
    used = set(match_names([schema.target, *of_old], old.frame).values())
    others = [name for name in old.frame if name not in used][:MOST_COLUMNS]
    for name, new_name in match_names([*others, *of_occasion], new.frame).items():
        values = _values(old, name), _values(new, new_name)
        if values[0].dtype != values[1].dtype:
            values = _spellings(old, name), _spellings(new, new_name)
        codes = _codes(*values)
        if name in of_occasion:
            occasions = pd.factorize(occasions * (codes.max() + np.int64(1)) + codes)[0]
        else:
            columns.append(codes)
            may_identify.append(not _has_fractions(values[0]))

    # A column that is constant in training, such as the date of the export, tells nothing.
    split = len(old.frame)
    varies = np.array([codes[:split].max() > 0 for codes in columns], bool)
    cells = np.array(list(compress(columns, varies)), np.int32).reshape(-1, len(outcomes))
    return ComparableRows(
        old=CodedRows(cells[:, :split], outcomes[:split], occasions[:split]),
        new=CodedRows(cells[:, split:], outcomes[split:], occasions[split:]),
        may_identify=np.array(may_identify, bool)[varies],
    )


def _codes(old: pd.Series, new: pd.Series) -> Ints:
    """Number the values as they first appear, with those of the training file first."""
    values = pd.concat([old, new], ignore_index=True)
    if _has_fractions(old):
        # Single precision hides the last digits, which programs write differently.
        with np.errstate(over="ignore"):
            values = values.astype(np.float32)
    return pd.factorize(values, use_na_sentinel=False)[0].astype(np.int32)


def _has_fractions(values: pd.Series) -> bool:
    return values.dtype.kind == "f" and bool(((values - values.round()).abs() > 0).any())


def _values(cells: RawTable, name: str) -> pd.Series:
    """Read a column that has no stored format as seconds, as numbers, or else as text."""
    first_cells = as_text(cells.frame[name].iloc[:ROWS_THAT_SHOW_A_TYPE]).str.strip()
    first_cells = first_cells[~missing_among_numbers(first_cells)]
    with suppress(UserError):  # Cells that can be read in two ways are compared as they stand.
        if look_like_dates(first_cells).any():
            text = as_text(cells.frame[name])
            days = parse_dates(text, infer_date_format(text, None, only_order=True))
            return pd.Series(days * pd.Timedelta(days=1).total_seconds()).round()
        is_long = first_cells.str.fullmatch(f"[0-9]{{{LONGEST_EXACT_NUMBER + 1},}}")
        if first_cells.str.match("[-+.,0-9]").all() and not is_long.any():
            numbers = read_numbers(cells, name, [])
            if not numbers.stray.any():
                return pd.Series(numbers.values)
    return _spellings(cells, name)


def _spellings(cells: RawTable, name: str) -> pd.Series:
    """Spell 7, 007 and 7.0 alike, and TRUE as 1, since a spreadsheet changes one into another."""
    text = as_text(cells.frame[name]).str.strip().str.lower().replace(FLAG_DIGITS)
    text = text.mask(missing_among_numbers(text), "")
    return text.str.replace(r"^0*([0-9]+)(?:\.0)?$", r"\1", regex=True)


class _Pairing:
    """This holds which rows of the two files have been paired so far."""

    def __init__(self, rows: ComparableRows) -> None:
        self.old, self.new = rows.old, rows.new
        self.old_is_free = np.ones(len(self.old), bool)
        self.new_is_free = np.ones(len(self.new), bool)
        self.is_seen = np.zeros(len(self.new), bool)
        self.can_tell = False
        self.may_identify = rows.may_identify
        # A column's information is minus the log of the chance that two training rows agree in it.
        shares = (np.bincount(codes) / len(codes) for codes in self.old.cells)
        self.information: Floats = np.array([-np.log(share @ share) for share in shares])
        # An identifier may be a row number, so it is no evidence within a larger key.
        is_unique = self.old.cells.max(axis=1) + 1 >= UNIQUE_SHARE * len(self.old)
        by_information = np.argsort(-self.information, kind="stable")
        self.columns: Ints = by_information[~(self.may_identify & is_unique)[by_information]]

    def try_all_keys(self) -> None:
        for column in np.flatnonzero(self.may_identify).tolist():
            old_keys, new_keys = self._keys(np.array([column]))
            if _is_alone(old_keys).mean() >= UNIQUE_SHARE:
                self.can_tell = True
                self._pair_by_name(old_keys, new_keys, fewest_agreeing=0)
        self._pair_by_values(self.columns)

        fruitless = 0
        searches = MOST_SEARCHES if len(self.columns) > 1 else 0
        for column in np.resize(self.columns, searches).tolist():
            if fruitless < MOST_FRUITLESS_SEARCHES and self._has_free_rows():
                keys = self._keys_of_alike_rows(column)
                fruitless = 0 if any(map(self._pair_by_values, keys)) else fruitless + 1

        if not self.is_seen.any():
            positions = np.arange(len(self.new))
            for shift in {0, len(self.new) - len(self.old)}:
                most_columns = len(self.columns) / 2
                self._pair_by_name(np.arange(len(self.old)), positions - shift, most_columns)
        # Among few columns, a row has many close partners, and the closest may be a stranger.
        if not self.is_seen.any() and 1 < len(self.columns) <= FEW_COLUMNS:
            for position in range(len(self.columns)):
                self._pair_by_values(np.delete(self.columns, position))

    def _has_free_rows(self) -> bool:
        return bool(self.old_is_free.any() and self.new_is_free.any())

    def _keys(self, columns: Ints) -> tuple[Ints, Ints]:
        """Number the rows of both files, so that those which agree in these columns are equal."""
        hashes = np.concatenate([_hashes(self.old, columns), _hashes(self.new, columns)])
        keys = pd.factorize(hashes)[0]
        return keys[: len(self.old)], keys[len(self.old) :]

    def _partners(self, old_keys: Ints, new_keys: Ints) -> tuple[Ints, Ints]:
        """Pair each free new row with the free training row that alone has its key."""
        olds = np.flatnonzero(self.old_is_free & _is_alone(old_keys))
        places = pd.Index(old_keys[olds]).get_indexer(pd.Index(new_keys))
        news = np.flatnonzero((places >= 0) & self.new_is_free)
        return olds[places[news]], news

    def _agreeing(self, olds: Ints, news: Ints) -> Ints:
        """Count the columns in which each pair of rows agrees."""
        counts = np.zeros(len(olds), np.int64)
        for column in self.columns:
            counts += self.old.cells[column][olds] == self.new.cells[column][news]
        return counts

    def _pair_by_name(self, old_keys: Ints, new_keys: Ints, fewest_agreeing: float) -> None:
        """Pair the rows by an identifier or a position, if their other cells bear it out."""
        olds, news = self._partners(old_keys, new_keys)
        is_same_occasion = self.old.occasions[olds] == self.new.occasions[news]
        olds, news = olds[is_same_occasion], news[is_same_occasion]
        others = [(self.old.cells[column], self.new.cells[column]) for column in self.columns]
        others.append((self.old.outcomes, self.new.outcomes))
        if len(olds) and any(_agrees_beyond_chance(old, new, olds, news) for old, new in others):
            agreeing = self._agreeing(olds, news)
            if np.median(agreeing) >= fewest_agreeing:
                self._settle(olds, news, agreeing, np.median(agreeing) / 2)

    def _pair_by_values(self, columns: Ints) -> bool:
        """Pair the rows that agree in these columns. Say whether that was more than chance."""
        if not self._has_free_rows():
            return False
        old_keys, new_keys = self._keys(columns)
        share_alone = _is_alone(old_keys).mean()
        if share_alone < UNIQUE_SHARE and self._pair_whole_file(old_keys, new_keys):
            return True
        if share_alone < MOST:
            return False
        self.can_tell = True
        is_equal = self.new_is_free & np.isin(new_keys, old_keys[self.old_is_free])
        # A new row equals an old one by chance about as often as one old row equals another.
        new_rows = self.new_is_free.sum()
        expected = new_rows * self.old_is_free.mean() * (1 - share_alone)
        # Where few old rows are equal, luck may make that too low. The columns give a floor.
        codes = [self.old.occasions, *(self.old.cells[column] for column in columns)]
        chance = np.prod([_share_of_equal_pairs(of_column) for of_column in codes])
        expected = max(expected, -new_rows * np.expm1(-chance * self.old_is_free.sum()))
        # The expectation is itself a count, of old rows that are equal in pairs, and may be 0.
        variance = expected * (1 + 2 * new_rows / len(self.old))
        if self.information[columns].sum() < self._ample_information:
            variance += 1 + new_rows / len(self.old)
        if is_equal.sum() <= expected + CHANCE_DEVIATIONS * np.sqrt(variance):
            return False
        olds, news = self._partners(old_keys, new_keys)
        agreeing = self._agreeing(olds, news)
        is_equal[news] = False  # The rest equal several training rows, and share the verdict.
        most_columns = len(self.columns) / 2
        if len(news) and agreeing.max() < most_columns:
            return False
        self.is_seen[is_equal] = self._settle(olds, news, agreeing, most_columns)
        self.old_is_free &= ~np.isin(old_keys, new_keys[is_equal])
        self.new_is_free &= ~is_equal
        return True

    def _pair_whole_file(self, old_keys: Ints, new_keys: Ints) -> bool:
        """A cumulative file holds each training row as often as the training file did, or more."""
        old = pd.DataFrame({"key": old_keys, "outcome": self.old.outcomes})[self.old_is_free]
        new = pd.DataFrame({"key": new_keys, "outcome": self.new.outcomes})[self.new_is_free]
        if len(new) < len(old) or not np.isin(old["key"], new["key"]).all():
            return False
        counts = old.value_counts().to_numpy()
        chance = pdtrc(counts - 1, counts * len(new) / len(old)).prod()
        old_copies, new_copies = _numbered_copies(old), _numbered_copies(new)
        if chance > NEGLIGIBLE_CHANCE or not old_copies.isin(new_copies).all():
            return False
        news = new.index[new_copies.isin(old_copies)]
        self.is_seen[news] = True
        self.new_is_free[news] = False
        self.old_is_free[:] = False
        return True

    def _settle(self, olds: Ints, news: Ints, agreeing: Ints, fewest_agreeing: float) -> bool:
        """Give each training row its closest partners. Say whether they were seen."""
        closest = np.zeros(len(self.old), np.int64)
        np.maximum.at(closest, olds, agreeing)
        is_kept = (agreeing == closest[olds]) & (agreeing >= fewest_agreeing)
        olds, news = olds[is_kept], news[is_kept]
        self.old_is_free[olds] = False
        self.new_is_free[news] = False
        # A file may hold some subjects as they were, and others in a later period.
        is_unchanged = agreeing[is_kept] == len(self.columns)
        for part in is_unchanged, ~is_unchanged:
            outcomes = self.old.outcomes[olds[part]], self.new.outcomes[news[part]]
            self.is_seen[news[part]] = _are_old_outcomes(*outcomes)
        return not len(news) or bool(self.is_seen[news].mean() >= MOST)

    @property
    def _ample_information(self) -> float:
        """With so much information, no two rows agree by chance."""
        return float(np.log(len(self.old) * len(self.new) / NEGLIGIBLE_CHANCE))

    def _keys_of_alike_rows(self, column: int) -> Iterator[Ints]:
        """Compare some free rows of each file, and propose keys from each one's closest partner.

        Both samples have the lowest codes of `column`, so they hold the same rows if it is stable.
        """
        olds = _lowest(self.old.cells[column], self.old_is_free)
        news = _lowest(self.new.cells[column], self.new_is_free)
        old = self.old.cells[np.ix_(self.columns, olds)]
        new = self.new.cells[np.ix_(self.columns, news)]
        agreeing = np.zeros((len(news), len(olds)), np.uint8)
        for old_codes, new_codes in zip(old, new, strict=True):
            agreeing += new_codes[:, None] == old_codes
        patterns = (new == old[:, agreeing.argmax(axis=1)]).T
        is_proposal = (patterns.mean(axis=1) >= MOST) & ~patterns.all(axis=1)
        patterns, counts = np.unique(patterns[is_proposal], axis=0, return_counts=True)
        if not len(patterns):
            return
        richest = self.columns[patterns[(patterns @ self.information[self.columns]).argmax()]]
        # A short key also finds the rows in which other columns have changed.
        enough = self.information[richest].cumsum().searchsorted(self._ample_information) + 1
        commonest = self.columns[patterns[counts.argmax()]]
        keys = map(tuple, [commonest, richest[:enough], richest])
        yield from map(np.array, dict.fromkeys(keys))


def _hashes(rows: CodedRows, columns: Ints) -> Ints:
    hashes = pd.util.hash_array(rows.occasions)
    for column in columns:
        hashes = pd.util.hash_array(hashes + rows.cells[column].astype(np.uint64))
    return hashes.view(np.int64)


def _is_alone(keys: Ints) -> Mask:
    return np.bincount(keys)[keys] == 1


def _share_of_equal_pairs(codes: Ints) -> float:
    counts = np.bincount(codes)
    return float(counts @ (counts - 1)) / max(len(codes) * (len(codes) - 1), 1)


def _lowest(codes: Ints, is_free: Mask) -> Ints:
    rows = np.flatnonzero(is_free)
    if len(rows) <= ROWS_COMPARED:
        return rows
    return rows[np.argpartition(codes[rows], ROWS_COMPARED)[:ROWS_COMPARED]]


def _numbered_copies(rows: pd.DataFrame) -> pd.MultiIndex:
    """Name each row by its key, its outcome, and how many such rows come before it."""
    return pd.MultiIndex.from_frame(rows.assign(copy=rows.groupby(["key", "outcome"]).cumcount()))


def _agrees_beyond_chance(old: Ints, new: Ints, olds: Ints, news: Ints) -> bool:
    """Say whether new rows agree with their partners more than with any row, or with the next one.

    Files that are sorted alike agree in every position, so the next row must be beaten too.
    """
    values = new[news]
    shares = np.bincount(old, minlength=values.max() + 1) / len(old)
    chance = max(shares[values].mean(), (old[(olds + 1) % len(old)] == values).mean())
    agreeing = np.count_nonzero(old[olds] == values)
    return bool(agreeing and bdtrc(agreeing - 1, len(olds), chance) < NEGLIGIBLE_CHANCE)


def _are_old_outcomes(old: Ints, new: Ints) -> bool:
    """Tell outcomes that are repeated from those of a later period. In doubt, they are repeated."""
    kept = []
    for outcome in np.flatnonzero(np.bincount(old) >= FEWEST_ROWS_OF_A_CLASS):
        chance = (new == outcome).mean()
        if chance < 1 and (old != outcome).sum() >= FEWEST_ROWS_OF_A_CLASS:
            kept.append(((new[old == outcome] == outcome).mean() - chance) / (1 - chance))
    return not kept or max(kept) >= KEPT_BY_OLD_OUTCOMES
