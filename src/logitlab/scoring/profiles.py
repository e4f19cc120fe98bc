"""A profile records how the training rows are spread over one column.

No score depends on a profile. The test for drift compares new rows with it, and the report takes
a column's typical values from it.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from logitlab.arrays import Floats, Ints
from logitlab.data.schema import Schema
from logitlab.data.table import Table
from logitlab.features.quantiles import in_batches, known_values, quantiles
from logitlab.features.recipe import Recipe
from logitlab.features.step import NUMERIC_KINDS
from logitlab.features.stored import (
    SHARE_TOLERANCE,
    Share,
    Stored,
    is_increasing,
    require,
    shares_of,
)

TENTHS = np.arange(11) / 10
# Later digits differ between processors and batches, and would part rows that have one score.
SCORE_DECIMALS = 8


class Spread(Stored):
    """The quantiles of a column of numbers or dates."""

    low: float
    median: float
    high: float
    deciles: list[float]  # equal ones are listed once

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        require(bool(self.deciles) and is_increasing(self.deciles), "the deciles do not increase")
        require(self.low <= self.median <= self.high, "the median is not between low and high")
        return self

    @property
    def bin_count(self) -> int:
        """There is a bin up to each decile, one above the last, and one for the gaps."""
        return len(self.deciles) + 2

    def bins(self, values: Floats) -> Ints:
        """Return each value's bin. For so few bins, comparing is far quicker than searching."""
        bins = (values > np.array(self.deciles)[:, None]).sum(axis=0, dtype=np.int8)
        return np.where(np.isnan(values), self.bin_count - 1, bins.astype(np.int64))

    def counts(self, values: Floats) -> Ints:
        """Return the number of values in each bin, without finding the bin of each."""
        gaps = np.count_nonzero(np.isnan(values))
        above = [np.count_nonzero(values > decile) for decile in self.deciles]
        return np.append(-np.diff([len(values) - gaps, *above, 0]), gaps)


class Profile(Stored):
    """The share of the training rows in each bin.

    A number's bins are those of its spread. A category has no spread: its bins are its levels,
    and one more for the rows in none of them.
    """

    shares: list[Share]
    spread: Spread | None

    @model_validator(mode="after")
    def _shares_are_whole(self) -> Self:
        require(abs(sum(self.shares) - 1) <= SHARE_TOLERANCE, "the shares do not add up to 1")
        return self


class ScoreProfile(Stored):
    """How the scores were spread in training.

    Of two classes, the bins are deciles of the event's probability. Of more, they are the
    predicted classes.
    """

    profile: Profile
    threshold: Share
    share_flagged: Share | None  # at that threshold; several classes have none

    @classmethod
    def of(cls, probabilities: Floats, weight: Floats, threshold: float) -> Self:
        """Learn it from probabilities shaped (classes, rows)."""
        if len(probabilities) > 2:
            counts = np.bincount(probabilities.argmax(axis=0), weight, len(probabilities))
            profile = Profile(shares=shares_of(counts), spread=None)
            return cls(profile=profile, threshold=threshold, share_flagged=None)
        scores = probabilities[1].round(SCORE_DECIMALS)
        spread = _spread(quantiles(scores, weight, TENTHS).round(SCORE_DECIMALS))
        counts = np.bincount(spread.bins(scores), weight, spread.bin_count)
        _, flagged = shares_of(np.bincount(probabilities[1] >= threshold, weight, 2))
        profile = Profile(shares=shares_of(counts), spread=spread)
        return cls(profile=profile, threshold=threshold, share_flagged=flagged)

    def counts(self, probabilities: Floats) -> Ints:
        """Count new rows in the same bins."""
        if spread := self.profile.spread:
            return spread.counts(probabilities[1].round(SCORE_DECIMALS))
        return np.bincount(probabilities.argmax(axis=0), minlength=len(probabilities))


def learn_profiles(table: Table, recipe: Recipe) -> dict[str, Profile]:
    """Return the profile of each number, date and category."""
    numbers = [column.name for column in table.schema.columns if column.kind in NUMERIC_KINDS]
    of_numbers: dict[str, Profile] = {}
    for names, amounts in in_batches(table, numbers):
        of_numbers |= zip(names, _number_profiles(table, names, amounts), strict=True)
    profiles = {}
    for column in table.schema.columns:
        if column.name in of_numbers:
            profiles[column.name] = of_numbers[column.name]
        elif levels := recipe.levels(column.name):
            profiles[column.name] = _category_profile(table, recipe, column.name, len(levels))
    return profiles


def check_profiles(profiles: dict[str, Profile], schema: Schema, recipe: Recipe) -> None:
    """Raise a ValueError unless each number, date and category has a profile that suits it."""
    bin_counts = {}
    for column in schema.columns:
        profile = profiles.get(column.name)
        spread = profile.spread if profile else None
        is_number = column.kind in NUMERIC_KINDS
        require(is_number == bool(spread), f'the profile of "{column.name}" does not suit its kind')
        if spread:
            bin_counts[column.name] = spread.bin_count
        elif levels := recipe.levels(column.name):
            bin_counts[column.name] = len(levels) + 1
    share_counts = {name: len(profile.shares) for name, profile in profiles.items()}
    require(share_counts == bin_counts, "the profiles do not have one share for each bin")


def _spread(tenths: Floats) -> Spread:
    low, *deciles, high = tenths.tolist()
    return Spread(low=low, median=deciles[4], high=high, deciles=sorted(set(deciles)))


def _number_profiles(table: Table, names: list[str], amounts: Floats) -> Iterator[Profile]:
    """Profile a batch of columns. A special code has no say in the bins, but is counted in them."""
    known, weight = amounts, table.weight
    if np.isnan(amounts).any():
        values, weight = known_values(table, names[0])
        known = values[None]
    tenths = quantiles(known, weight, TENTHS)
    for name, of_column in zip(names, tenths, strict=True):
        spread = _spread(of_column)
        counts = np.bincount(spread.bins(table.numbers[name]), table.weight, spread.bin_count)
        yield Profile(shares=shares_of(counts), spread=spread)


def _category_profile(table: Table, recipe: Recipe, column: str, level_count: int) -> Profile:
    """Start from the table's counts, which cover all rows even if the table is a sample."""
    value_counts, gaps = table.level_counts(column)
    each_value = pd.DataFrame({column: pd.Categorical([*value_counts.index, None])})
    bins = recipe.level_codes(column, each_value)
    counts = np.bincount(bins, [*value_counts, gaps], level_count + 1)
    return Profile(shares=shares_of(counts), spread=None)
