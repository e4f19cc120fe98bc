"""A gappy column holds what the chained equations know about one column that they impute."""

from functools import cached_property

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints
from logitlab.explanation.gap_models import GapModel, LevelModel, NumberModel, ShareModel
from logitlab.explanation.imputation_terms import ImputationTerms
from logitlab.explanation.predictors import Predictor

# A regression that needs its rows learns from at most this many, and is drawn from what they show.
MOST_LEARNING_ROWS = 20_000
ENOUGH_LEARNING_ROWS = 5000  # Each further level makes a row dearer, so many levels get only these.
# A category with more levels is drawn from the rows with the same outcome, with no regression.
MOST_MODELLED_LEVELS = 12


class GappyColumn:
    """Rows are numbered as in the chain, and `positions` says where each stands in the design."""

    def __init__(
        self,
        predictor: Predictor,
        terms: ImputationTerms,
        positions: Ints,
        rng: np.random.Generator,
    ) -> None:
        self.predictor = predictor
        self.terms = terms
        self.places = terms.places(predictor.name)
        self.is_kept = np.isin(predictor.moving_terms, terms.kept)
        # A column with a spline or an interaction is drawn through the model of the outcome.
        self.is_linear = not len(predictor.terms_of_kind("spline", "interaction"))

        observed = predictor.observed(predictor.design.table.features)
        is_gap = np.isnan(observed)[positions]
        self.gaps = np.flatnonzero(is_gap)
        option_count = len(predictor.levels or ()) or _distinct_up_to_three(observed)
        self._is_discrete = bool(predictor.levels) or option_count <= 2

        # A model that does not see the outcome would be misled by the known rows alone, since
        # the outcome may decide which rows those are. So it learns from the imputed ones too.
        self.learns_from = ~is_gap if self.is_linear else np.ones(len(is_gap), bool)
        most_rows = max(MOST_LEARNING_ROWS // max(option_count - 1, 1), ENOUGH_LEARNING_ROWS)
        self.stride = 1 + int((~is_gap).sum()) // most_rows
        self.sampled = np.flatnonzero(~is_gap)[:: self.stride]
        self._known_values = observed[positions[self.sampled]]
        if not self.is_linear:
            self.sampled = np.append(self.sampled, self.gaps[:: self.stride])

        self.values = rng.choice(self._known_values, len(self.gaps))  # at present, in the gaps
        self.model = self._model(observed, rng)

    @property
    def needs_sample(self) -> bool:
        """Say whether the model is fitted to rows, which is much dearer than drawing from it."""
        return isinstance(self.model, LevelModel) or not self.is_linear

    def sampled_values(self) -> Floats:
        if self.is_linear:
            return self._known_values
        return np.append(self._known_values, self.values[:: self.stride])

    def kept_terms(self, values: Floats) -> Floats:
        """Return the terms at the column's places for these values, if the column is linear."""
        if self.predictor.levels:
            return self.predictor.terms_of_levels[np.ix_(values.astype(int), self.is_kept)]
        return values[:, None]

    def filled(self, cells: pd.Series, rows: Ints) -> pd.Series:
        """Put the present values into the cells of these rows, which are given in rising order."""
        is_gap = cells.isna().to_numpy()
        values = self.values[np.searchsorted(self.gaps, rows[is_gap])]
        if self.predictor.levels:
            codes = cells.cat.codes.to_numpy(copy=True)
            codes[is_gap] = self._cell_codes[values.astype(int)]
            return pd.Series(pd.Categorical.from_codes(codes, dtype=cells.dtype), cells.index)
        numbers = cells.to_numpy(copy=True)
        numbers[is_gap] = values
        return pd.Series(numbers, cells.index)

    @cached_property
    def _cell_codes(self) -> Ints:
        """Give for each level the code of a label that belongs to it, as rare labels share one."""
        predictor = self.predictor
        cells = predictor.design.table.features[[predictor.name]].drop_duplicates().dropna()
        cell_codes = np.zeros(len(predictor.levels or ()) + 1, int)
        cell_codes[predictor.observed(cells).astype(int)] = cells[predictor.name].cat.codes
        return cell_codes

    def _model(self, observed: Floats, rng: np.random.Generator) -> GapModel:
        terms = self.terms
        unseen = self.places if self.is_linear else np.append(self.places, terms.outcome_places)
        predictors = np.delete(np.arange(terms.count), unseen)
        if not self._is_discrete:
            (source,) = self.predictor.terms_of_kind("number")
            place = 1 + int(np.searchsorted(terms.kept, source))
            return NumberModel(terms, place, predictors, rng)
        options = np.unique(self._known_values)
        if 1 < len(options) <= MOST_MODELLED_LEVELS:
            return LevelModel(options, predictors, rng)
        table = self.predictor.design.table
        return ShareModel(observed, table.y, table.weight, self.is_linear, rng)


def _distinct_up_to_three(values: Floats) -> int:
    """Count the distinct values as far as it takes to tell a flag, which needs no sort."""
    low = np.nanmin(values)
    high = np.nanmax(values)
    return 1 + int(low < high) + int(((low < values) & (values < high)).any())
