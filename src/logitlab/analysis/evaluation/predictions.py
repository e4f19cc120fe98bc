"""Predicted probabilities are kept beside the true classes, with what is needed to score them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from logitlab.analysis.fitting.errors import survey_design
from logitlab.arrays import Floats, Ints, Mask
from logitlab.data.table import SURVEY_DESIGN, Table, observations_of
from logitlab.model.inference.sandwich import Strata

# This many blocks give a steady standard error, and are few enough to store with every run.
BLOCKS = 40
SMALLEST_PROBABILITY = 1e-290  # A float loses digits below this, so logarithms are added instead.


@dataclass(frozen=True)
class Predictions:
    """The log-probability of each class for some rows.

    `rows` has these columns:

    y       the position of the true class
    weight  the row's count of observations, times any `sampling_weight`, which is then a column
    unit    the subject to which the row belongs
    whole   whether the row's observations depend on each other and on the rest of the unit
    stratum, sampling_unit, stratum_units  a survey's design, only with `data.strata`
    time    the row's time, only in training with `data.time`
    offset  the row's offset, only with `data.offset`
    ordered a column only if the classes have an order
    repeat  the repeat of the validation that predicted the row
    fold    the fold that predicted the row
    drawn   under the bootstrap, the weight with which the row was drawn for training
    """

    log_p: Floats  # (classes, rows)
    rows: pd.DataFrame

    @classmethod
    def of(
        cls,
        log_p: Floats,
        table: Table,
        *,
        repeat: int = 0,
        fold: int = 0,
        drawn: Floats | float = 0.0,
    ) -> "Predictions":
        """Pair one model's log-probabilities with the rows of the table that it predicted."""
        rows = table.rows.filter(
            ["y", "weight", "unit", "whole", "sampling_weight", "time", "offset", *SURVEY_DESIGN]
        )
        if table.schema.has_order:
            rows = rows.assign(ordered=True)
        return cls(log_p, rows.assign(repeat=repeat, fold=fold, drawn=drawn))

    @classmethod
    def joined(cls, parts: list["Predictions"]) -> "Predictions":
        log_p = np.hstack([part.log_p for part in parts])
        rows = pd.concat([part.rows for part in parts])
        return cls(log_p, rows)

    @property
    def is_binary(self) -> bool:
        return len(self.log_p) == 2

    @property
    def has_order(self) -> bool:
        return "ordered" in self.rows

    @property
    def has_strata(self) -> bool:
        return "stratum" in self.rows

    @cached_property
    def has_subjects(self) -> bool:
        """Say whether any observations of one repeat depend on each other."""
        repeat = self.rows["repeat"].to_numpy()
        is_dependent = self.rows["whole"].to_numpy() & (repeat == repeat[:1])
        has_counts = (self.observations[is_dependent].round() > 1).any()
        return bool(has_counts or np.bincount(self._unit_numbers[is_dependent]).max(initial=0) > 1)

    @cached_property
    def independent_observations(self) -> float:
        """This counts each subject once, and each counted row by its count."""
        is_whole = self.rows["whole"].to_numpy()
        subjects = np.count_nonzero(np.bincount(self._unit_numbers[is_whole]))
        return float(subjects + self.weight[~is_whole].sum())

    @property
    def scored_classes(self) -> list[int]:
        """Of two classes, the event is scored. Of several, each is scored against the rest."""
        return [1] if self.is_binary else list(range(len(self.log_p)))

    @property
    def are_counts(self) -> bool:
        """Say whether the weights count observations, and are not sampling weights."""
        return "sampling_weight" not in self.rows

    @property
    def has_whole_counts(self) -> bool:
        """Say whether every weight is a whole number, which sampling weights are not."""
        return bool(np.allclose(self.weight, self.weight.round(), atol=0))

    @cached_property
    def y(self) -> Ints:
        return self.rows["y"].to_numpy()

    @cached_property
    def weight(self) -> Floats:
        return self.rows["weight"].to_numpy()

    @property
    def observations(self) -> Floats:
        """Return how many observations each row holds, whatever their sampling weight."""
        return observations_of(self.rows)

    @cached_property
    def p(self) -> Floats:
        """The probabilities are shaped (classes, rows)."""
        return np.exp(self.log_p)

    @cached_property
    def losses(self) -> Floats:
        """Each row's log-loss is minus the log-probability of its true class."""
        return -self.log_p[self.y, np.arange(len(self.y))]

    def log_odds(self, k: int) -> Floats:
        """Return each row's log-odds of class `k` against all other classes together."""
        if self.is_binary:
            return self.log_p[k] - self.log_p[1 - k]
        of_others = self.p[:k].sum(axis=0) + self.p[k + 1 :].sum(axis=0)
        log_of_others = np.log(np.maximum(of_others, SMALLEST_PROBABILITY))
        is_tiny = of_others < SMALLEST_PROBABILITY
        other_classes = np.delete(self.log_p[:, is_tiny], k, axis=0)
        log_of_others[is_tiny] = np.logaddexp.reduce(other_classes, axis=0)
        return self.log_p[k] - log_of_others

    def where(self, keep: Mask | pd.Series) -> "Predictions":
        mask = np.asarray(keep)
        return Predictions(self.log_p[:, mask], self.rows[mask])

    def take(self, positions: Ints) -> "Predictions":
        return Predictions(self.log_p[:, positions], self.rows.iloc[positions])

    def repeats(self) -> Iterator["Predictions"]:
        """Yield the predictions of each repeat of the validation, or of each bootstrap resample."""
        if self.rows["repeat"].min() == self.rows["repeat"].max():
            yield self
            return
        for positions in self.rows.groupby("repeat").indices.values():
            yield self.take(positions)

    def as_drawn(self) -> "Predictions":
        """Return the rows of a bootstrap resample, each with the weight that it had in training."""
        resample = self.where(self.rows["drawn"] > 0)
        return Predictions(resample.log_p, resample.rows.assign(weight=resample.rows["drawn"]))

    def variance(self, influence: Floats) -> float:
        """Return the variance of a statistic that each observation moves by `influence`.

        Independent observations add their squared influences. The observations of one unit are
        not independent, so their influences are summed before they are squared.
        """
        return max(float(self.covariance(influence[None])[0, 0]), 0.0)

    def covariance(self, influences: Floats) -> Floats:
        """Return the covariance of several statistics, whose influences are (statistics, rows)."""
        if self.has_strata:
            units, strata = self._design
            of_units = [np.bincount(units, self.weight * influence) for influence in influences]
            return strata.covariance(np.transpose(of_units))
        factors, shared_rows, units = self._dependence
        of_shared_rows = self.weight[shared_rows] * influences[:, shared_rows]
        sums = np.array([np.bincount(units, influence) for influence in of_shared_rows])
        return (factors * influences) @ influences.T + sums @ sums.T

    @property
    def design_df(self) -> int:
        """Count the degrees of freedom of a variance within strata.

        A stratum loses one for its mean, unless some of its units are not among these rows.
        A single unit shows nothing of how units vary, and so has none.
        """
        _, strata = self._design
        if len(strata.stratum) == 1:
            return 0
        is_whole = np.bincount(strata.stratum)[strata.stratum] == strata.units_drawn
        means = np.unique(strata.stratum[is_whole & (strata.units_drawn > 1)])
        return len(strata.stratum) - len(means)

    @cached_property
    def _design(self) -> tuple[Ints, Strata]:
        return survey_design(self.rows)

    @cached_property
    def _dependence(self) -> tuple[Floats, Ints, Ints]:
        """Return the factor of each squared influence, the rows that share units, and those units.

        The factor is a count of independent observations, or the square of a whole row's weight.
        It is 0 for a row that shares its unit.
        """
        is_whole = self.rows["whole"].to_numpy()
        unit = self._unit_numbers
        shared_rows = np.flatnonzero(is_whole & (np.bincount(unit)[unit] > 1))
        factors = np.where(is_whole, self.weight**2, self.weight)
        factors[shared_rows] = 0
        return factors, shared_rows, unit[shared_rows]

    def block_losses(self) -> Floats:
        """Split the mean log-loss into a sum over independent blocks of units.

        Two runs on the same folds can then be compared block by block, and no row need be kept.
        """
        row_numbers = np.arange(len(self.y))
        block = np.where(self.rows["whole"], self._unit_numbers, row_numbers) % BLOCKS
        return np.bincount(block, self.weight * self.losses) / self.weight.sum()

    @cached_property
    def _unit_numbers(self) -> Ints:
        return pd.factorize(self.rows["unit"].to_numpy())[0]
