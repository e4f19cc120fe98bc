"""A gap model draws one column's missing values, given the rest of each row.

A number comes from a Bayesian linear regression, as by the method `norm` of R's mice. A flag or a
category comes from a logistic regression. The regression itself is drawn first, so that the
imputations vary as much as the data leave open (van Buuren, 2018).

A value is a number, or the position of a level. `draw` returns values as (draws, rows).
"""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from logitlab.arrays import Floats, Ints
from logitlab.explanation.imputation_terms import ImputationTerms, IncompleteRows
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import strategy_for
from logitlab.model.training import train

# This ridge, in rows, keeps a regression finite where its terms are aliased or separate a level.
LINEAR_RIDGE = 1e-3
LOGISTIC_RIDGE = 0.2
# A draw lies about half a unit of log-likelihood from the best fit for each of its parameters.
# So its own fit may end when this much is left to gain for each.
GAP_A_PARAMETER = 1e-3
# Of n rows, n to this power count as neighbours: a share that shrinks while their number grows.
NEIGHBOURS_POWER = 2 / 3
SAME_PREDICTION = 1e-6  # on the standard scale, which allows for rounding


@dataclass(frozen=True)
class Sample:
    """A model learns from these rows."""

    terms: Floats  # (rows, terms)
    values: Floats  # of the model's column
    weight: Floats


def drawn_fit(objective: Objective, start: Floats | None) -> Floats:
    """Fit rows that carry the weights of a Bayesian bootstrap, to the digits that a draw needs."""
    tolerance = GAP_A_PARAMETER * objective.size / objective.total_weight[0, 0]
    return train(objective, Training(tolerance=min(tolerance, GAP_A_PARAMETER)), start=start).theta


class NumberModel:
    """The regression needs only `gram`, the Gram matrix of the rows from which it learns."""

    def __init__(
        self, terms: ImputationTerms, place: int, predictors: Ints, rng: np.random.Generator
    ) -> None:
        self.terms = terms
        self.place = place
        self.predictors = predictors
        self.rng = rng
        self.gram = np.zeros((terms.count, terms.count))
        self._slopes = np.zeros(terms.count)
        self._noise = 0.0
        self._predictions = np.empty(0)
        self._residuals = np.empty(0)

    def renew(self) -> None:
        """Draw the size of the noise, and then the slopes."""
        gram = self.gram
        others = self.predictors
        ridge = LINEAR_RIDGE + 1e-10 * gram[0, 0]  # the second part outweighs rounding error
        factor = cho_factor(gram[np.ix_(others, others)] + ridge * np.eye(len(others)))
        products = gram[others, self.place]
        slopes = cho_solve(factor, products)
        squared_residuals = max(gram[self.place, self.place] - slopes @ products, ridge)
        df = max(gram[0, 0] - len(others), 1.0)  # the first term is the constant

        self._noise = np.sqrt(squared_residuals / self.rng.chisquare(df))
        slopes += self._noise * solve_triangular(factor[0], self.rng.standard_normal(len(others)))
        self._slopes[others] = slopes

    def learn(self, sample: Sample) -> None:
        """Keep a bootstrap of these rows' residuals, in the order of their predictions.

        The noise is then a residual of a row with a like prediction, and has its spread and skew.
        """
        count = len(sample.weight)
        chosen = self.rng.choice(count, count, p=sample.weight / sample.weight.sum())
        predictions = sample.terms @ self._slopes
        chosen = chosen[np.argsort(predictions[chosen])]
        self._residuals = (sample.terms[:, self.place] - predictions)[chosen]
        self._predictions = predictions[chosen]

    def draw(self, rows: IncompleteRows, count: int) -> Floats:
        (predictions,) = rows.times(self._slopes[None])
        shape = (count, len(predictions))
        if len(self._residuals):
            neighbours = ceil(len(self._residuals) ** NEIGHBOURS_POWER)
            # Rows with the very same prediction are all neighbours, however many they are.
            first = np.searchsorted(self._predictions, predictions - SAME_PREDICTION)
            last = np.searchsorted(self._predictions, predictions + SAME_PREDICTION)
            size = np.maximum(neighbours, last - first)
            first = np.clip((first + last - size) // 2, 0, len(self._residuals) - size)
            noise = self._residuals[first + self.rng.integers(size, size=shape)]
        else:
            noise = self._noise * self.rng.standard_normal(shape)
        return self.terms.in_units(predictions + noise, self.place)


class LevelModel:
    """A softmax regression chooses among a few values. A Bayesian bootstrap draws it."""

    def __init__(self, options: Floats, predictors: Ints, rng: np.random.Generator) -> None:
        self.options = options
        self.predictors = predictors
        self.rng = rng
        self.strategy = strategy_for("softmax", len(options))
        self._theta: Floats | None = None

    def renew(self) -> None:
        """The draw that `learn` made stays in use."""

    def learn(self, sample: Sample) -> None:
        X = sample.terms.take(self.predictors[1:], axis=1)  # The fit has a constant of its own.
        codes = np.searchsorted(self.options, sample.values)
        rows = Rows(X, codes, self.rng.gamma(sample.weight), self.strategy)
        as_they_are = Scaling(np.zeros(X.shape[1]), np.ones(X.shape[1]))
        penalty = Penalty("ridge", LOGISTIC_RIDGE / sample.weight.sum())
        self._theta = drawn_fit(Objective(rows, penalty, as_they_are), self._theta)

    def draw(self, rows: IncompleteRows, count: int) -> Floats:
        assert self._theta is not None
        slopes = np.zeros((self.strategy.logits, rows.terms.count))
        slopes[:, self.predictors] = self._theta.reshape(len(slopes), -1)
        log_p = self.strategy.log_probabilities(rows.times(slopes))
        codes = (log_p + self.rng.gumbel(size=(count, *log_p.shape))).argmax(axis=1)
        return self.options[codes]


class ShareModel:
    """A category with very many levels is drawn from their shares, with no regression."""

    def __init__(
        self,
        values: Floats,
        y: Ints,
        weight: Floats,
        by_outcome: bool,
        rng: np.random.Generator,
    ) -> None:
        """The arrays describe every row of the table, and `values` has NaN in its gaps."""
        is_known = ~np.isnan(values)
        self.options, codes = np.unique(values[is_known], return_inverse=True)
        self.class_weights = np.bincount(y, weight)
        self.counts = np.zeros((len(self.class_weights), len(self.options)))
        np.add.at(self.counts, (y[is_known], codes), weight[is_known])
        self.counts[~self.counts.any(axis=1)] = self.counts.sum(axis=0)
        self.by_outcome = by_outcome
        self.rng = rng
        self._shares = self.counts

    def renew(self) -> None:
        """Draw the shares of the levels in each class."""
        shares = self.rng.gamma(self.counts)
        self._shares = shares / shares.sum(axis=1, keepdims=True)
        if not self.by_outcome:
            self._shares[:] = np.average(self._shares, axis=0, weights=self.class_weights)

    def learn(self, sample: Sample) -> None:
        """The counts of all rows are known already."""

    def draw(self, rows: IncompleteRows, count: int) -> Floats:
        drawn = np.empty((count, len(rows.y)))
        for outcome, shares in enumerate(self._shares):
            has_outcome = rows.y == outcome
            shape = (count, has_outcome.sum())
            drawn[:, has_outcome] = self.rng.choice(self.options, shape, p=shares)
        return drawn


GapModel = NumberModel | LevelModel | ShareModel
