"""A crude odds ratio comes from a model of one column alone."""

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Matrix, dense
from logitlab.explanation.fits import NoFit, PooledFits
from logitlab.explanation.predictors import Predictor
from logitlab.explanation.rubin import Intervals
from logitlab.fitting.design import Design, rows_of
from logitlab.fitting.errors import ErrorModel
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments, Scaling
from logitlab.model.strategies import strategy_for

MOST_DENSE_CELLS = 1_000_000  # Up to here, indicators are quicker to fit as a dense matrix.


class CrudeModel:
    """This collects the fits of one column to each completion."""

    def __init__(self, predictor: Predictor, wants_firth: bool, profile: bool) -> None:
        self.predictor = predictor
        self.fits = PooledFits(wants_firth, profile)
        self.failure = ""
        self._scaling: Scaling | None = None
        self._has_gaps = predictor.design.table.features[predictor.name].hasnans

    def add(self, completed: Design, errors: ErrorModel) -> None:
        """Fit one more completion. A column without gaps is the same in all, and is fitted once."""
        if self.failure or (self._scaling and not self._has_gaps):
            return
        rows = self._rows(completed, errors)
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

    def _rows(self, completed: Design, errors: ErrorModel) -> Rows:
        predictor = self.predictor
        table = completed.table
        terms = predictor.terms_of_kind("number", "indicator")
        is_discrete = predictor.levels or (predictor.is_flag and not self._has_gaps)
        if not is_discrete:
            return rows_of(np.ascontiguousarray(dense(completed.X[:, terms])), table, "softmax")
        codes = predictor.values(completed).round().astype(int)
        level_count = len(predictor.levels) if predictor.levels else 2
        if not errors.trusts_likelihood:  # A sandwich needs each row's own score.
            return rows_of(_indicators(codes, level_count), table, "softmax")

        # The table of counts, by level and class, has the same likelihood as the rows.
        classes = len(table.schema.classes)
        counts: Floats = np.bincount(codes * classes + table.y, table.weight).astype(float)
        cells = np.flatnonzero(counts)
        X = _indicators(cells // classes, level_count)
        return Rows(X, cells % classes, counts[cells], strategy_for("softmax", classes))


def _indicators(codes: np.ndarray, level_count: int) -> Matrix:
    """Return a column for each level but the first."""
    X = sparse.eye_array(level_count, level_count - 1, k=-1, format="csr")[codes]
    return X if len(codes) * level_count > MOST_DENSE_CELLS else X.toarray()
