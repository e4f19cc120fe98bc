"""A profile records how the training rows are spread over one column.

No score depends on a profile. The test for drift compares new rows with it, and the report takes
a column's typical values from it.
"""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from logitlab.arrays import Floats, Ints
from logitlab.features.quantiles import known_values, quantiles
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
from logitlab.table.schema import Schema
from logitlab.table.table import Table

ROWS_TO_COUNT_BY_EDGE = 2000  # With fewer, one search is quicker than a comparison for each decile.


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
        """Return each value's bin."""
        bins = np.searchsorted(self.deciles, values)
        return np.where(np.isnan(values), self.bin_count - 1, bins)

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


def learn_profiles(table: Table, recipe: Recipe) -> dict[str, Profile]:
    """Return the profile of each number, date and category."""
    profiles = {}
    for column in table.schema.columns:
        if column.kind in NUMERIC_KINDS:
            profiles[column.name] = _number_profile(table, column.name)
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


def _number_profile(table: Table, column: str) -> Profile:
    values, weight = known_values(table, column)
    tenths = quantiles(values, weight, np.arange(11) / 10)
    spread = Spread(
        low=float(tenths[0]),
        median=float(tenths[5]),
        high=float(tenths[10]),
        deciles=np.unique(tenths[1:10]).tolist(),
    )
    if len(table) >= ROWS_TO_COUNT_BY_EDGE and (table.weight == 1).all():
        counts: np.ndarray = spread.counts(table.numbers[column])
    else:
        counts = np.bincount(spread.bins(table.numbers[column]), table.weight, spread.bin_count)
    return Profile(shares=shares_of(counts), spread=spread)


def _category_profile(table: Table, recipe: Recipe, column: str, level_count: int) -> Profile:
    """Start from the table's counts, which cover all rows even if the table is a sample."""
    value_counts, gaps = table.level_counts(column)
    each_value = pd.DataFrame({column: pd.Categorical([*value_counts.index, None])})
    bins = recipe.level_codes(column, each_value)
    counts = np.bincount(bins, [*value_counts, gaps], level_count + 1)
    return Profile(shares=shares_of(counts), spread=None)
