"""A design is a table made ready for the mathematics: a matrix of terms, and how to scale them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from logitlab.arrays import Floats, Matrix, dense
from logitlab.config import FeatureSettings
from logitlab.errors import UserError
from logitlab.features.recipe import Recipe, learn_recipe
from logitlab.features.terms import Term
from logitlab.memory import require_memory
from logitlab.model import kernels
from logitlab.model.firth import objective_for
from logitlab.model.linalg import Cholesky, independent_columns
from logitlab.model.objective import Objective
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments, Scaling
from logitlab.model.strategies import EVERY, Binary, strategy_for
from logitlab.model.threads import one_blas_thread
from logitlab.table.table import Table

BYTES_A_CELL = 3 * 8.0  # A number has 8 bytes, and building a matrix holds three copies of it.
MOST_TERMS_FOR_ALIASES = 2000  # The time that the search takes grows with the cube of the terms.
LEAST_PART_IN_ALIAS = 1e-6  # A smaller coefficient in a linear combination is rounding error.


@dataclass(frozen=True)
class Design:
    table: Table
    recipe: Recipe
    X: Matrix  # in the user's units
    scaling: Scaling
    aliases: dict[Term, list[Term]]  # each dropped term, and those of which it is a combination

    @classmethod
    def learn(cls, table: Table, settings: FeatureSettings) -> Self:
        """Learn the recipe, and drop the terms that are constant or combinations of others."""
        recipe = learn_recipe(table, settings)
        terms = recipe.all_terms
        dense_terms = sum(term.kind != "word" for term in terms)
        purpose = f"A design of {dense_terms:,} terms"
        require_memory(BYTES_A_CELL * len(table) * dense_terms, purpose)
        X = recipe.matrix(table.features)
        with one_blas_thread():
            moments = Moments.of(_unlabelled_rows(X, table.weight))
            aliases = _find_aliases(X, table.weight, terms, moments)
        is_constant = moments.low == moments.high
        is_dropped = is_constant | np.array([term in aliases for term in terms], bool)
        if is_dropped.all():
            raise UserError(f"{table.source}: no predictor varies among the rows to train on.")
        recipe = recipe.model_copy(update={"dropped": np.flatnonzero(is_dropped).tolist()})
        scaling = moments.scaling(_scales(terms, moments))
        is_kept = ~is_dropped
        scaling = replace(scaling, centre=scaling.centre[is_kept], scale=scaling.scale[is_kept])
        return cls(table, recipe, recipe.without_dropped(X), scaling, aliases)

    @cached_property
    def terms(self) -> list[Term]:
        return self.recipe.terms

    @property
    def has_text(self) -> bool:
        return any(term.kind == "word" for term in self.terms)

    @property
    def has_pixels(self) -> bool:
        return any(term.kind == "pixel" for term in self.terms)

    @cached_property
    def has_gaps(self) -> bool:
        """Say whether any term rests on a gap that was filled."""
        columns = {name for term in self.terms for name in term.columns}
        return any(self.table.features[name].hasnans for name in columns)

    @property
    def events_per_parameter(self) -> float:
        """Return the independent observations of the rarest class for each term."""
        return self.table.effective_counts.min() / len(self.terms)

    def rows(self, strategy: str, table: Table | None = None) -> Rows:
        """Return the design's rows, or those of another table encoded by the same recipe."""
        if table is None:
            return rows_of(self.X, self.table, strategy)
        return rows_of(self.recipe.matrix(table.features), table, strategy)

    def objective(self, strategy: str, penalty: Penalty) -> Objective:
        return objective_for(self.rows(strategy), penalty, self.scaling)

    def reweighted(self, weight: Floats) -> Self:
        """Return the rows that have a positive new weight, with the recipe of all rows."""
        return replace(self, table=self.table.weighted(weight), X=self.X[weight > 0])


def rows_of(X: Matrix, table: Table, strategy: str) -> Rows:
    """Join a matrix with the table's classes and weights. The kernels are quicker with none."""
    weight = None if (table.weight == 1).all() else table.weight
    return Rows(X, table.y, weight, strategy_for(strategy, len(table.schema.classes)))


def correlations(X: Floats, weight: Floats) -> Floats:
    """Return the columns' correlations. A constant column has none, not even with itself.

    At zero coefficients, the Hessian of the log-loss is a multiple of the weighted cross-products.
    So its kernel finds them on all cores, without a centred copy of X.
    """
    rows = _unlabelled_rows(X, weight)
    centre = weight @ X / weight.sum()
    zero = np.zeros((1, 1 + len(centre)))
    kernel = partial(kernels.hessian, rows.strategy, zero, centre, EVERY, np.float64)
    ((products,),) = rows.total(kernel)
    sums = products[0, 1:]
    covariance = products[1:, 1:] - np.outer(sums, sums) / products[0, 0]
    variance = covariance.diagonal()
    spread = np.sqrt(np.where(variance > 0, variance, np.inf))
    return covariance / spread / spread[:, None]


def _unlabelled_rows(X: Matrix, weight: Floats) -> Rows:
    return Rows(X, np.zeros(len(weight), int), weight, Binary(2))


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


def _find_aliases(
    X: Matrix, weight: Floats, terms: list[Term], moments: Moments
) -> dict[Term, list[Term]]:
    """Return each term that is a linear combination of others, together with those others.

    With more terms than rows, any choice would be arbitrary, and a penalty deals with them.
    """
    candidates = [
        i
        for i, term in enumerate(terms)
        if term.kind not in ("word", "pixel") and moments.low[i] < moments.high[i]
    ]
    if not 1 < len(candidates) <= min(len(weight), MOST_TERMS_FOR_ALIASES):
        return {}
    candidates.sort(key=lambda i: _keeping_order(terms[i]))
    if isinstance(X, np.ndarray) and len(terms) <= MOST_TERMS_FOR_ALIASES:
        R = correlations(X, weight)[np.ix_(candidates, candidates)]  # This spares a copy of X.
    else:
        R = correlations(dense(X[:, candidates]), weight)
    is_kept = independent_columns(R)
    if is_kept.all():
        return {}
    kept = np.array(candidates)[is_kept]
    aliased = np.array(candidates)[~is_kept]
    combinations = Cholesky(R[is_kept][:, is_kept]).solve(R[~is_kept][:, is_kept])
    aliases = {}
    for i, combination in zip(aliased, combinations, strict=True):
        aliases[terms[i]] = [terms[j] for j in kept[np.abs(combination) > LEAST_PART_IN_ALIAS]]
    return aliases


def _keeping_order(term: Term) -> tuple[bool, int, str]:
    """Prefer plain terms and then short names, so that the columns' order does not matter."""
    is_derived = term.kind in ("spline", "interaction")
    return is_derived, len(term.columns[0]), term.name
