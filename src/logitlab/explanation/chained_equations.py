"""Chained equations draw each column's gaps in turn, given all other columns and the outcome.

A number is drawn from a Bayesian linear regression, as by the method `norm` of R's mice. A flag or
a category is drawn from a logistic regression. Each draw first draws the regression itself, so that
the imputations vary as much as the data leave open (van Buuren, 2018).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from logitlab.arrays import Floats, Ints, Mask, dense
from logitlab.explanation.imputation_terms import ImputationTerms
from logitlab.fitting.design import Design
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.products import logits
from logitlab.model.rows import Rows
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import strategy_for
from logitlab.model.training import train

ROWS_AT_A_TIME = 2000  # a dense copy of so many rows stays in the cache
# A logistic regression learns from at most this many rows, and is drawn from what they show.
MOST_LEARNING_ROWS = 20_000
ENOUGH_LEARNING_ROWS = 5000  # Each further level makes a row dearer, so many levels get only these.
# A category with more levels is drawn from the rows with the same outcome, with no regression.
MOST_MODELLED_LEVELS = 12
# This ridge, in rows, keeps a regression finite where its terms are aliased or separate a level.
LINEAR_RIDGE = 1e-3
LOGISTIC_RIDGE = 0.2
ROUGHLY = Training(tolerance=1e-6)  # a draw needs no more digits than this


@dataclass
class _Column:
    """A column that is imputed, with its present values in the incomplete rows."""

    name: str
    is_gap: Mask  # in the incomplete rows
    places: Ints  # of its terms, among those of the regressions
    values: np.ndarray
    codes: Ints | None  # of a flag or category in all rows, with -1 for a gap
    examples: Ints | None  # for each code, a row that has it


class ChainedEquations:
    """The chain holds the incomplete rows, whose gaps start at the scoring model's fill."""

    def __init__(
        self,
        design: Design,
        columns: list[str],
        positions: Ints,
        weight: Floats,
        rng: np.random.Generator,
    ) -> None:
        self.design = design
        self.positions = positions
        self.weight = weight
        self.rng = rng
        self.terms = ImputationTerms(design, columns)
        self.rows = np.empty((len(positions), self.terms.of_rows(positions[:1]).shape[1]))
        for piece in _pieces(np.arange(len(positions))):
            self.rows[piece] = self.terms.of_rows(positions[piece])
        self.incomplete = design.table.features.iloc[positions]
        self.columns = [self._column(name) for name in columns]

        is_complete = np.ones(len(design.table), bool)
        is_complete[positions] = False
        self.complete = np.flatnonzero(is_complete)
        # A number's regression needs only the Gram matrix of the rows in which it is known.
        self.numbers = [column for column in self.columns if column.codes is None]
        self.known_grams = self._known_grams()

    def advance(self) -> None:
        """Draw every column's gaps once more."""
        for column in self.columns:
            if column.codes is None:
                drawn = self._draw_numbers(column)
                column.values[column.is_gap] = drawn
                term_values = drawn[:, None]
            else:
                assert column.examples is not None
                donors = column.examples[self._draw_codes(column, column.codes)]
                known = self.design.table.features[column.name]
                column.values[column.is_gap] = known.iloc[donors].to_numpy()
                term_values = dense(self.design.X[donors][:, self.terms.sources(column.places)])
            self._replace_gaps(column, self.terms.standardised(term_values, column.places))

    def _known_grams(self) -> dict[str, Floats]:
        if not self.numbers:
            return {}
        of_all_rows = np.zeros((self.rows.shape[1],) * 2)
        for piece in _pieces(self.complete):
            of_all_rows += _gram(self.terms.of_rows(piece), self.design.table.weight[piece])
        of_all_rows += self._gram_of(np.arange(len(self.rows)))
        return {
            column.name: of_all_rows - self._gram_of(np.flatnonzero(column.is_gap))
            for column in self.numbers
        }

    def _gram_of(self, rows: Ints) -> Floats:
        gram = np.zeros((self.rows.shape[1],) * 2)
        for piece in _pieces(rows):
            gram += _gram(self.rows[piece], self.weight[piece])
        return gram

    def _replace_gaps(self, column: _Column, values: Floats) -> None:
        """Put new terms in a column's gaps, and move the other numbers' Gram matrices to match."""
        gaps = np.flatnonzero(column.is_gap)
        places = column.places
        others = [number for number in self.numbers if number is not column]
        if others:
            is_known = np.array([~number.is_gap[gaps] for number in others])
            # Both have a matrix for each of the other numbers.
            with_old = np.zeros((len(others), len(places), self.rows.shape[1]))
            with_itself = np.zeros((len(others), len(places), len(places)))
            for piece in _pieces(np.arange(len(gaps))):
                old = self.rows[gaps[piece]]
                change = values[piece] - old[:, places]
                weighted = change.T * (is_known[:, None, piece] * self.weight[gaps[piece]])
                with_old += (weighted.reshape(-1, len(piece)) @ old).reshape(with_old.shape)
                with_itself += weighted @ change
            for number, cross, square in zip(others, with_old, with_itself, strict=True):
                gram = self.known_grams[number.name]
                gram[places] += cross
                gram[:, places] += cross.T
                gram[np.ix_(places, places)] += square
        self.rows[np.ix_(gaps, places)] = values

    def features(self) -> pd.DataFrame:
        """Return the incomplete rows with their gaps as they were last drawn."""
        completed = self.incomplete.copy(deep=False)
        for column in self.columns:
            dtype = completed[column.name].dtype
            completed[column.name] = pd.Series(column.values, completed.index, dtype, copy=True)
        return completed

    def _column(self, name: str) -> _Column:
        features = self.design.table.features
        is_gap = features[name].isna().to_numpy()
        codes = None
        if self.design.recipe.levels(name):
            codes = self.design.recipe.level_codes(name, features)
        elif _has_two_values_at_most(features[name]):
            codes = pd.factorize(features[name])[0]
        examples = None
        if codes is not None:
            _, first_rows, known_codes = np.unique(
                codes[~is_gap], return_index=True, return_inverse=True
            )
            examples = np.flatnonzero(~is_gap)[first_rows]
            codes = np.full(len(is_gap), -1)
            codes[~is_gap] = known_codes
        values = self.incomplete[name].to_numpy(copy=True)
        places = self.terms.places(name)
        return _Column(name, is_gap[self.positions], places, values, codes, examples)

    def _draw_numbers(self, column: _Column) -> Floats:
        """Regress on the rows where the number is known. Draw the noise, slopes and values."""
        gram = self.known_grams[column.name]
        (place,) = column.places
        others = np.delete(np.arange(len(gram)), place)
        ridge = LINEAR_RIDGE + 1e-10 * gram[0, 0]  # the second part outweighs rounding error
        factor = cho_factor(gram[np.ix_(others, others)] + ridge * np.eye(len(others)))
        slopes = cho_solve(factor, gram[others, place])
        squared_residuals = max(gram[place, place] - slopes @ gram[others, place], ridge)
        df = max(gram[0, 0] - len(others), 1.0)  # the first term is the constant

        noise = np.sqrt(squared_residuals / self.rng.chisquare(df))
        slopes += noise * solve_triangular(factor[0], self.rng.standard_normal(len(others)))
        slopes = np.insert(slopes, place, 0.0)
        gaps = np.flatnonzero(column.is_gap)
        drawn = np.concatenate([self.rows[piece] @ slopes for piece in _pieces(gaps)])
        drawn += noise * self.rng.standard_normal(len(drawn))
        return self.terms.in_units(drawn, place)

    def _draw_codes(self, column: _Column, codes: Ints) -> Ints:
        """Draw each gap's level. A Bayesian bootstrap of the known rows draws the model."""
        levels = codes.max() + 1
        if 1 < levels <= MOST_MODELLED_LEVELS:
            log_p = self._modelled_levels(column, codes, levels)
            return (log_p + self.rng.gumbel(size=log_p.shape)).argmax(axis=0)
        table = self.design.table
        gap_outcomes = table.y[self.positions[column.is_gap]]
        drawn = np.empty(len(gap_outcomes), int)
        for outcome in np.unique(gap_outcomes):
            is_donor = (codes >= 0) & (table.y == outcome)
            if not is_donor.any():
                is_donor = codes >= 0
            shares = self.rng.gamma(np.bincount(codes[is_donor], table.weight[is_donor], levels))
            has_outcome = gap_outcomes == outcome
            drawn[has_outcome] = self.rng.choice(levels, has_outcome.sum(), p=shares / shares.sum())
        return drawn

    def _modelled_levels(self, column: _Column, codes: Ints, levels: int) -> Floats:
        """Return the log-probability of each level in each gap, (levels, gaps)."""
        most_rows = max(MOST_LEARNING_ROWS // (levels - 1), ENOUGH_LEARNING_ROWS)
        stride = 1 + int((codes >= 0).sum()) // most_rows
        complete = self.complete[::stride]
        incomplete = np.flatnonzero(~column.is_gap)[::stride]
        others = np.delete(np.arange(self.rows.shape[1]), [0, *column.places])
        X = np.vstack([self.terms.of_rows(complete), self.rows[incomplete]]).take(others, axis=1)
        y = np.append(codes[complete], codes[self.positions[incomplete]])
        weight = np.append(self.design.table.weight[complete], self.weight[incomplete])

        strategy = strategy_for("softmax", levels)
        rows = Rows(X, y, self.rng.gamma(weight), strategy)
        as_they_are = Scaling(np.zeros(len(others)), np.ones(len(others)))
        objective = Objective(rows, Penalty("ridge", LOGISTIC_RIDGE / weight.sum()), as_they_are)
        beta = as_they_are.to_units(train(objective, ROUGHLY).theta)
        return strategy.log_probabilities(logits(self.rows[column.is_gap][:, others], beta))


def _has_two_values_at_most(values: pd.Series) -> bool:
    """The first rows usually show that there are more, which saves counting them all."""
    return values.iloc[:ROWS_AT_A_TIME].nunique() <= 2 and values.nunique() <= 2


def _pieces(rows: Ints) -> Iterator[Ints]:
    for start in range(0, len(rows), ROWS_AT_A_TIME):
        yield rows[start : start + ROWS_AT_A_TIME]


def _gram(rows: Floats, weight: Floats) -> Floats:
    weighted = rows if (weight == 1).all() else rows * np.sqrt(weight)[:, None]
    return weighted.T @ weighted
