"""A risk difference is the mean change in probability when one column changes in every row.

Its error comes from the delta method: the gradient by the coefficients, on both sides of their
covariance. The change goes through the recipe, so splines and products move with the column.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Floats, Ints, Matrix, dense
from logitlab.explanation.predictors import Predictor
from logitlab.explanation.rubin import Intervals, pool
from logitlab.fitting.design import Design
from logitlab.model.losses import log_softmax
from logitlab.model.products import column_sums, logits

# Each term takes a pass over the rows. Above this many cells in all, a sample is averaged.
MOST_WORK = 3e8
FEWEST_SAMPLED_ROWS = 2000


@dataclass(frozen=True)
class _Risks:
    """These are the probabilities of every class but the first, in one state of the rows."""

    by_row: Floats  # (logits, rows)
    gradient: Floats  # of their means: (logits, coefficients)


@dataclass(frozen=True)
class _Population:
    """These are the rows over which the risks are averaged, under one completion's fit."""

    X: Matrix
    share: Floats  # of each row in the mean
    beta: Floats
    z: Floats

    def risks(self, terms: Ints, states: Iterator[Floats]) -> Iterator[_Risks]:
        """Yield the risks with the terms set to each state, which has one row or one for each."""
        slopes = self.beta[:, 1 + terms]
        z_of_others = self.z - (self.X[:, terms] @ slopes.T).T
        count = len(self.beta)
        for state in states:
            z = z_of_others + slopes @ state.T
            p = np.exp(log_softmax(np.vstack([np.zeros(z.shape[1]), z])))[1:]
            # The derivative of class k's probability by logit j is p_k ([k = j] - p_j).
            by_logit = p[:, None] * (np.eye(count)[:, :, None] - p) * self.share
            by_logit = by_logit.reshape(count * count, -1)
            by_intercept = by_logit.sum(axis=1, keepdims=True)
            by_term = column_sums(by_logit, self.X)
            by_term[:, terms] = by_intercept * state if len(state) == 1 else by_logit @ state
            yield _Risks(p, np.hstack([by_intercept, by_term]).reshape(count, -1))


class RiskDifferences:
    """This collects each term's risk differences in each completion."""

    def __init__(self, predictors: dict[str, Predictor], seed: int) -> None:
        self.predictors = predictors
        self.seed = seed
        self.sampled_rows = 0  # zero if all rows are averaged
        self._draws: list[Floats] = []
        self._variances: list[Floats] = []

    def add(self, completed: Design, beta: Floats, covariance: Floats) -> None:
        table = completed.table
        rows = self._sample(completed, len(beta))
        X = completed.X[rows]
        share = table.weight[rows] / table.weight[rows].sum()
        population = _Population(X, share, beta, logits(X, beta))
        # A mean over a sample misses that of all rows, and the intervals allow for that.
        unsampled_share = max(1 - table.weight[rows].sum() / table.totals.sum(), 0.0)

        differences = np.full(beta.shape, np.nan)
        sampling_variances = np.zeros(beta.shape)
        gradients = np.zeros((*beta.shape, beta.size))
        for predictor in self.predictors.values():
            for term, before, after in self._changes(predictor, completed, rows, population):
                by_row = after.by_row - before.by_row
                mean = by_row @ share
                differences[:, 1 + term] = mean
                sampling_variances[:, 1 + term] = (by_row - mean[:, None]) ** 2 @ share**2
                gradients[:, 1 + term] = after.gradient - before.gradient
        variances = np.vecdot(gradients @ covariance, gradients)
        variances += unsampled_share * sampling_variances
        self._draws.append(differences)
        self._variances.append(np.where(np.isnan(differences), np.nan, variances))

    def intervals(self, df: Floats) -> Intervals:
        """Return the differences as (logits, 1 + terms), with NaN for a term that has none."""
        return pool(np.array(self._draws), np.mean(self._variances, axis=0), df)

    def _sample(self, design: Design, logit_count: int) -> Ints | slice:
        """Choose the rows to average. The seed gives every completion the same ones."""
        count = len(design.table)
        work_a_row = design.X.size / count * len(design.terms) * logit_count**2
        most_rows = max(FEWEST_SAMPLED_ROWS, int(MOST_WORK / work_a_row))
        if count <= most_rows:
            self.sampled_rows = count if design.table.is_sample else 0
            return slice(None)
        self.sampled_rows = most_rows
        return np.sort(np.random.default_rng(self.seed).choice(count, most_rows, replace=False))

    def _changes(
        self, predictor: Predictor, completed: Design, rows: Ints | slice, population: _Population
    ) -> Iterator[tuple[int, _Risks, _Risks]]:
        """Yield each of the column's main terms, with the risks before and after its change."""
        if not predictor.levels:
            for term in predictor.terms_of_kind("indicator"):  # of the gaps in a number
                before, after = population.risks(
                    np.array([term]), iter(np.arange(2.0)[:, None, None])
                )
                yield term, before, after
        main_terms = predictor.terms_of_kind("indicator" if predictor.levels else "number")
        if predictor.lacks_products or not len(main_terms):
            return

        if predictor.levels:
            levels = [0, *(predictor.level_of(term) for term in main_terms)]
            settings = np.array(levels, float)[:, None]
        elif predictor.is_flag:
            settings = np.array([[0.0], [1.0]])
        else:
            observed = dense(population.X[:, main_terms])[:, 0]
            settings = np.array([observed, observed + predictor.per])

        partners = {
            name: self.predictors[name].values(completed, rows) for name in predictor.partners
        }
        if partners or settings.shape[1] > 1:
            states = (predictor.encode({**partners, predictor.name: each}) for each in settings)
        else:  # Each state is one row, so one run of the recipe makes them all.
            states = (state[None] for state in predictor.encode({predictor.name: settings[:, 0]}))
        risks = population.risks(predictor.moving_terms, states)
        before = next(risks)
        for term, after in zip(main_terms, risks, strict=True):
            yield term, before, after
