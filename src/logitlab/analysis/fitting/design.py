"""A design is a table made ready for the mathematics: a matrix of terms, and how to scale them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from logitlab.analysis.fitting.aliases import find_aliases
from logitlab.analysis.fitting.curves import Curve, Tick
from logitlab.arrays import Floats, Matrix
from logitlab.config import FeatureSettings
from logitlab.data.table import Table
from logitlab.errors import UserError
from logitlab.features.recipe import Recipe, learn_recipe, size_without_words
from logitlab.features.terms import Term
from logitlab.memory import require_memory
from logitlab.model.firth import objective_for
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments, Scaling
from logitlab.model.strategies import strategy_for
from logitlab.model.threads import one_blas_thread
from logitlab.model.training import Fit, train

BYTES_A_CELL = 3 * 8.0  # A number has 8 bytes, and building a matrix holds three copies of it.
JOINT_STRATEGY = "softmax"  # One model sees each row once, so its blocks are only views of X.


@dataclass(frozen=True)
class Design:
    table: Table
    recipe: Recipe
    X: Matrix  # in the user's units
    scaling: Scaling
    moments: Moments  # of the recipe's `all_terms`, in the rows from which it was learnt
    aliases: dict[Term, list[Term]]  # each dropped term, and those of which it is a combination

    @classmethod
    def learn(cls, table: Table, settings: FeatureSettings) -> Self:
        """Learn the recipe, and drop the terms that are constant or combinations of others."""
        with one_blas_thread():
            recipe = learn_recipe(table, settings)
        terms = recipe.all_terms
        _require_memory(recipe, len(table))
        X = recipe.matrix(table.features)
        rows = rows_of(X, table, JOINT_STRATEGY)
        with one_blas_thread():
            moments = Moments.of(rows)
            aliases = find_aliases(rows, terms, moments)
        is_dropped = moments.low == moments.high
        if aliases:
            is_dropped |= np.array([term in aliases for term in terms], bool)
        if is_dropped.all():
            raise UserError(f"{table.source}: no predictor varies among the rows to train on.")
        if is_dropped.any():
            recipe = recipe.model_copy(update={"dropped": np.flatnonzero(is_dropped).tolist()})
        scaling = moments.scaling(_scales(terms, moments))
        is_kept = ~is_dropped
        scaling = replace(scaling, centre=scaling.centre[is_kept], scale=scaling.scale[is_kept])
        design = cls(table, recipe, recipe.without_dropped(X), scaling, moments, aliases)
        if design.X is X:
            vars(design)["_joint_rows"] = rows
        return design

    @cached_property
    def terms(self) -> list[Term]:
        return self.recipe.terms

    @cached_property
    def has_text(self) -> bool:
        return any(term.kind == "word" for term in self.terms)

    @cached_property
    def has_pixels(self) -> bool:
        return any(term.kind == "pixel" for term in self.terms)

    @cached_property
    def has_gaps(self) -> bool:
        """Say whether any term rests on a gap that was filled."""
        columns = {name for term in self.terms for name in term.columns}
        is_gappy = self.table.features.isna().any()
        return not columns.isdisjoint(is_gappy.index[is_gappy])

    @property
    def events_per_parameter(self) -> float:
        """Return the independent observations of the rarest class for each term."""
        return self.table.effective_counts.min() / len(self.terms)

    def rows(self, strategy: str, table: Table | None = None) -> Rows:
        """Return the design's rows, or those of another table encoded by the same recipe."""
        if table is not None:
            return rows_of(self.recipe.matrix(table.features), table, strategy)
        if strategy != JOINT_STRATEGY:
            return rows_of(self.X, self.table, strategy)
        return self._joint_rows

    @cached_property
    def _joint_rows(self) -> Rows:
        """These rows are kept, since they remember work that every fit of them needs."""
        return rows_of(self.X, self.table, JOINT_STRATEGY)

    def objective(self, strategy: str, penalty: Penalty) -> Objective:
        return objective_for(self.rows(strategy), penalty, self.scaling)

    def unpenalised_fit(self, strategy: str) -> Fit:
        """Return the maximum-likelihood fit, which is made once for all who ask for it."""
        fit, _ = self.unpenalised_fit_and_curve(strategy)
        return fit

    def unpenalised_fit_and_curve(
        self, strategy: str, tick: Tick = lambda: None
    ) -> tuple[Fit, list[float]]:
        """Return that fit with its training curve, so that it can serve as the final fit too.

        Its objective is not kept, because the working arrays can take as much memory as X.
        """
        if strategy not in self._unpenalised_fits:
            curve = Curve(self.objective(strategy, Penalty()), tick)
            fit = train(curve.objective, Training(), curve)
            self._unpenalised_fits[strategy] = fit, curve.losses()
        return self._unpenalised_fits[strategy]

    @cached_property
    def _unpenalised_fits(self) -> dict[str, tuple[Fit, list[float]]]:
        """This is no field, so a design that `replace` makes of other rows starts with none."""
        return {}

    def blueprint(self) -> "Blueprint":
        """Return what this design has learnt, which takes far less memory than its rows."""
        fits = dict(self._unpenalised_fits)
        return Blueprint(self.recipe, self.scaling, self.moments, self.aliases, fits)

    def reweighted(self, weight: Floats) -> Self:
        """Return the rows that have a positive new weight, with the recipe of all rows."""
        return replace(self, table=self.table.weighted(weight), X=self.X[weight > 0])


@dataclass(frozen=True)
class Blueprint:
    """A blueprint makes a design again, and has only to encode the rows."""

    recipe: Recipe
    scaling: Scaling
    moments: Moments
    aliases: dict[Term, list[Term]]
    unpenalised_fits: dict[str, tuple[Fit, list[float]]]

    def design_of(self, table: Table) -> Design:
        """Return the design of the rows from which this was learnt."""
        X = self.recipe.matrix(table.features)
        design = Design(table, self.recipe, X, self.scaling, self.moments, self.aliases)
        design._unpenalised_fits.update(self.unpenalised_fits)
        return design


def rows_of(X: Matrix, table: Table, strategy: str) -> Rows:
    """Join a matrix with the table's classes and weights. The kernels are quicker with none."""
    weight = None if (table.weight == 1).all() else table.weight
    return Rows(X, table.y, weight, strategy_for(strategy, len(table.schema.classes)))


def _require_memory(recipe: Recipe, rows: int) -> None:
    """Refuse a design that cannot fit. Words are not counted, since the text is larger."""
    terms, stored = size_without_words(recipe.steps)
    if not recipe.is_sparse:
        stored = terms
    require_memory(BYTES_A_CELL * rows * stored, f"A design of {terms:,} terms")


def _scales(terms: list[Term], moments: Moments) -> Floats:
    """Standardise numbers, leave words and indicators as they are, and give pixels one scale."""
    kinds = np.array([term.kind for term in terms])
    scales = moments.standard_scale()
    scales[(kinds == "word") | (kinds == "indicator")] = 1.0
    is_pixel = kinds == "pixel"
    if is_pixel.any():
        pixel_range = moments.high[is_pixel].max() - moments.low[is_pixel].min()
        scales[is_pixel] = pixel_range or 1.0
    return scales
