"""A risk difference is the mean change in probability when one column changes in every row.

Its error comes from the delta method: the gradient by the coefficients, on both sides of their
covariance. The change goes through the recipe, so splines and products move with the column.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from logitlab.arrays import Floats, Ints, Matrix, dense
from logitlab.explanation.completed import Completed
from logitlab.explanation.predictors import Predictor
from logitlab.explanation.rubin import Intervals, pool
from logitlab.fitting.design import Design
from logitlab.model.losses import LARGEST_EXPONENT, log_softmax
from logitlab.model.products import column_sums, logits

# Each term needs the risk of every row. Above this many cells in all, a sample is averaged.
MOST_WORK = 3e8
FEWEST_SAMPLED_ROWS = 2000
# One product with X serves as many levels as have this many derivatives, which fit the cache.
DERIVATIVES_AT_ONCE = 400_000
MOST_DENSE_CELLS = 4_000_000  # Up to here, those products are quicker with a dense X.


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
        at_once = max(1, DERIVATIVES_AT_ONCE // (count * self.z.size))
        while batch := list(islice(states, at_once)):
            results = [self._probabilities(z_of_others + slopes @ state.T) for state in batch]
            gradients = self._by_coefficient(np.vstack([by_logit for _, by_logit in results]))
            by_state = zip(batch, results, np.split(gradients, len(batch)), strict=True)
            for state, (p, by_logit), gradient in by_state:
                if len(state) == 1:
                    gradient[:, 1 + terms] = gradient[:, :1] * state
                else:
                    gradient[:, 1 + terms] = by_logit @ state
                yield _Risks(p, gradient.reshape(count, -1))

    @cached_property
    def as_observed(self) -> _Risks:
        """These are the risks from which the step of every plain number starts."""
        p, by_logit = self._probabilities(self.z)
        return _Risks(p, self._by_coefficient(by_logit).reshape(len(p), -1))

    def after_step(self, term: int, step: float) -> _Risks:
        """Return the risks once one term has grown by this much in every row."""
        p, by_logit = self._probabilities(self.z + step * self.beta[:, [1 + term]])
        gradient = self._by_coefficient(by_logit)
        gradient[:, 1 + term] += step * gradient[:, 0]
        return _Risks(p, gradient.reshape(len(p), -1))

    def _probabilities(self, z: Floats) -> tuple[Floats, Floats]:
        """Return p, and each row's part in the derivative of each mean by each logit."""
        count = len(z)
        if count == 1:
            p = 1 / (1 + np.exp(np.minimum(-z, LARGEST_EXPONENT)))
            return p, p * (1 - p) * self.share
        p = np.exp(log_softmax(np.vstack([np.zeros(z.shape[1]), z])))[1:]
        # The derivative of class k's probability by logit j is p_k ([k = j] - p_j).
        parts = p * self.share
        by_logit = (parts[:, None] * -p).reshape(count * count, -1)
        by_logit[:: count + 1] += parts
        return p, by_logit

    def _by_coefficient(self, by_logit: Floats) -> Floats:
        return np.hstack([by_logit.sum(axis=1, keepdims=True), column_sums(by_logit, self.X)])


class RiskDifferences:
    """This collects each term's risk differences in each completion."""

    def __init__(self, predictors: dict[str, Predictor], seed: int) -> None:
        self.predictors = predictors
        self.seed = seed
        self.sampled_rows = 0  # zero if all rows are averaged
        self._draws: list[Floats] = []
        self._variances: list[Floats] = []

    def add(self, source: Design | Completed, beta: Floats, covariance: Floats) -> None:
        completed = self._sample(source, len(beta))
        weight = completed.table.weight
        share = weight / weight.sum()
        X = completed.X
        if X.shape[0] * X.shape[1] <= MOST_DENSE_CELLS:
            X = dense(X)
        population = _Population(X, share, beta, logits(X, beta))
        # A mean over a sample misses that of all rows, and the intervals allow for that.
        design = source if isinstance(source, Design) else source.design
        unsampled_share = max(1 - weight.sum() / design.table.totals.sum(), 0.0)

        differences = np.full(beta.shape, np.nan)
        sampling_variances = np.zeros(beta.shape)
        gradients = np.zeros((*beta.shape, beta.size))
        for predictor in self.predictors.values():
            for term, before, after in self._changes(predictor, completed, population):
                by_row = after.by_row - before.by_row
                mean = by_row @ share
                differences[:, 1 + term] = mean
                sampling_variances[:, 1 + term] = (by_row - mean[:, None]) ** 2 @ share**2
                gradients[:, 1 + term] = after.gradient - before.gradient
        gradients = gradients.reshape(beta.size, beta.size)  # one product is quicker than many
        variances = np.vecdot(gradients @ covariance, gradients).reshape(beta.shape)
        variances += unsampled_share * sampling_variances
        self._draws.append(differences)
        self._variances.append(np.where(np.isnan(differences), np.nan, variances))

    def intervals(self, df: Floats) -> Intervals:
        """Return the differences as (logits, 1 + terms), with NaN for a term that has none."""
        return pool(np.array(self._draws), np.mean(self._variances, axis=0), df)

    def _sample(self, source: Design | Completed, logit_count: int) -> Design:
        """Choose the rows to average. The seed gives every completion the same ones."""
        design = source if isinstance(source, Design) else source.design
        count = len(design.table) if isinstance(source, Design) else len(source.positions)
        work_a_row = (len(design.terms) * logit_count) ** 2
        most_rows = max(FEWEST_SAMPLED_ROWS, int(MOST_WORK / work_a_row))
        if count <= most_rows:
            self.sampled_rows = count if design.table.is_sample else 0
            return source if isinstance(source, Design) else source.take(np.arange(count))
        self.sampled_rows = most_rows
        rows = np.sort(np.random.default_rng(self.seed).choice(count, most_rows, replace=False))
        if isinstance(source, Completed):
            return source.take(rows)
        return design.reweighted(design.table.weight * np.bincount(rows, minlength=count))

    def _changes(
        self, predictor: Predictor, completed: Design, population: _Population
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
        elif len(predictor.moving_terms) == 1:
            (term,) = main_terms
            yield term, population.as_observed, population.after_step(term, predictor.per)
            return
        else:
            observed = dense(population.X[:, main_terms])[:, 0]
            settings = np.array([observed, observed + predictor.per])

        partners = {
            name: self.predictors[name].values_in(completed.table.features, completed.X)
            for name in predictor.partners
        }
        if partners or settings.shape[1] > 1:
            states = (predictor.encode({**partners, predictor.name: each}) for each in settings)
        else:  # Each state is one row, so one run of the recipe makes them all.
            states = (state[None] for state in predictor.encode({predictor.name: settings[:, 0]}))
        risks = population.risks(predictor.moving_terms, states)
        before = next(risks)
        for term, after in zip(main_terms, risks, strict=True):
            yield term, before, after
