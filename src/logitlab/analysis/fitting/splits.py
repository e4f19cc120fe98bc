"""Splits of a table's rows keep each unit on one side, and never train on the future.

A unit is a set of rows that belong together, such as a patient's visits. Most units are one row.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints
from logitlab.config import ValidationSettings
from logitlab.data.dates import DateFormat, parse_dates
from logitlab.data.table import Table
from logitlab.errors import UserError
from logitlab.memory import require_memory
from logitlab.model.tuning import share_among_folds

# The scores of a small table depend much on how its folds fall, so it is cross-validated twice.
SMALL_TABLE_ROWS = 500
SMALL_TABLE_REPEATS = 2
# A unit with rows before and after a cut in time serves one side only. One in three is tested.
UNITS_FOR_ONE_TESTED = 3
# A weight that is left over after a subtraction is rounding error if it is below this share.
ROUNDING_SHARE = 1e-12
# Beside its probabilities, a bootstrap keeps this many numbers for each row of each resample.
BOOTSTRAP_COLUMNS = 8
BOOTSTRAP_BYTES_A_NUMBER = 24.0  # A number has 8 bytes, and scoring holds three copies of it.


@dataclass(frozen=True, eq=False)
class Split:
    """A split gives the weight that each row of a table has in training and in testing.

    It equals only itself, so it can key a dictionary.
    """

    train: Floats
    test: Floats
    repeat: int = 0
    is_bootstrap: bool = False  # then the test rows include the training rows

    @property
    def held_out(self) -> Floats:
        """Return the test weights of what training does not see, if there is any such row."""
        if not self.is_bootstrap:
            return self.test
        not_drawn = self.test * (self.train == 0)
        return not_drawn if not_drawn.any() else self.test


def validation_splits(table: Table, validation: ValidationSettings, seed: int) -> list[Split]:
    """Return the splits that the settings ask for. With `validation=none` there are none."""
    if validation.after is not None:
        cut = np.array([last_training_time(table, validation.after)])
        return _usable(table, _split_at(table, cut, np.random.default_rng(seed)))
    if validation.name == "cv":
        usual_repeats = SMALL_TABLE_REPEATS if len(table) < SMALL_TABLE_ROWS else 1
        return cross_validation(table, validation.folds, seed, validation.repeats or usual_repeats)
    if validation.name == "holdout":
        return holdout(table, validation.share, seed)
    if validation.name == "bootstrap":
        numbers = (
            validation.resamples * len(table) * (BOOTSTRAP_COLUMNS + len(table.schema.classes))
        )
        purpose = f"A bootstrap of {validation.resamples} resamples"
        require_memory(BOOTSTRAP_BYTES_A_NUMBER * numbers, purpose)
        return bootstrap(table, validation.resamples, seed)
    return []


def cross_validation(table: Table, folds: int, seed: int, repeats: int = 1) -> list[Split]:
    """Return stratified folds or, with a time, periods that are predicted from all earlier ones."""
    rng = np.random.default_rng(seed)
    if table.has_time:
        period_starts = np.arange(1, folds + 1) / (folds + 1)
        return _usable(table, _out_of_time(table, period_starts, rng))
    splits = []
    for repeat in range(repeats):
        units = _ShuffledUnits.of(table, rng)
        for shares in share_among_folds(units.observations, folds):
            test = units.row_weights(shares)
            splits.append(Split(_remaining_weight(table, test), test, repeat))
    return _usable(table, splits)


def holdout(table: Table, share: float, seed: int) -> list[Split]:
    """Return one split that tests this share of each class or, with a time, the latest rows."""
    rng = np.random.default_rng(seed)
    if table.has_time:
        return _usable(table, _out_of_time(table, np.array([1 - share]), rng))
    units = _ShuffledUnits.of(table, rng)
    # Rounding the running total, and not each unit's count, keeps the share exact.
    running_total = np.append(0, units.observations.cumsum())
    tested = np.diff(np.floor(running_total * share + 0.5))
    test = units.row_weights(tested / units.observations)
    return _usable(table, [Split(_remaining_weight(table, test), test)])


def bootstrap(table: Table, resamples: int, seed: int) -> list[Split]:
    """Draw units with replacement inside each class. The test rows are all rows."""
    rng = np.random.default_rng(seed)
    units = _ShuffledUnits.of(table, rng)
    splits = []
    for repeat in range(resamples):
        times_drawn = np.empty(len(units.observations))
        for stratum in np.unique(units.strata):
            members = units.strata == stratum
            observations = units.observations[members]
            total = observations.sum()
            times_drawn[members] = rng.multinomial(int(total), observations / total)
        train = units.row_weights(times_drawn / units.observations)
        splits.append(Split(train, table.weight, repeat, is_bootstrap=True))
    return _usable(table, splits)


@dataclass(frozen=True)
class _ShuffledUnits:
    """The units are ordered by class and then by size, and at random within those."""

    table: Table
    position: Ints  # for each row, where its unit stands in this order
    strata: Ints  # for each unit
    observations: Floats  # for each unit, the number of parts into which it may be divided

    @classmethod
    def of(cls, table: Table, rng: np.random.Generator) -> Self:
        unit = table.unit_numbers
        sizes = np.bincount(unit)
        strata = _strata(table, unit)
        shuffled = _inverse(rng.permutation(len(sizes)))
        class_and_size = strata * (sizes.max() + 1) + (sizes.max() - sizes)
        # NumPy sorts small integers by counting, which is far quicker than comparing them.
        keys = class_and_size.astype(np.min_scalar_type(class_and_size.max()))
        order = shuffled[np.argsort(keys[shuffled], kind="stable")]
        counts = np.maximum(np.floor(table.weight), 1.0)
        observations = np.ones(len(sizes))
        observations[unit] = np.where(table.rows["whole"], 1.0, counts)
        return cls(table, _inverse(order)[unit], strata[order], observations[order])

    def row_weights(self, unit_shares: Floats) -> Floats:
        """Give each row its unit's share of the row's weight."""
        return unit_shares[self.position] * self.table.weight


def _inverse(permutation: Ints) -> Ints:
    """Return the position of each number in the permutation."""
    positions = np.empty_like(permutation)
    positions[permutation] = np.arange(len(permutation))
    return positions


def _strata(table: Table, unit: Ints) -> Ints:
    """Return the rank of each unit's rarest class, where 0 is the rarest of all.

    Ties go by the order of the rows, so the names of the classes do not matter.
    """
    row_classes = pd.factorize(table.y)[0]
    rarest_first = np.argsort(np.bincount(row_classes, table.observations), kind="stable")
    class_ranks = np.argsort(rarest_first)
    strata = np.full(unit.max() + 1, len(class_ranks))
    np.minimum.at(strata, unit, class_ranks[row_classes])
    return strata


def _out_of_time(table: Table, starts: Floats, rng: np.random.Generator) -> Iterator[Split]:
    """Yield a split for each test period. `starts` are quantiles of the time."""
    time = table.rows["time"].to_numpy()
    cuts = np.unique(np.quantile(time, starts, weights=table.weight, method="inverted_cdf"))
    cuts = cuts[cuts < time.max()]
    if not len(cuts):  # Most rows share the last time, so that time alone is tested.
        cuts = np.unique(time)[-2:-1]
    return _split_at(table, cuts, rng)


def last_training_time(table: Table, after: str) -> float:
    """Return the latest time that lies before `validation.after`."""
    time = table.rows["time"].to_numpy()
    is_date = table.read_log.time_is_date
    span = " to ".join(table.read_log.time_text(end) for end in (time.min(), time.max()))
    if is_date:
        year_first = after if after[:4].isdigit() else ""  # 01/02/2026 could be either month.
        (start,) = parse_dates(pd.Series([year_first], dtype=str), DateFormat())
    else:
        start = pd.to_numeric(after, errors="coerce")
    if np.isnan(start):
        wanted = "a date, written as 2026-01-31" if is_date else "a number"
        raise UserError(f"validation.after={after} must be {wanted}: data.time runs from {span}.")
    if not time.min() < start <= time.max():
        side = "train on" if start <= time.min() else "test"
        raise UserError(
            f"validation.after={after} leaves no row to {side}: data.time runs from {span}."
        )
    return float(np.nextafter(start, -np.inf))


def _split_at(table: Table, cuts: Floats, rng: np.random.Generator) -> Iterator[Split]:
    """Train up to each cut, and test from there up to the next."""
    time = table.rows["time"].to_numpy()
    unit = table.unit_numbers
    for cut, end in zip(cuts, [*cuts[1:], np.inf], strict=False):
        before = time <= cut
        after = (time > cut) & (time <= end)
        on_both_sides = (np.bincount(unit, before) > 0) & (np.bincount(unit, after) > 0)
        is_tested = rng.permutation(len(on_both_sides)) % UNITS_FOR_ONE_TESTED == 0
        train = before & ~(on_both_sides & is_tested)[unit]
        test = after & ~(on_both_sides & ~is_tested)[unit]
        yield Split(table.weight * train, table.weight * test)


def _remaining_weight(table: Table, test: Floats) -> Floats:
    has_weight_left = test < table.weight * (1 - ROUNDING_SHARE)
    return np.where(has_weight_left, table.weight - test, 0.0)


def _usable(table: Table, splits: Iterable[Split]) -> list[Split]:
    """Keep the splits with rows to test and every class to train on. Early periods may lack one."""
    is_present = table.class_weights > 0
    usable = []
    for split in splits:
        training_counts = np.bincount(table.y, split.train, len(is_present))
        if split.test.any() and training_counts[is_present].all():
            usable.append(split)
    if not usable:
        raise UserError(
            f"{table.source}: no split leaves rows to test and every class to train on. "
            "Look at data.time, validation.after and data.group, or set validation=none and a "
            "penalty.strength."
        )
    return usable
