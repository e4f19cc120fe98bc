"""Splits of a table's rows that keep each unit on one side and never train on the future."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints, deal
from logitlab.errors import UserError
from logitlab.table.table import Table


@dataclass(frozen=True)
class Split:
    """The weight that each row of a table has in training and in testing."""

    train: Floats
    test: Floats
    repeat: int = 0


def cross_validation(table: Table, folds: int, seed: int, repeats: int = 1) -> list[Split]:
    """Stratified folds or, with a time, periods that are each predicted from all earlier ones."""
    rng = np.random.default_rng(seed)
    if "time" in table.rows:
        return _usable(table, _out_of_time(table, np.arange(1, folds + 1) / (folds + 1), rng))
    splits = (
        Split(_rest(table, test), test, repeat)
        for repeat in range(repeats)
        for test in _stratified(table, folds, rng)
    )
    return _usable(table, splits)


def holdout(table: Table, share: float, seed: int) -> list[Split]:
    rng = np.random.default_rng(seed)
    if "time" in table.rows:
        return _usable(table, _out_of_time(table, np.array([1 - share]), rng))
    unit, order, weight, cards = _lined_up(table, rng)
    taken = np.diff(np.floor(np.append(0, cards.cumsum()) * share + 0.5))
    test = (taken / cards)[np.argsort(order)][unit] * weight
    return _usable(table, iter([Split(_rest(table, test), test)]))


def bootstrap(table: Table, resamples: int, seed: int) -> list[Split]:
    """Units are drawn with replacement inside each class. The test rows are all rows."""
    rng, splits = np.random.default_rng(seed), []
    unit, order, weight, cards = _lined_up(table, rng)
    strata = _strata(table, unit)[order]
    for repeat in range(resamples):
        drawn = np.empty(len(order))
        for own in (strata == k for k in np.unique(strata)):
            drawn[own] = rng.multinomial(int(cards[own].sum()), cards[own] / cards[own].sum())
        splits.append(Split((drawn / cards)[np.argsort(order)][unit] * weight, weight, repeat))
    return _usable(table, iter(splits))


def _stratified(table: Table, folds: int, rng: np.random.Generator) -> Iterator[Floats]:
    unit, order, weight, cards = _lined_up(table, rng)
    position = np.argsort(order)[unit]
    return (share[position] * weight for share in deal(cards, folds))


def _lined_up(table: Table, rng: np.random.Generator) -> tuple[Ints, Ints, Floats, Floats]:
    """Each row's unit; the units in a random order within class and size; the rows' weights;
    and, in that order, the pieces into which each unit may be divided.
    """
    unit = pd.factorize(table.unit)[0]
    sizes = np.bincount(unit)
    order = np.lexsort((rng.permutation(len(sizes)), -sizes, _strata(table, unit)))
    cards = np.ones(len(sizes))
    cards[unit] = np.where(table.rows["whole"], 1.0, np.maximum(np.floor(table.weight), 1.0))
    return unit, order, table.weight, cards[order]


def _strata(table: Table, unit: Ints) -> Ints:
    """A unit counts towards its rarest class. Ties go by row order, so names do not matter."""
    seen = pd.factorize(table.y)[0]
    rarity = np.argsort(np.argsort(np.bincount(seen, table.weight), kind="stable"))
    strata = np.full(unit.max() + 1, len(rarity))
    np.minimum.at(strata, unit, rarity[seen])
    return strata


def _out_of_time(table: Table, starts: Floats, rng: np.random.Generator) -> Iterator[Split]:
    time, unit = table.rows["time"].to_numpy(), pd.factorize(table.unit)[0]
    cuts = np.unique(np.quantile(time, starts, weights=table.weight, method="inverted_cdf"))
    cuts = cuts[cuts < time.max()]
    if not len(cuts):
        cuts = np.unique(time)[-2:-1]
    for cut, end in zip(cuts, [*cuts[1:], np.inf], strict=False):
        before, after = time <= cut, (time > cut) & (time <= end)
        # A unit with rows on both sides must give up one. A third are kept for testing.
        both = (np.bincount(unit, before) > 0) & (np.bincount(unit, after) > 0)
        tested = rng.permutation(len(both)) % 3 == 0
        train, test = before & ~(both & tested)[unit], after & ~(both & ~tested)[unit]
        yield Split(table.weight * train, table.weight * test)


def _rest(table: Table, test: Floats) -> Floats:
    return np.where(test < table.weight * (1 - 1e-12), table.weight - test, 0.0)


def _usable(table: Table, splits: Iterator[Split]) -> list[Split]:
    """Training needs every class, which an early period may lack."""
    present = table.class_weights > 0
    usable = [
        split
        for split in splits
        if split.test.any() and np.bincount(table.y, split.train, len(present))[present].all()
    ]
    if not usable:
        raise UserError(
            f"{table.source}: no split leaves rows to test and every class to train on. "
            "Look at data.time and data.group, or set validation=none and a penalty.strength."
        )
    return usable
