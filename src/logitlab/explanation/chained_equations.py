"""Chained equations draw each column's gaps in turn, given all other columns and the outcome.

A round reads only the rows that have gaps. A number's regression follows the other columns through
its Gram matrix, and a regression that needs rows is fitted again only as often as it matters.
"""

from collections.abc import Iterator
from functools import cached_property
from math import ceil

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints, dense
from logitlab.explanation.completed import Completion
from logitlab.explanation.gap_models import NumberModel, Sample
from logitlab.explanation.gappy_column import GappyColumn
from logitlab.explanation.imputation_terms import ImputationTerms, IncompleteRows
from logitlab.explanation.outcome_model import OutcomeModel
from logitlab.explanation.predictors import Predictor
from logitlab.fitting.design import Design
from logitlab.io.threads import map_in_threads
from logitlab.model.threads import one_blas_thread

DENSE_ROWS_AT_A_TIME = 2000  # a dense copy of so many rows stays in the cache
GAPS_AT_A_TIME = 10_000
# Where several columns have gaps, the chain needs some rounds to forget the values it starts from.
FIRST_ROUNDS = 4
ROUNDS_BETWEEN_DRAWS = 2
# The model of the outcome learns from its own imputations, and so forgets more slowly.
FIRST_ROUNDS_THROUGH_OUTCOME = 10
CANDIDATES = 8  # for each gap that the model of the outcome fills
# One fit of a gap model may serve while it bears on this share of an estimate's variance.
VARIANCE_SHARE_A_FIT = 0.0025


class ChainedEquations:
    """The chain numbers the complete rows first, and then the incomplete ones.

    `incomplete` and `weight` give the latter. Their gaps start at the scoring model's fill.
    """

    def __init__(
        self,
        design: Design,
        names: list[str],
        incomplete: Ints,
        weight: Floats,
        rng: np.random.Generator,
    ) -> None:
        self.design = design
        self.rng = rng
        complete = np.delete(np.arange(len(design.table)), incomplete)
        self.first = len(complete)  # the number of the first incomplete row
        self.positions = np.append(complete, incomplete)
        self.weight = np.append(design.table.weight[complete], weight)
        self.cells = design.table.features.iloc[incomplete]
        self.terms = ImputationTerms(design, names)

        # Only the terms that imputation changes are held, and a draw needs no more digits.
        self.changing: np.ndarray = np.empty(
            (len(incomplete), len(self.terms.changing)), np.float32
        )
        sources = self.terms.sources(self.terms.changing)
        for piece in _pieces(len(incomplete), GAPS_AT_A_TIME):
            filled = dense(design.X[incomplete[piece]][:, sources])
            self.changing[piece] = self.terms.standardised(filled, self.terms.changing)

        self.columns = [
            GappyColumn(Predictor(design, name, None), self.terms, self.positions, rng)
            for name in names
        ]
        # The other columns' models should not learn from many cells that are still unfilled.
        self.columns.sort(key=lambda column: -len(column.gaps))
        self.numbers = {
            column: column.model for column in self.columns if isinstance(column.model, NumberModel)
        }
        if self.numbers:
            with one_blas_thread():
                of_all_rows = self.terms.gram_as_filled()
                for column, model in self.numbers.items():
                    model.gram = of_all_rows - self.gram_of(np.flatnonzero(~column.learns_from))

    def completions(self, count: int) -> Iterator[Completion]:
        first_rounds = FIRST_ROUNDS
        between = ROUNDS_BETWEEN_DRAWS
        if not all(column.is_linear for column in self.columns):
            first_rounds = FIRST_ROUNDS_THROUGH_OUTCOME
        elif len(self.columns) == 1:
            first_rounds = between = 1
        draws = range(first_rounds - 1, first_rounds + (count - 1) * between, between)
        fitting_rounds = [self._fitting_rounds(column, draws) for column in self.columns]
        for round_number in range(draws.stop):
            with one_blas_thread():
                for column, rounds in zip(self.columns, fitting_rounds, strict=True):
                    self._redraw(column, fits_again=round_number in rounds)
            if round_number in draws:
                yield self._completion()

    def _fitting_rounds(self, column: GappyColumn, draws: range) -> set[int]:
        """List the rounds in which a column's model is fitted to rows.

        The model's own error reaches an estimate only through the gaps, so that its share of the
        variance is about the squared share of gaps. It is more if the model learns from a sample.
        """
        if not column.needs_sample:
            return set()
        shares = [self.weight[each.gaps].sum() / self.weight.sum() for each in self.columns]
        variance_share = shares[self.columns.index(column)] * max(shares) * column.stride
        fits = ceil(variance_share / VARIANCE_SHARE_A_FIT)
        if fits == 1 and column.is_linear:
            return {0}
        period = max(1, draws.stop // fits)
        return {*range(draws.start), *range(draws.start, draws.stop, period)}

    def _redraw(self, column: GappyColumn, fits_again: bool) -> None:
        """Draw a column's model, and then its gaps."""
        if fits_again or column.is_linear:  # Residuals belong to the slopes that they came from.
            column.model.renew()
        if fits_again:
            sampled = column.sampled
            sample = Sample(self._dense(sampled), column.sampled_values(), self.weight[sampled])
            column.model.learn(sample)
            if not column.is_linear:
                self._outcome_model.learn(self._completion())

        for piece in _pieces(len(column.gaps), GAPS_AT_A_TIME):
            gaps = column.gaps[piece]
            positions = self.positions[gaps]
            changing = self.changing[gaps - self.first].astype(float)
            y = self.design.table.y[positions]
            rows = IncompleteRows(self.terms, self.design.X[positions], y, changing)
            if column.is_linear:
                (values,) = column.model.draw(rows, 1)
                terms = column.kept_terms(values)
            else:
                candidates = np.vstack([column.values[piece], column.model.draw(rows, CANDIDATES)])
                values, moving_terms = self._outcome_model.choose(
                    column.predictor, candidates, self._features(gaps), y
                )
                terms = moving_terms[:, column.is_kept]
            column.values[piece] = values
            standardised = self.terms.standardised(terms, column.places)
            self._replace(column.places, gaps, rows, standardised.astype(np.float32))

    def _replace(self, places: Ints, gaps: Ints, rows: IncompleteRows, values: Floats) -> None:
        """Put new terms at these places of some rows, and move the Gram matrices to match."""
        held = np.searchsorted(self.terms.changing, places)
        self.changing[np.ix_(gaps - self.first, held)] = values
        learners = [column for column in self.numbers if column.learns_from[gaps].any()]
        if not learners or not len(places):
            return
        change = values - rows.changing[:, held]
        weights = np.array([column.learns_from[gaps] for column in learners]) * self.weight[gaps]
        weighted = change.T * weights[:, None]  # (learners, places, rows)
        with_old = rows.sums(weighted.reshape(-1, len(gaps))).reshape(*weighted.shape[:2], -1)
        # The change times itself belongs to both sides of the diagonal, so each gets half.
        with_old[:, :, places] += weighted @ change / 2
        for column, cross in zip(learners, with_old, strict=True):
            gram = self.numbers[column].gram
            gram[places] += cross
            gram[:, places] += cross.T

    @cached_property
    def _outcome_model(self) -> OutcomeModel:
        return OutcomeModel(self.design, self.rng)

    def _completion(self) -> Completion:
        rows = np.arange(self.first, len(self.positions))
        features = self._features(rows)
        X = self.design.recipe.matrix(features)
        return Completion(self.positions[self.first :], features, X, self.weight[self.first :])

    def _features(self, rows: Ints) -> pd.DataFrame:
        """Return some incomplete rows, with their gaps as they were last drawn."""
        cells = self.cells if len(rows) == len(self.cells) else self.cells.iloc[rows - self.first]
        features = cells.copy(deep=False)
        for column in self.columns:
            name = column.predictor.name
            features[name] = column.filled(cells[name], rows)
        return features

    def _dense(self, rows: Ints) -> Floats:
        """Return the present terms of any rows."""
        terms = self.terms.as_filled(self.positions[rows])
        incomplete = np.flatnonzero(rows >= self.first)
        terms[np.ix_(incomplete, self.terms.changing)] = self.changing[
            rows[incomplete] - self.first
        ]
        return terms

    def gram_of(self, rows: Ints) -> Floats:
        """Compute the weighted Gram matrix of the present terms of any rows."""

        def of_piece(piece: slice) -> Floats:
            terms = self._dense(rows[piece])
            weight = self.weight[rows[piece]]
            if (weight != 1).any():
                terms *= np.sqrt(weight)[:, None]
            return terms.T @ terms

        grams = map_in_threads(of_piece, _pieces(len(rows), DENSE_ROWS_AT_A_TIME))
        return sum(grams, np.zeros((self.terms.count, self.terms.count)))


def _pieces(count: int, size: int) -> Iterator[slice]:
    for start in range(0, count, size):
        yield slice(start, start + size)
