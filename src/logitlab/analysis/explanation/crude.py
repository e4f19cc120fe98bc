"""A crude odds ratio comes from a model of one column alone."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from logitlab.analysis.explanation.binning import condensed
from logitlab.analysis.explanation.completed import Completed
from logitlab.analysis.explanation.fits import NoFit, PooledFits, ProfileRule
from logitlab.analysis.explanation.predictors import Predictor
from logitlab.analysis.explanation.rubin import Intervals
from logitlab.analysis.fitting.errors import ErrorModel
from logitlab.arrays import Floats, Ints, Matrix
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments, Scaling
from logitlab.model.strategies import strategy_for

MOST_DENSE_CELLS = 1_000_000  # Up to here, indicators are quicker to fit as a dense matrix.


class CrudeModel:
    """This collects the fits of one column to each completion."""

    def __init__(
        self, predictor: Predictor, is_imputed: bool, wants_firth: bool, wants_profiles: ProfileRule
    ) -> None:
        self.predictor = predictor
        self.fits = PooledFits(wants_firth, wants_profiles)
        self.failure = ""
        self._scaling: Scaling | None = None
        self._is_imputed = is_imputed

    def add(self, completed: Completed | None, errors: ErrorModel) -> None:
        """Fit one more completion, or the design itself. `errors` are those of the design.

        A column that is not imputed is the same in all completions, and is fitted once.
        """
        if self.failure or (self._scaling and not self._is_imputed):
            return
        table = self.predictor.design.table
        if completed and self._is_imputed:
            errors = completed.errors(errors)
            rows = self._rows(self._completed_values(completed), completed.y, completed.weight)
        else:
            rows = self._rows(self._observed_values(), table.y, table.weight)
        if self._is_discrete:
            # A sandwich needs each row's own score, but a likelihood needs only the counts.
            rows = self._with_indicators(self._counted(rows) if errors.trusts_likelihood else rows)
        if self._scaling is None:
            self._scaling = self._scaling_of(rows)
        known = None
        if errors.trusts_likelihood and not self._is_discrete:
            rows, known = condensed(rows, self._scaling)
        try:
            self.fits.add(rows, self._scaling, errors, known)
        except NoFit as reason:
            self.failure = str(reason)

    def intervals(self, observations: float) -> Intervals | None:
        """Return the intervals as (logits, 1 + terms), or None if there is no fit."""
        return None if self.failure else self.fits.intervals(observations)

    def position_of(self, term: int) -> int:
        """Say where one of the design's terms stands among this model's coefficients."""
        if self.predictor.levels:
            return self.predictor.level_of(term)
        return 1

    @cached_property
    def _terms(self) -> Ints:
        return self.predictor.terms_of_kind("number", "indicator")

    @cached_property
    def _is_discrete(self) -> bool:
        return bool(self.predictor.levels) or self.predictor.is_flag

    def _observed_values(self) -> Floats:
        """Return the numbers, or the codes of a discrete column, as (rows, 1)."""
        return self.predictor.observed(self.predictor.design.table.features)[:, None]

    def _completed_values(self, completed: Completed) -> Floats:
        observed = self.predictor.observed(completed.design.table.features)[completed.complete]
        return np.append(observed, self.predictor.observed(completed.completion.features))[:, None]

    def _scaling_of(self, rows: Rows) -> Scaling:
        if self._is_discrete:
            moments = Moments.of(rows)
            return moments.scaling(moments.standard_scale())
        scaling = self.predictor.design.scaling
        return replace(
            scaling, centre=scaling.centre[self._terms], scale=scaling.scale[self._terms]
        )

    def _rows(self, X: Floats, y: Ints, weight: Floats) -> Rows:
        strategy = strategy_for("softmax", len(self.predictor.design.table.schema.classes))
        return Rows(np.ascontiguousarray(X), y, None if (weight == 1).all() else weight, strategy)

    def _counted(self, rows: Rows) -> Rows:
        """Return a weighted row for each level and class."""
        classes = rows.strategy.classes
        counts = np.bincount(_codes(rows) * classes + rows.y, rows.weight).astype(float)
        cells = np.flatnonzero(counts)
        codes = (cells // classes)[:, None].astype(float)
        return self._rows(codes, cells % classes, counts[cells])

    def _with_indicators(self, rows: Rows) -> Rows:
        level_count = len(self.predictor.levels) if self.predictor.levels else 2
        return Rows(_indicators(_codes(rows), level_count), rows.y, rows.weight, rows.strategy)


def _codes(rows: Rows) -> Ints:
    return rows.X[:, 0].round().astype(int)


def _indicators(codes: np.ndarray, level_count: int) -> Matrix:
    """Return a column for each level but the first."""
    if len(codes) * level_count <= MOST_DENSE_CELLS:
        return (codes[:, None] == np.arange(1, level_count)).astype(float)
    return sparse.eye_array(level_count, level_count - 1, k=-1, format="csr")[codes]
