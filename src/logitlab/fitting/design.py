"""A table made ready for the mathematics."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from logitlab.arrays import Floats, Matrix, dense
from logitlab.config import FeatureSettings
from logitlab.errors import UserError
from logitlab.features.encoders import Term
from logitlab.features.recipe import Recipe, learn_recipe
from logitlab.memory import require_memory
from logitlab.model import kernels
from logitlab.model.firth import objective_for
from logitlab.model.linalg import Cholesky, independent_columns
from logitlab.model.objective import Objective
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows, one_blas_thread
from logitlab.model.scaling import Moments, Scaling
from logitlab.model.strategies import EVERY, Binary, strategy_for
from logitlab.table.table import Table

MOST_TERMS_FOR_ALIASES = 2000


@dataclass(frozen=True)
class Design:
    table: Table
    recipe: Recipe
    X: Matrix  # in the user's units
    scaling: Scaling
    aliases: dict[Term, list[Term]]  # each dropped term, and those of which it is a combination

    @classmethod
    def learn(cls, table: Table, settings: FeatureSettings) -> "Design":
        recipe = learn_recipe(table, settings)
        terms = recipe.all_terms
        width = sum(term.kind != "word" for term in terms)
        require_memory(3 * 8.0 * len(table) * width, f"A design of {width:,} terms")
        X = recipe.matrix(table.features)
        with one_blas_thread():
            moments = Moments.of(_unlabelled(X, table.weight))
            constant = moments.low == moments.high
            aliases = _aliases(X, table.weight, terms, moments)
        dropped = constant | np.array([term in aliases for term in terms], bool)
        if dropped.all():
            raise UserError(f"{table.source}: no predictor varies among the rows to train on.")
        recipe = recipe.model_copy(update={"dropped": np.flatnonzero(dropped).tolist()})
        whole = moments.scaling(_scale(terms, moments))
        scaling = replace(whole, centre=whole.centre[~dropped], scale=whole.scale[~dropped])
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

    @property
    def events_per_parameter(self) -> float:
        """Independent observations of the rarest class, for each term."""
        return self.table.effective_counts.min() / len(self.terms)

    def rows(self, strategy: str, table: Table | None = None) -> Rows:
        """The design's own rows, or those of another table in the same encoding."""
        X = self.X if table is None else self.recipe.matrix(table.features)
        return rows_of(X, self.table if table is None else table, strategy)

    def objective(self, strategy: str, penalty: Penalty) -> Objective:
        return objective_for(self.rows(strategy), penalty, self.scaling)

    def reweighted(self, weight: Floats) -> "Design":
        """Some of the rows, in the encoding that was learnt from all."""
        return replace(self, table=self.table.weighted(weight), X=self.X[weight > 0])


def rows_of(X: Matrix, table: Table, strategy: str) -> Rows:
    weight = None if (table.weight == 1).all() else table.weight
    return Rows(X, table.y, weight, strategy_for(strategy, len(table.schema.classes)))


def correlations(X: Floats, weight: Floats) -> Floats:
    """Of the columns. A constant one has none, not even with itself."""
    rows, centre = _unlabelled(X, weight), weight @ X / weight.sum()
    zero = np.zeros((1, 1 + len(centre)))
    ((H,),) = rows.total(partial(kernels.hessian, rows.strategy, zero, centre, EVERY, np.float64))
    covariance = H[1:, 1:] - np.outer(H[0, 1:], H[0, 1:]) / H[0, 0]
    spread = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.inf))
    return covariance / spread / spread[:, None]


def _unlabelled(X: Matrix, weight: Floats) -> Rows:
    return Rows(X, np.zeros(len(weight), int), weight, Binary(2))


def _scale(terms: list[Term], moments: Moments) -> Floats:
    """Numbers are standardised, words are left as they are, and pixels share one scale."""
    kinds, scale = np.array([term.kind for term in terms]), moments.standard_scale()
    scale[(kinds == "word") | (kinds == "indicator")] = 1.0
    if (pixels := kinds == "pixel").any():
        scale[pixels] = (moments.high[pixels].max() - moments.low[pixels].min()) or 1.0
    return scale


def _aliases(
    X: Matrix, weight: Floats, terms: list[Term], moments: Moments
) -> dict[Term, list[Term]]:
    """With more terms than rows, any choice would be arbitrary, and a penalty deals with them."""
    own = [
        i
        for i, term in enumerate(terms)
        if term.kind not in ("word", "pixel") and moments.low[i] < moments.high[i]
    ]
    if not 1 < len(own) <= min(len(weight), MOST_TERMS_FOR_ALIASES):
        return {}
    # Which to keep must not depend on the columns' order: plain terms first, then short names.
    derived = ("spline", "interaction")
    own.sort(key=lambda i: (terms[i].kind in derived, len(terms[i].columns[0]), terms[i].name))
    if isinstance(X, np.ndarray) and len(terms) <= MOST_TERMS_FOR_ALIASES:
        R = correlations(X, weight)[np.ix_(own, own)]
    else:
        R = correlations(dense(X[:, own]), weight)
    keep = independent_columns(R)
    if keep.all():
        return {}
    mixes = np.abs(Cholesky(R[keep][:, keep]).solve(R[~keep][:, keep])) > 1e-6
    kept, aliased = np.array(own)[keep], np.array(own)[~keep]
    return {terms[i]: [terms[j] for j in kept[mix]] for i, mix in zip(aliased, mixes, strict=True)}
