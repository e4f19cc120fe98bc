"""A crude odds ratio comes from a model of one column alone."""

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints, Matrix, dense
from logitlab.explanation.binning import condensed
from logitlab.explanation.completed import Completed
from logitlab.explanation.fits import NoFit, PooledFits, ProfileRule
from logitlab.explanation.predictors import Predictor
from logitlab.explanation.rubin import Intervals
from logitlab.fitting.errors import ErrorModel
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments, Scaling
from logitlab.model.strategies import strategy_for

MOST_DENSE_CELLS = 1_000_000  # Up to here, indicators are quicker to fit as a dense matrix.


class CrudeModel:
    """This collects the fits of one column to each completion."""

    def __init__(
        self, predictor: Predictor, wants_firth: bool, wants_profiles: ProfileRule
    ) -> None:
        self.predictor = predictor
        self.fits = PooledFits(wants_firth, wants_profiles)
        self.failure = ""
        self._scaling: Scaling | None = None
        self._has_gaps = predictor.design.table.features[predictor.name].hasnans

    def add(self, completed: Completed | None, errors: ErrorModel) -> None:
        """Fit one more completion, or the design itself. `errors` are those of the design.

        A column without gaps is the same in all completions, and is fitted once.
        """
        if self.failure or (self._scaling and not self._has_gaps):
            return
        if completed and self._has_gaps:
            errors = completed.errors(errors)
            rows = self._rows(self._completed_values(completed), completed.y, completed.weight)
        else:
            table = self.predictor.design.table
            rows = self._rows(self._observed_values(), table.y, table.weight)
        if errors.trusts_likelihood:  # A sandwich needs each row's own score.
            rows = self._condensed(rows)
        elif self._is_discrete:
            rows = self._with_indicators(rows)
        if self._scaling is None:
            moments = Moments.of(rows)
            self._scaling = moments.scaling(moments.standard_scale())
        try:
            self.fits.add(rows, self._scaling, errors)
        except NoFit as reason:
            self.failure = str(reason)

    def intervals(self, observations: float) -> Intervals | None:
        """Return the intervals as (logits, 1 + terms), or None if there is no fit."""
        return None if self.failure else self.fits.intervals(observations)

    def position_of(self, term: int) -> int:
        """Say where one of the design's terms stands among this model's coefficients."""
        if self.predictor.levels:
            return self.predictor.level_of(term)
        return 1 + self.predictor.terms_of_kind("number", "indicator").tolist().index(term)

    @property
    def _is_discrete(self) -> bool:
        return bool(self.predictor.levels) or (self.predictor.is_flag and not self._has_gaps)

    def _observed_values(self) -> Floats:
        """Return the codes of a discrete column, or the terms of a number, as (rows, 1 or 2)."""
        predictor = self.predictor
        if self._is_discrete:
            return predictor.values(predictor.design)[:, None]
        return dense(predictor.design.X[:, predictor.terms_of_kind("number", "indicator")])

    def _completed_values(self, completed: Completed) -> Floats:
        predictor = self.predictor
        if not self._is_discrete:
            terms = predictor.terms_of_kind("number", "indicator")
            return np.column_stack([completed.term(term) for term in terms])
        observed = predictor.values(completed.design, completed.complete)
        incomplete = completed.take(np.arange(len(observed), len(completed.positions)))
        return np.append(observed, predictor.values(incomplete))[:, None]

    def _rows(self, X: Floats, y: Ints, weight: Floats) -> Rows:
        strategy = strategy_for("softmax", len(self.predictor.design.table.schema.classes))
        return Rows(np.ascontiguousarray(X), y, None if (weight == 1).all() else weight, strategy)

    def _condensed(self, rows: Rows) -> Rows:
        """Return fewer rows that have the same likelihood: for levels, the table of counts."""
        if not self._is_discrete:
            return condensed(rows) if rows.columns == 1 else rows
        classes = rows.strategy.classes
        counts = np.bincount(_codes(rows) * classes + rows.y, rows.weight).astype(float)
        cells = np.flatnonzero(counts)
        codes = (cells // classes)[:, None].astype(float)
        return self._with_indicators(self._rows(codes, cells % classes, counts[cells]))

    def _with_indicators(self, rows: Rows) -> Rows:
        level_count = len(self.predictor.levels) if self.predictor.levels else 2
        return Rows(_indicators(_codes(rows), level_count), rows.y, rows.weight, rows.strategy)


def _codes(rows: Rows) -> Ints:
    return rows.X[:, 0].round().astype(int)


def _indicators(codes: np.ndarray, level_count: int) -> Matrix:
    """Return a column for each level but the first."""
    X = sparse.eye_array(level_count, level_count - 1, k=-1, format="csr")[codes]
    return X if len(codes) * level_count > MOST_DENSE_CELLS else X.toarray()
