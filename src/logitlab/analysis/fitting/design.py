"""A design is a table made ready for the mathematics: a matrix of terms, and how to scale them.

Two kinds of term can have no estimate, and both are found here. An alias is a linear combination
of other terms, and is dropped. A level in which some class never occurs separates the data.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from logitlab.analysis.fitting.additive import learn_additive
from logitlab.analysis.fitting.result import Curve, Tick
from logitlab.analysis.fitting.scorecard import learn_scorecard
from logitlab.analysis.fitting.selection import Selection, select_columns
from logitlab.arrays import Floats, Matrix
from logitlab.config import FeatureSettings
from logitlab.data.table import Table
from logitlab.errors import UserError
from logitlab.features.recipe import Recipe, learn_recipe, size_without_words
from logitlab.features.step import Term
from logitlab.memory import require_memory
from logitlab.model.fast.gram import EVERY, summed_hessian
from logitlab.model.fast.threads import one_blas_thread
from logitlab.model.firth import require_firth_to_apply
from logitlab.model.linalg import Cholesky, independent_columns
from logitlab.model.objective import LogLoss
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import AnyRows, Rows
from logitlab.model.scaling import Moments, Scaling
from logitlab.model.smoothing import Prior, Smoothed
from logitlab.model.strategies import Binary, Ordinal, strategy_for
from logitlab.model.training import Fit, objective_for, train

BYTES_A_CELL = 3 * 8.0  # A number has 8 bytes, and building a matrix holds three copies of it.
JOINT_STRATEGY = "softmax"  # One model sees each row once, so its blocks are only views of X.

MOST_TERMS_FOR_ALIASES = 2000  # The time that the search takes grows with the cube of the terms.
MOST_TERMS_OF_A_NUMBER = 7  # its value, a spline's terms and the indicator of its gaps
LEAST_PART_IN_ALIAS = 1e-6  # A smaller coefficient in a linear combination is rounding error.
# A term of which the others leave this share unexplained is far from being their combination.
CLEARLY_INDEPENDENT = 1e-6
# Terms that are independent in some rows are independent in all, so a sample is tried first. It
# has this many rows for each term, and is tried only if it is a small part of the rows.
SAMPLED_ROWS_A_TERM = 100
FEWEST_ROWS_A_SAMPLED_ROW = 5


@dataclass(frozen=True)
class Design:
    table: Table
    recipe: Recipe
    X: Matrix  # in the user's units
    scaling: Scaling
    moments: Moments  # of the recipe's `all_terms`, in the rows from which it was learnt
    aliases: dict[Term, list[Term]]  # each dropped term, and those of which it is a combination
    prior: Prior | None = None  # the learnt penalty of an additive model or a scorecard
    selection: Selection | None = None  # The table then has only the columns that were kept.

    @classmethod
    def learn(cls, table: Table, settings: FeatureSettings) -> Self:
        if not settings.select:
            return cls._learn_all_columns(table, settings)
        with one_blas_thread():
            selection = select_columns(table, settings)
        while True:
            design = cls._learn_all_columns(table.without(selection.dropped), settings)
            design = replace(design, selection=selection)
            if settings.form == "scorecard":
                selection = selection.without_single_bins(design.recipe, design.X, table.weight)
            if selection == design.selection:
                return design

    @classmethod
    def _learn_all_columns(cls, table: Table, settings: FeatureSettings) -> Self:
        if settings.form == "linear":
            return cls._learn_linear(table, settings)
        learn = learn_additive if settings.form == "additive" else learn_scorecard
        with one_blas_thread():
            recipe, prior = learn(table, settings)
        _require_memory(recipe, len(table))
        X = recipe.matrix(table.features)
        # Each term is a share from 0 to 1. None is scaled or dropped, since the prior holds them.
        shares = table.weight @ X / table.weight.sum()
        zeros, ones = np.zeros(len(shares)), np.ones(len(shares))
        moments = Moments(shares, shares * (1 - shares), zeros, ones, True, zeros, zeros)
        return cls(table, recipe, X, Scaling(zeros, ones), moments, {}, prior)

    @classmethod
    def _learn_linear(cls, table: Table, settings: FeatureSettings) -> Self:
        """Learn the recipe, and drop the terms that are constant or combinations of others."""
        with one_blas_thread():
            recipe = learn_recipe(table, settings)
        terms = recipe.all_terms
        _require_memory(recipe, len(table))
        X = recipe.matrix(table.features)
        rows = rows_of(X, table, JOINT_STRATEGY)
        with one_blas_thread():
            moments = Moments.of(rows)
            aliases = _find_aliases(rows, terms, moments)
        is_dropped = moments.low == moments.high
        if aliases:
            is_dropped |= np.array([term in aliases for term in terms], bool)
        if is_dropped.all() and table.offset is None:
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

    def is_ordinal(self, strategy: str) -> bool:
        """Say whether this strategy fits proportional odds here, as it does not to two classes."""
        return strategy == Ordinal.name and len(self.table.schema.classes) > 2

    def joint_strategy(self, strategy: str) -> str:
        """Name the one likelihood by which a run with this strategy is studied."""
        return strategy if self.is_ordinal(strategy) else JOINT_STRATEGY

    def events(self, counts: np.ndarray, strategy: str) -> float:
        """Count what limits a fit: the rarest class, or the smaller side of the most even cut."""
        if not self.is_ordinal(strategy):
            return counts.min()
        below = counts.cumsum()
        return np.minimum(below, below[-1] - below).max()

    @property
    def events_per_parameter(self) -> float:
        """Return the independent observations of the rarest class for each term."""
        return self.table.effective_counts.min() / max(len(self.terms), 1)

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

    def objective(self, strategy: str, penalty: Penalty, rows: AnyRows | None = None) -> LogLoss:
        """Return the objective of the design's rows, or of others that its recipe has encoded."""
        rows = rows or self.rows(strategy)
        if self.prior:
            return Smoothed(rows, self.prior)
        require_firth_to_apply(penalty, rows)
        return objective_for(rows, penalty, self.scaling)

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
        return Blueprint(
            self.recipe, self.scaling, self.moments, self.aliases, self.prior, self.selection, fits
        )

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
    prior: Prior | None
    selection: Selection | None
    unpenalised_fits: dict[str, tuple[Fit, list[float]]]

    def design_of(self, table: Table) -> Design:
        """Return the design of the rows from which this was learnt."""
        if self.selection:
            table = table.without(self.selection.dropped)
        X = self.recipe.matrix(table.features)
        design = Design(
            table,
            self.recipe,
            X,
            self.scaling,
            self.moments,
            self.aliases,
            self.prior,
            self.selection,
        )
        design._unpenalised_fits.update(self.unpenalised_fits)
        return design


def rows_of(X: Matrix, table: Table, strategy: str) -> Rows:
    """Join a matrix with the table's classes and weights. The kernels are quicker with none."""
    weight = None if (table.weight == 1).all() else table.weight
    return Rows(X, table.y, weight, strategy_for(strategy, len(table.schema.classes)), table.offset)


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


def _find_aliases(rows: Rows, terms: list[Term], moments: Moments) -> dict[Term, list[Term]]:
    """Return each term that is a linear combination of others, together with those others.

    With more terms than rows, any choice would be arbitrary, and a penalty deals with them.
    """
    candidates = _candidates(terms, moments)
    if not 1 < len(candidates) <= min(rows.count, MOST_TERMS_FOR_ALIASES):
        return {}
    candidates.sort(key=lambda i: _keeping_order(terms[i]))
    stride = rows.count // (SAMPLED_ROWS_A_TERM * len(candidates))
    if stride >= FEWEST_ROWS_A_SAMPLED_ROW:
        sample = rows.take(np.arange(0, rows.count, stride))
        if _are_clearly_independent(_correlations_of(candidates, sample)):
            return {}
    R = _correlations_of(candidates, rows)
    if _are_clearly_independent(R):
        return {}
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


def correlations(rows: Rows) -> Floats:
    """Return the columns' correlations. A constant column has none, not even with itself.

    At zero coefficients, the Hessian of the log-loss is a multiple of the cross-products.
    So its kernel finds them on all cores, without a centred copy of X.
    """
    if rows.offset is not None:  # It would weight the rows unequally.
        rows = Rows(rows.X, rows.y, rows.weight, rows.strategy)
    weight = np.ones(rows.count) if rows.weight is None else rows.weight
    centre = weight @ rows.X / weight.sum()
    zero = np.zeros((1, 1 + len(centre)))
    (products,) = rows.total(partial(summed_hessian, Binary(2), zero, centre, EVERY, np.float64))
    sums = products[0, 1:]
    covariance = products[1:, 1:] - np.outer(sums, sums) / products[0, 0]
    variance = covariance.diagonal()
    spread = np.sqrt(np.where(variance > 0, variance, np.inf))
    return covariance / spread / spread[:, None]


def _candidates(terms: list[Term], moments: Moments) -> list[int]:
    """List the terms to search. While they are too many, the widest category is left out."""
    varies = (moments.low < moments.high).tolist()
    candidates = [
        i for i, term in enumerate(terms) if varies[i] and term.kind not in ("word", "pixel")
    ]
    widths = Counter(terms[i].columns for i in candidates)
    for columns, width in widths.most_common():
        if len(candidates) <= MOST_TERMS_FOR_ALIASES or width <= MOST_TERMS_OF_A_NUMBER:
            break
        candidates = [i for i in candidates if terms[i].columns != columns]
    return candidates


def _correlations_of(candidates: list[int], rows: Rows) -> Floats:
    if rows.columns <= MOST_TERMS_FOR_ALIASES:
        return correlations(rows)[np.ix_(candidates, candidates)]  # This spares a copy of X.
    X = rows.X[:, candidates]
    return correlations(Rows(X, np.zeros(rows.count, int), rows.weight, Binary(2)))


def _are_clearly_independent(R: Floats) -> bool:
    """Tell from one factorisation by LAPACK that no search is needed, which is the usual case."""
    factor, failed = lapack.dpotrf(R, lower=True)
    return not failed and bool(factor.diagonal().min() ** 2 > CLEARLY_INDEPENDENT)


def _keeping_order(term: Term) -> tuple[bool, int, str]:
    """Prefer plain terms and then short names, so that the columns' order does not matter."""
    is_derived = term.kind in ("spline", "interaction")
    return is_derived, len(term.columns[0]), term.name


def counts_show_separation(design: Design, strategy: str = JOINT_STRATEGY) -> bool:
    """Say whether a table of counts already proves separation, so that no fit is needed.

    A reference level is left to the fit, since rows that are in no level may share its estimate.
    In a column with gaps, the fit would not show it: see `columns_hiding_separation`.
    """
    features = design.table.features
    categories = [name for name, dtype in features.dtypes.items() if dtype == "category"]
    for lacking in levels_lacking_a_class(design, categories, strategy):
        column = lacking["column"]
        reference_level = (design.recipe.levels(column) or [])[:1]
        if lacking["level"] not in reference_level or features[column].hasnans:
            return True
    return False


def columns_hiding_separation(design: Design, strategy: str) -> list[str]:
    """List the categories that have such a level and also have gaps.

    A filled gap counts a little towards every level. That keeps the level's estimate finite, though
    it rests on nothing, so the fit itself does not show the separation.
    """
    features = design.table.features.select_dtypes("category")
    with_gaps = [name for name in features if features[name].hasnans]
    levels = levels_lacking_a_class(design, with_gaps, strategy)
    return list(dict.fromkeys(level["column"] for level in levels))


def levels_lacking_a_class(
    design: Design, columns: list[str], strategy: str = JOINT_STRATEGY
) -> Iterator[dict[str, Any]]:
    """Yield each level of these columns in which some class never occurs.

    With proportional odds, that matters only if all its rows are at one end of the scale.
    """
    table = design.table
    classes = table.schema.classes
    for column in columns:
        levels = design.recipe.levels(column)
        if levels is None:
            continue
        level_codes = design.recipe.level_codes(column, table.features).astype(np.intp)
        cells = level_codes * len(classes) + table.y
        # The last row counts the observations that are in no level, and is left out.
        size = (len(levels) + 1) * len(classes)
        counts = np.bincount(cells, table.observations, size).reshape(-1, len(classes))[:-1]
        is_lacking = ~counts.all(axis=1)
        if design.is_ordinal(strategy):
            is_lacking = ~counts[:, 1:].any(axis=1) | ~counts[:, :-1].any(axis=1)
        for position in np.flatnonzero(counts.any(axis=1) & is_lacking):
            yield {
                "column": column,
                "level": levels[position],
                "rows": counts[position].sum(),
                "class": classes[counts[position].argmin()],
            }
