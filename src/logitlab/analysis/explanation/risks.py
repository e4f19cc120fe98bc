"""A risk difference is the mean change in probability when one column changes in every row.

A risk ratio divides the same two mean probabilities.

Each error comes from the delta method: the gradient by the coefficients, on both sides of their
covariance. The change goes through the recipe, so splines and products move with the column.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from logitlab.analysis.explanation.completed import Completed
from logitlab.analysis.explanation.predictors import StudiedColumn
from logitlab.analysis.explanation.rubin import Intervals, pool
from logitlab.analysis.fitting.design import Design
from logitlab.arrays import Floats, Ints, Matrix, dense
from logitlab.model.linalg import TINY
from logitlab.model.losses import LARGEST_EXPONENT, log_softmax, logits

# Each term needs the risk of every row. Above this many cells in all, a sample is averaged.
MOST_WORK = 3e8
FEWEST_SAMPLED_ROWS = 2000
# One product with X serves as many states as have this many derivatives, which take 8 MB.
DERIVATIVES_AT_ONCE = 1_000_000
BASELINE = -1  # stands in place of a term, for a state from which the next terms' changes start
# Those products handle so many dense cells in the time of one stored cell, so a small X is copied.
DENSE_SPEED_UP = 10
MOST_DENSE_CELLS = 4_000_000


@dataclass(frozen=True)
class Risks:
    """Each array is (logits, 1 + terms), with NaN for a term that has no change of its own."""

    baseline: Floats  # the mean risk before the change
    difference: Intervals
    log_ratio: Intervals


@dataclass(frozen=True)
class _State:
    """This is a state of the rows in which some terms are set to, or raised by, these values."""

    z: Floats  # (logits, rows)
    terms: Ints
    values: Floats  # (1 or rows, terms)
    is_step: bool = False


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

    def with_terms_at(self, terms: Ints, settings: Iterable[Floats]) -> Iterator[_State]:
        """Yield a state for each setting of the terms, which has one row or one for each."""
        slopes = self.beta[:, 1 + terms]
        z_of_others = self.z - (self.X[:, terms] @ slopes.T).T
        for values in settings:
            yield _State(z_of_others + slopes @ values.T, terms, values)

    def after_step(self, term: int, step: float) -> _State:
        """Return the state in which one term has grown by this much in every row."""
        z = self.z + step * self.beta[:, [1 + term]]
        return _State(z, np.array([term]), np.array([[step]]), is_step=True)

    def risks(self, states: Iterator[tuple[int, _State]]) -> Iterator[tuple[int, _Risks]]:
        """Turn each state into its risks, and pass on the number that comes with it."""
        count = len(self.beta)
        at_once = max(1, DERIVATIVES_AT_ONCE // (count * self.z.size))
        by_logit = np.empty((at_once, count**2, len(self.share)))
        while batch := list(islice(states, at_once)):
            p = [self._probabilities(state.z, by_logit[k]) for k, (_, state) in enumerate(batch)]
            stacked = by_logit[: len(batch)].reshape(-1, len(self.share))
            gradients = np.hstack([stacked.sum(axis=1, keepdims=True), stacked @ self.X])
            for k, (number, state) in enumerate(batch):
                gradient = gradients[k * count**2 : (k + 1) * count**2]
                if state.is_step:
                    gradient[:, 1 + state.terms] += gradient[:, :1] * state.values
                elif len(state.values) == 1:
                    gradient[:, 1 + state.terms] = gradient[:, :1] * state.values
                else:
                    gradient[:, 1 + state.terms] = by_logit[k] @ state.values
                yield number, _Risks(p[k], gradient.reshape(count, -1))

    def _probabilities(self, z: Floats, by_logit: Floats) -> Floats:
        """Return p. Write each row's part in the derivative of each mean by each logit."""
        count = len(z)
        if count == 1:
            p = 1 / (1 + np.exp(np.minimum(-z, LARGEST_EXPONENT)))
        else:
            p = np.exp(log_softmax(np.vstack([np.zeros(z.shape[1]), z])))[1:]
        # The derivative of class k's probability by logit j is p_k ([k = j] - p_j).
        parts = p * self.share
        np.multiply(parts[:, None], -p, out=by_logit.reshape(count, count, -1))
        by_logit[:: count + 1] += parts
        return p


class RiskDifferences:
    """This collects each term's risk differences and risk ratios in each completion."""

    def __init__(self, predictors: dict[str, StudiedColumn], seed: int) -> None:
        self.predictors = predictors
        self.seed = seed
        self.sampled_rows = 0  # zero if all rows are averaged
        self._baselines: list[Floats] = []
        self._draws: list[Floats] = []
        self._variances: list[Floats] = []

    def add(self, source: Design | Completed, beta: Floats, covariance: Floats) -> None:
        completed = self._sample(source, len(beta))
        weight = completed.table.weight
        share = weight / weight.sum()
        squared_share = share**2
        X = completed.X
        if X.shape[0] * X.shape[1] <= min(MOST_DENSE_CELLS, DENSE_SPEED_UP * X.size):
            X = dense(X)
        population = _Population(X, share, beta, logits(X, beta, completed.table.offset))
        # A mean over a sample misses that of all rows, and the intervals allow for that.
        design = source if isinstance(source, Design) else source.design
        unsampled_share = max(1 - weight.sum() / design.table.totals.sum(), 0.0)

        baseline = np.full(beta.shape, np.nan)
        changes = np.full((2, *beta.shape), np.nan)  # the difference, and the log of the ratio
        sampling_variances = np.zeros(changes.shape)
        gradients = np.zeros((*changes.shape, beta.size))
        for term, after in population.risks(self._states(completed, population)):
            mean = (after.by_row @ share).clip(TINY)[:, None]
            if term == BASELINE:
                before, mean_before = after, mean
                continue
            baseline[:, [1 + term]] = mean_before
            changes[:, :, [1 + term]] = mean - mean_before, np.log(mean / mean_before)
            # The slopes of the logarithm are those of the risk, divided by the risk.
            for kind, (over, under) in enumerate([(1.0, 1.0), (mean, mean_before)]):
                gradients[kind, :, 1 + term] = after.gradient / over - before.gradient / under
                if unsampled_share:
                    by_row = (after.by_row - mean) / over - (before.by_row - mean_before) / under
                    sampling_variances[kind, :, 1 + term] = by_row**2 @ squared_share
        gradients = gradients.reshape(-1, beta.size)  # one product is quicker than many
        variances = np.vecdot(gradients @ covariance, gradients).reshape(changes.shape)
        variances += unsampled_share * sampling_variances
        self._baselines.append(baseline)
        self._draws.append(changes)
        self._variances.append(np.where(np.isnan(changes), np.nan, variances))

    def pooled(self, df: Floats) -> Risks:
        if not self._draws:  # The model has no one risk for a term to change.
            unknown = np.full(df.shape, np.nan)
            no_intervals = pool(unknown[None], unknown, df)
            return Risks(unknown, no_intervals, no_intervals)
        draws = np.array(self._draws)
        variances = np.mean(self._variances, axis=0)
        difference, log_ratio = (pool(draws[:, kind], variances[kind], df) for kind in range(2))
        return Risks(np.mean(self._baselines, axis=0), difference, log_ratio)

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

    def _states(self, completed: Design, population: _Population) -> Iterator[tuple[int, _State]]:
        """Yield each main term with the state after its change, behind the state before it."""
        plain = [predictor for predictor in self.predictors.values() if _is_plain_number(predictor)]
        if plain:
            yield BASELINE, population.after_step(0, 0.0)
        for predictor in plain:
            (term,) = predictor.terms
            yield term, population.after_step(term, predictor.per)

        for predictor in self.predictors.values():
            main_terms = predictor.terms_of_kind("indicator" if predictor.levels else "number")
            if _is_plain_number(predictor) or predictor.lacks_products or not len(main_terms):
                continue
            settings = self._settings(predictor, main_terms, completed)
            states = population.with_terms_at(predictor.terms, settings)
            yield from zip([BASELINE, *main_terms], states, strict=True)

    def _settings(
        self, predictor: StudiedColumn, main_terms: Ints, completed: Design
    ) -> Iterable[Floats]:
        """Give the column's terms before any change, and after that of each main term."""
        features = completed.table.features
        if predictor.levels:
            levels = [0, *(predictor.level_of(term) for term in main_terms)]
            if not predictor.partners:
                return predictor.terms_of_levels[levels, None]
            values = np.array(levels, float)[:, None]
        elif predictor.is_flag:
            values = np.array([[0.0], [1.0]])
        else:
            observed = predictor.values_in(features, completed.X)
            values = np.array([observed, predictor.after_step(observed)])
        partners = {
            name: self.predictors[name].values_in(features, completed.X)
            for name in predictor.partners
        }
        return (predictor.encode({**partners, predictor.name: each}) for each in values)


def _is_plain_number(predictor: StudiedColumn) -> bool:
    """Say whether a step of the column raises one term, and changes nothing else."""
    if predictor.levels or predictor.is_flag or predictor.lacks_products:
        return False
    return len(predictor.terms) == len(predictor.terms_of_kind("number")) == 1
