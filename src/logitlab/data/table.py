"""The typed table holds the rows as the user gave them, never imputed or scaled."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints, Mask
from logitlab.data.labels import in_order
from logitlab.data.read_log import ReadLog
from logitlab.data.schema import Record, Schema
from logitlab.files import read_json, replacing, write_json

# Up to this many rows, copying all numbers at once is quicker than asking pandas for each column.
MOST_ROWS_TO_COPY = 2000
# A few subjects, such as ten clinics, cannot give five to each level. A tenth of them is enough.
LARGEST_SHARE_OF_SUBJECTS_NEEDED = 0.1
SURVEY_DESIGN = ("stratum", "sampling_unit", "stratum_units")  # columns of a table's rows


class Totals(Record):
    """Totals count the observations in all rows of the data, of which a table may hold fewer."""

    classes: list[float]  # by weight
    class_counts: list[float]  # which differ from those only under sampling weights
    levels: dict[str, dict[str, float]]  # by column and level
    gaps: dict[str, float]  # by column
    exceeds_table: bool  # whether the table lacks any of these rows


def observations_of(rows: pd.DataFrame) -> Floats:
    """Return how many observations each row holds: its weight, without any sampling weight."""
    weight = rows["weight"].to_numpy()
    if "sampling_weight" not in rows:
        return weight
    return weight / rows["sampling_weight"].to_numpy()


def subjects_needed(subjects: Ints, fewest: int) -> int:
    """Return how many of these subjects must share a value before a result may name it."""
    affordable = int(LARGEST_SHARE_OF_SUBJECTS_NEEDED * len(pd.unique(subjects)))
    return min(fewest, max(2, affordable))


def has_enough_subjects(codes: Ints, size: int, subjects: Ints, fewest: int) -> Mask:
    """Say for each of `size` codes whether enough subjects have it. A gap has the code -1."""
    pairs = pd.unique((subjects.astype(np.int64) * size + codes)[codes >= 0])
    return np.bincount(pairs % max(size, 1), minlength=size) >= subjects_needed(subjects, fewest)


def float_columns(features: pd.DataFrame) -> dict[str, Floats]:
    """Return the columns of numbers, dates and pixels as arrays, which must not be changed."""
    floats = features.select_dtypes(np.float64)
    if len(floats) > MOST_ROWS_TO_COPY:
        return {str(name): column.to_numpy() for name, column in floats.items()}
    return dict(zip(floats.columns.tolist(), floats.to_numpy().T, strict=True))


def without_codes(values: Floats, special: Sequence[float]) -> Floats:
    """Return the values with NaN in place of these codes."""
    return np.where(np.isin(values, special), np.nan, values) if special else values


@dataclass(frozen=True)
class Table:
    """A table's `features` and `rows` are both indexed by the row's number in the file.

    `rows` has these columns:

    y       the position of the row's class in schema.classes
    weight  the row's weight in a fit: a count of observations, times any sampling weight
    unit    a number shared by rows that validation keeps together: a subject's rows, or copies
    whole   whether the row's weight must stay in one fold
    subject the number of the row's subject, only in training and if a column names subjects
    stratum, sampling_unit, stratum_units  a survey's design, only with `data.strata`
    offset  a known part of the row's log-odds, only with `data.offset`; `features` has it too
    time    the row's time, only with `data.time`
    trials  the trials of the file's row, only with `data.trials`; such a row becomes up to two
    sampling_weight  the weight of one observation, with a mean of 1, only for sampling weights
    """

    source: str  # the file's name, for messages
    schema: Schema
    features: pd.DataFrame
    rows: pd.DataFrame
    read_log: ReadLog
    all_rows: Totals | None = None  # None if the table's own rows are all that there is to count

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def y(self) -> Ints:
        return self.rows["y"].to_numpy()

    @cached_property
    def weight(self) -> Floats:
        return self.rows["weight"].to_numpy()

    @property
    def offset(self) -> Floats | None:
        return self.rows["offset"].to_numpy() if "offset" in self.rows else None

    @cached_property
    def numbers(self) -> dict[str, Floats]:
        """Return each column of numbers, dates or pixels by its name. A gap is NaN."""
        return float_columns(self.features)

    @cached_property
    def special(self) -> dict[str, tuple[float, ...]]:
        """Return the special codes of each column that has any."""
        return {column.name: column.special for column in self.schema.columns if column.special}

    def amounts(self, name: str) -> Floats:
        """Return a column of `numbers` with NaN in place of its special codes too."""
        return without_codes(self.numbers[name], self.special.get(name, ()))

    @cached_property
    def observations(self) -> Floats:
        """Return how many observations each row holds, whatever their sampling weight."""
        return observations_of(self.rows)

    @property
    def file_features(self) -> pd.DataFrame:
        """Return the predictors with each row of the file once, also under `data.trials`."""
        if not self.schema.trials:
            return self.features
        return self.features[~self.features.index.duplicated()]

    @property
    def unit(self) -> Ints:
        return self.rows["unit"].to_numpy()

    @cached_property
    def unit_numbers(self) -> Ints:
        """Return each row's unit, with the units numbered from 0 as they first appear."""
        return pd.factorize(self.unit)[0]

    @property
    def subjects(self) -> Ints | None:
        return self.rows["subject"].to_numpy() if "subject" in self.rows else None

    @property
    def has_time(self) -> bool:
        return "time" in self.rows

    @cached_property
    def class_weights(self) -> Floats:
        """Return the weight of each class in this table's own rows."""
        return np.bincount(self.y, self.weight, len(self.schema.classes)).astype(float)

    @cached_property
    def class_counts(self) -> Floats:
        """Return the observations of each class in all rows of the data."""
        if self.all_rows:
            return np.array(self.all_rows.class_counts)
        return np.bincount(self.y, self.observations, len(self.schema.classes)).astype(float)

    @cached_property
    def design_effect(self) -> float:
        """Return how much weight is worth one independent observation (Kish, 1965).

        It allows for unequal sampling weights, as well as for the units.
        """
        weight_effect = np.average(self.weight / self.observations, weights=self.weight)
        return float(weight_effect) * self.cluster_effect

    @cached_property
    def cluster_effect(self) -> float:
        """Return how many observations are worth one independent one.

        It grows with the size of the units and with the outcome's correlation inside them.
        """
        unit = self.unit_numbers
        unit_count = unit.max() + 1
        observations = self.observations.sum()
        if unit_count in (1, len(self)) or observations <= unit_count:
            return 1.0
        is_event = self.y == np.bincount(self.y, self.observations).argmin()
        sizes = np.bincount(unit, self.observations)
        events = np.bincount(unit, self.observations * is_event)
        event_rate = events.sum() / observations
        overall_variance = event_rate * (1 - event_rate)
        if not overall_variance:
            return 1.0
        variance_within = (events - events**2 / sizes).sum() / (observations - unit_count)
        correlation = np.clip(1 - variance_within / overall_variance, 0, 1)
        # A unit that may be divided among folds is a count of independent observations.
        is_whole = np.bincount(unit, self.rows["whole"]) > 0
        independent = np.where(is_whole, 1.0, sizes).sum()
        return float(1 + (observations / independent - 1) * correlation)

    @property
    def totals(self) -> Floats:
        """Return the weight of each class in all rows of the data."""
        if self.all_rows:
            return np.array(self.all_rows.classes)
        return self.class_weights

    @property
    def is_sample(self) -> bool:
        """Say whether the data have more rows than this table holds."""
        return self.all_rows is not None and self.all_rows.exceeds_table

    @property
    def effective_counts(self) -> Floats:
        """Return the independent observations of each class."""
        return self.class_counts / self.cluster_effect

    def level_counts(self, name: str) -> tuple[pd.Series, float]:
        """Return the observations of each level of a category, and the number of its gaps."""
        if name not in self._level_counts:
            self._level_counts[name] = self._count_levels(name)
        return self._level_counts[name]

    def common_levels(self, name: str, fewest: int) -> Mask:
        """Mark the levels of `level_counts` that have enough rows and subjects to name nobody."""
        counts, _ = self.level_counts(name)
        is_common = (counts.to_numpy() > 0) & (counts.to_numpy() >= fewest)
        if self.subjects is None or fewest == 1:
            return is_common
        values = self.features[name].cat
        codes = values.codes.to_numpy()
        is_shared = has_enough_subjects(codes, len(values.categories), self.subjects, fewest)
        return is_common & counts.index.isin(values.categories[is_shared])

    @cached_property
    def _level_counts(self) -> dict[str, tuple[pd.Series, float]]:
        return {}

    def _count_levels(self, name: str) -> tuple[pd.Series, float]:
        if self.all_rows:
            by_level = pd.Series(self.all_rows.levels.get(name, {}), dtype=float)
            known = next(column.levels for column in self.schema.columns if column.name == name)
            levels = [*known, *in_order(by_level.index.difference(known))]
            ordered = by_level[[level for level in levels if level in by_level.index]]
            return ordered, self.all_rows.gaps.get(name, 0.0)
        values = self.features[name].cat
        bins = np.add(values.codes.to_numpy(), 1, dtype=np.intp)  # A gap has the code -1.
        counts = np.bincount(bins, self.observations, len(values.categories) + 1)
        return pd.Series(counts[1:], values.categories), counts[0]

    def weighted(self, weight: Floats) -> Self:
        """Return the rows that have a positive new weight. Every resample is made this way."""
        kept = np.flatnonzero(weight > 0)
        rows = self.rows.take(kept).assign(weight=weight[kept])
        return replace(self, features=self.features.take(kept), rows=rows)

    def without(self, names: Collection[str]) -> Self:
        """Drop these predictors. As after `data.exclude`, settings then pass over them."""
        if not names:
            return self
        return replace(
            self,
            schema=self.schema.without(names),
            features=self.features.drop(columns=list(names)),
            read_log=self.read_log.model_copy(
                update={"excluded": [*self.read_log.excluded, *names]}
            ),
        )

    def save(self, folder: Path) -> None:
        for name, frame in ("features", self.features), ("rows", self.rows):
            with replacing(folder / f"{name}.parquet") as draft:
                frame.to_parquet(draft, index=True)
        description = {
            "source": self.source,
            "schema": self.schema.model_dump(),
            "read_log": self.read_log.model_dump(),
            "all_rows": self.all_rows.model_dump() if self.all_rows else None,
        }
        write_json(folder / "table.json", description)

    @classmethod
    def load(cls, folder: Path) -> Self:
        description = read_json(folder / "table.json")
        all_rows = description["all_rows"]
        return cls(
            source=description["source"],
            schema=Schema(**description["schema"]),
            features=pd.read_parquet(folder / "features.parquet"),
            rows=pd.read_parquet(folder / "rows.parquet"),
            read_log=ReadLog(**description["read_log"]),
            all_rows=Totals(**all_rows) if all_rows else None,
        )
