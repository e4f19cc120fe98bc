"""Multiple imputation fills the gaps several times, each time with another plausible draw.

Every column is imputed in the same way, one after another and round after round.

1. A regression on the other predictors gives each row a score for the column.
2. Rows with about the same score as the gap's row are its donors. A few offer their values.
3. One value is chosen, in proportion to the probability that it gives to the row's outcome.

So a gap only ever gets a value that was observed, and it agrees with the model of the outcome,
splines and interactions included (Bartlett, Seaman, White and Carpenter, 2015). The donors and
that model are drawn afresh in each round, so the completions vary as much as the data leave open.

The outcome helps to fill each gap, which is why these values never reach the model that scores.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, log

import numpy as np
import pandas as pd
from scipy import sparse

from logitlab.analysis.explanation.completed import Completed, Completion
from logitlab.analysis.explanation.predictors import StudiedColumn, Values, predictors_of
from logitlab.analysis.fitting.design import JOINT_STRATEGY, Design
from logitlab.arrays import Floats, Ints, Matrix, dense
from logitlab.data.labels import MISSING
from logitlab.data.table import without_codes
from logitlab.model.likelihoods import ordinal
from logitlab.model.linalg import Cholesky, independent_columns
from logitlab.model.losses import log_softmax, logits

# With two imputations for each percent of incomplete rows, their own randomness is a small part of
# a standard error (White, Royston and Wood, 2011, ask for one).
IMPUTATIONS_A_PERCENT = 2
# A row that lacks one value of many has lost little. So the incomplete rows are counted as no more
# than this many times the gaps of the column that has most.
MOST_ROWS_A_GAP = 2
USUAL_COUNTS = (10, 60)
# Large data get fewer imputations. The degrees of freedom allow for that, so intervals stay valid.
MOST_CELLS_IN_ALL = 1e8
FEWEST_IMPUTATIONS = 5

# Each round keeps about the share of gaps of what the round before it held. These are the shares
# that may be left of the start, and of one completion in the next.
LEFT_OF_THE_START = 0.05
LEFT_OF_A_COMPLETION = 0.3
MOST_KEPT_BY_A_ROUND = 0.8  # This bounds the rounds where a column is nearly empty.

CANDIDATES = 8  # for each gap, beside its present value
# One score cannot describe many levels. So each candidate for such a column is the best of this
# many donors, by how near its risk from the other columns is to that of the gap's row.
TRIES_FOR_A_LIKE_RISK = 6
# Large data lend this many rows as donors, or one for every few gaps if that is more. The chance
# in that sample shows in how the completions vary, so the intervals allow for it.
USUAL_DONORS = 20_000
GAPS_A_DONOR = 4
MOST_TERMS = 200  # Of more terms, the rarest levels take no part in the scores.
RIDGE = 0.1  # in rows; it keeps the regressions finite where their terms are aliased
SAME_SCORE = 1e-9  # Scores that differ by less than this share of their range are tied.
# The people whom one row counts are imputed apart, in at most this many parts.
MOST_PARTS_OF_A_ROW = 100
# A column belongs to the subject if no more than this share of its variance lies within subjects.
MOST_VARIANCE_WITHIN = 0.2

# This fits a completion, and keeps the fit if told to. It returns the coefficients, against the
# first class, and their covariance.
FitCompletion = Callable[[Completed, bool], tuple[Floats, Floats]]


def columns_to_impute(design: Design) -> list[str]:
    """List the columns with gaps. The blanks of a tick box are a level, and no gaps."""
    columns = dict.fromkeys(name for term in design.terms for name in term.columns)
    return [
        name
        for name in columns
        if design.table.features[name].hasnans and MISSING not in (design.recipe.levels(name) or [])
    ]


def without_unseen_products(design: Design) -> Design:
    """Drop the products that only filled gaps could estimate, as for levels never seen together."""
    features = design.table.features
    is_product = np.array([term.kind == "interaction" for term in design.terms])
    is_kept = np.ones(len(design.terms), bool)
    for columns in {frozenset(term.columns) for term in design.terms if term.kind == "interaction"}:
        is_known = features[list(columns)].notna().all(axis=1).to_numpy()
        if is_known.all():
            continue
        own = np.flatnonzero([columns.issuperset(term.columns) for term in design.terms])
        own = own[np.argsort(is_product[own], kind="stable")]
        X = design.X[:, own][is_known]
        sums = X.sum(axis=0)[None]  # These are the products with the intercept.
        gram = np.block([[is_known.sum(), sums], [sums.T, dense(X.T @ X)]])
        is_kept[own] &= independent_columns(gram)[1:] | ~is_product[own]
    if is_kept.all():
        return design
    recipe, scaling = design.recipe, design.scaling
    (stays,) = recipe.with_dropped(is_kept[None].astype(float))
    return replace(
        design,
        recipe=recipe.model_copy(update={"dropped": np.flatnonzero(stays == 0).tolist()}),
        X=design.X[:, is_kept],
        scaling=replace(scaling, centre=scaling.centre[is_kept], scale=scaling.scale[is_kept]),
    )


def impute(
    design: Design,
    start: tuple[Floats, Floats],
    fit: FitCompletion,
    seed: int,
    count: int | None = None,
    strategy: str = JOINT_STRATEGY,
) -> None:
    """Complete the design round after round. `start` is the fit of the design as it is filled."""
    rng = np.random.default_rng(seed)
    chain = _Chain(design, rng, strategy)
    kept_by_a_round = log(min(chain.largest_share_of_gaps, MOST_KEPT_BY_A_ROUND))
    first = max(2, ceil(log(LEFT_OF_THE_START) / kept_by_a_round))
    between = ceil(log(LEFT_OF_A_COMPLETION) / kept_by_a_round)
    kept_rounds = range(first, first + between * (count or chain.usual_count), between)

    beta, covariance = start
    for round_number in range(1, kept_rounds[-1] + 1):
        drawn = beta + _noise(covariance, rng).reshape(beta.shape)
        chain.redraw(_by_cut(drawn, 1 + len(design.terms)) if chain.is_ordinal else drawn)
        beta, covariance = fit(chain.completed, round_number in kept_rounds)


def _by_cut(reported: Floats, width: int) -> Floats:
    """Give an ordinal model a row for each cut. Noise must not leave the cuts out of order."""
    intercepts = np.sort(np.append(reported[0, 0], reported[0, width:]))[::-1]
    return np.c_[intercepts, np.tile(reported[0, 1:width], (len(intercepts), 1))]


def _noise(covariance: Floats, rng: np.random.Generator) -> Floats:
    """Draw an error of the coefficients. Without valid errors, there are no intervals to widen."""
    if np.isnan(covariance).any():
        return np.zeros(len(covariance))
    root = Cholesky(covariance)
    return root.factor @ rng.standard_normal(len(covariance)) / root.scale


@dataclass(frozen=True)
class _Donors:
    """This is one round's resample of all rows. Each array has an entry for each different row."""

    positions: Ints  # in the design
    counts: Ints  # how often each was drawn
    values: dict[str, Floats]  # by column; NaN in a gap that has not been drawn yet
    X: Matrix

    @cached_property
    def by_column(self) -> Matrix:
        """This is X in a form that gives a few columns without reading all the others."""
        return self.X.tocsc() if sparse.issparse(self.X) else self.X


class _GappyColumn:
    """This holds one column's present values, and says which rows must share a value.

    Rows that share a value have one owner: a subject, or a row of the file that counts trials.
    """

    def __init__(self, predictor: StudiedColumn, incomplete: Ints) -> None:
        self.predictor = predictor
        self.name = predictor.name
        table = predictor.design.table
        self.observed = predictor.in_design
        self.owner_of_row: Ints | None = None
        if table.schema.group and _belongs_to_subjects(self.observed, table.unit_numbers):
            self.owner_of_row = table.unit_numbers
        elif table.schema.trials:
            self.owner_of_row = pd.factorize(table.rows.index)[0]

        known = self.observed
        if self.owner_of_row is not None:  # A subject's other rows may show its value.
            by_owner = pd.Series(known).groupby(self.owner_of_row)
            known = by_owner.ffill().fillna(by_owner.bfill()).to_numpy()
        self.values = known[incomplete]
        self.gaps = np.flatnonzero(np.isnan(self.values))
        owners = (
            self.gaps if self.owner_of_row is None else self.owner_of_row[incomplete[self.gaps]]
        )
        _, self.first_gaps, self.owners = np.unique(owners, return_index=True, return_inverse=True)
        self.y = table.y[incomplete[self.gaps]]
        self.likelihood_weight: Floats | None = None

    def worth(self, beta: Floats) -> Floats:
        """Give the combination of the design's terms that the score predicts.

        For a number that is its value. For a category it is the effect of its level, since that
        is what the other columns' estimates would otherwise take over.
        """
        worth = np.zeros(beta.shape[1] - 1)
        terms = self.predictor.terms_of_kind("indicator" if self.predictor.levels else "number")
        if len(terms):
            worth[terms] = np.linalg.svd(beta[:, 1 + terms], full_matrices=False).Vh[0]
        return worth


class _Chain:
    """The chain holds the incomplete rows, with their gaps as they were last drawn."""

    def __init__(self, design: Design, rng: np.random.Generator, strategy: str) -> None:
        self.is_ordinal = design.is_ordinal(strategy)
        self.design = design
        self.rng = rng
        table = design.table
        names = columns_to_impute(design)
        self.is_gap = table.features[names].isna().to_numpy()
        incomplete = np.flatnonzero(self.is_gap.any(axis=1))
        parts = np.ones(len(incomplete), int)
        if not table.schema.trials:
            parts = table.observations[incomplete].round().clip(1, MOST_PARTS_OF_A_ROW).astype(int)
        self.positions = np.repeat(incomplete, parts)
        self.weight = np.repeat(table.weight[incomplete] / parts, parts)
        self.observations = np.repeat(table.observations[incomplete] / parts, parts)
        self.cells = table.features.iloc[self.positions]

        self.predictors = predictors_of(design, {})
        self.columns = [_GappyColumn(self.predictors[name], self.positions) for name in names]
        # The gaps start as the model that scores would fill them.
        completion = Completion(self.positions, self.cells, design.X[self.positions], self.weight)
        self.completed = Completed(design, completion, design.rows(strategy))

    @property
    def largest_share_of_gaps(self) -> float:
        """This is the largest share of any class's rows that lack any one column."""
        table = self.design.table
        gaps = [np.bincount(table.y, table.weight * is_gap) for is_gap in self.is_gap.T]
        return float(np.max(gaps / table.class_weights))

    @property
    def usual_count(self) -> int:
        table = self.design.table
        most_gaps = max(table.weight[is_gap].sum() for is_gap in self.is_gap.T)
        incomplete = min(self.weight.sum(), MOST_ROWS_A_GAP * most_gaps)
        percent = 100 * incomplete / table.weight.sum()
        wanted = np.clip(IMPUTATIONS_A_PERCENT * percent, *USUAL_COUNTS)
        cells = len(table) * len(self.design.terms) * (len(table.schema.classes) - 1) ** 2
        return int(max(FEWEST_IMPUTATIONS, min(wanted, MOST_CELLS_IN_ALL / cells)))

    def redraw(self, beta: Floats) -> None:
        """Draw every gap again, given these coefficients of the outcome's model."""
        donors = self._resample()
        # Each row has a number for each logit, and then a score for each gappy column.
        of_terms, of_offset = self._score_slopes(donors, beta)
        slopes = np.vstack([beta, of_terms])
        self.offset_slopes = np.append(np.ones(len(beta)), of_offset)
        of_donors = logits(donors.X, slopes, self._offsets(donors.positions))
        of_rows = logits(self.completed.completion.X, slopes, self._offsets(self.positions))
        for place, column in enumerate(self.columns, len(beta)):
            if not len(column.gaps):
                continue
            used = np.append(np.arange(len(beta)), place)
            partners = self._partners(column)
            before = self._present_effects(column, partners, slopes)
            z_of_others = of_rows[: len(beta), column.gaps] - before[: len(beta)]
            self._draw(
                column, donors, slopes[used], of_donors[used], of_rows[place], z_of_others, partners
            )
            if partners:  # Their products have changed too.
                self._complete()
                of_rows = logits(self.completed.completion.X, slopes, self._offsets(self.positions))
            else:
                after = column.predictor.effects(column.values[column.gaps], {}, slopes)
                of_rows[:, column.gaps] += after - before
        self._complete()

    def _present_effects(self, column: _GappyColumn, partners: Values, slopes: Floats) -> Floats:
        """Give what the column's terms now add to each row of slopes, as (slopes, gaps)."""
        predictor = column.predictor
        present = column.values[column.gaps]
        if np.isnan(present).any():  # Before the first draw, only the matrix has a fill.
            X = self.completed.completion.X[column.gaps][:, predictor.terms]
            return (X @ slopes[:, 1 + predictor.terms].T).T
        return predictor.effects(present, partners, slopes)

    def _offsets(self, positions: Ints) -> Floats | None:
        """Give what the offset adds to each logit and each score of these rows of the design."""
        offset = self.design.table.offset
        return None if offset is None else np.outer(self.offset_slopes, offset[positions])

    def _resample(self) -> _Donors:
        """Draw the donors by a Bayesian bootstrap, of whole subjects where there are any."""
        table = self.design.table
        completed = self.completed
        most = max(USUAL_DONORS, *(len(column.gaps) // GAPS_A_DONOR for column in self.columns))
        rows = np.arange(len(completed.positions))
        if len(rows) > most:
            rows = np.sort(self.rng.choice(len(rows), most, replace=False))
        positions = completed.positions[rows]
        weight = completed.weight[rows]
        observations = weight * (table.observations / table.weight)[positions]
        if table.schema.group or table.schema.trials:
            units = table.unit_numbers if table.schema.group else table.rows.index.to_numpy()
            weight = weight * self.rng.exponential(size=units.max() + 1)[units[positions]]
        else:
            weight = weight * self.rng.gamma(observations) / observations
        # Evenly spaced marks along the summed weights turn them into whole numbers.
        marks = weight.cumsum() / weight.sum() * min(observations.sum(), most) + self.rng.random()
        counts = np.diff(marks.astype(int), prepend=0)

        imputed = rows[rows >= len(completed.complete)] - len(completed.complete)
        complete = positions[: len(rows) - len(imputed)]
        values = {c.name: np.append(c.observed[complete], c.values[imputed]) for c in self.columns}
        return _Donors(positions, counts, values, completed.matrix(rows))

    def _score_slopes(self, donors: _Donors, beta: Floats) -> tuple[Floats, Floats]:
        """Regress each gappy column on the terms of the others, and on the offset if there is one.

        The slopes of the terms are shaped like beta. Those of the offset follow.
        """
        design = self.design
        is_level = np.array([term.kind in ("indicator", "interaction") for term in design.terms])
        commonness = np.where(is_level, np.abs(design.scaling.centre), np.inf)
        count = max(MOST_TERMS, np.count_nonzero(~is_level))
        kept = np.sort(np.argsort(-commonness, kind="stable")[:count])
        scale = design.scaling.scale[kept]

        drawn = np.flatnonzero(donors.counts)
        X = donors.X[drawn]
        counts = donors.counts[drawn]
        A = dense(X[:, kept])
        if (offset := design.table.offset) is not None:
            A = np.column_stack([A, offset[donors.positions[drawn]]])
            scale = np.append(scale, 1.0)
        A -= counts @ A / counts.sum()
        A *= np.sqrt(counts)[:, None] / scale
        worths = X @ np.array([column.worth(beta) for column in self.columns]).T
        inverse = Cholesky(A.T @ A + RIDGE * np.eye(len(scale))).inverse()
        on_all_terms = (worths.T * np.sqrt(counts)) @ A @ inverse

        slopes = np.zeros((len(self.columns), beta.shape[1]))
        of_offset = np.zeros(len(self.columns))
        for i, (row, on_all, column) in enumerate(
            zip(slopes, on_all_terms, self.columns, strict=True)
        ):
            # One inverse serves all columns. This takes a column's own terms out of its regression.
            own = np.flatnonzero(np.isin(kept, column.predictor.terms))
            through_own = np.linalg.solve(inverse[np.ix_(own, own)], on_all[own])
            on_others = (on_all - inverse[:, own] @ through_own) / scale
            row[1 + kept] = on_others[: len(kept)]
            row[1 + column.predictor.terms] = 0.0
            if offset is not None:
                of_offset[i] = on_others[-1]
        return slopes, of_offset

    def _draw(
        self,
        column: _GappyColumn,
        donors: _Donors,
        slopes: Floats,
        of_donors: Floats,
        row_scores: Floats,
        z_of_others: Floats,
        partners: dict[str, Floats],
    ) -> None:
        """Draw one column's gaps. The last of `slopes` gives its score, and the others logits."""
        beta = slopes[:-1]
        terms = column.predictor.terms
        donor_scores, scores = of_donors[-1], row_scores[column.gaps[column.first_gaps]]
        if column.owner_of_row is not None:
            by_owner = self._mean_scores(column, slopes[-1:], row_scores)
            donor_scores = by_owner[donors.positions]
            scores = by_owner[self.positions[column.gaps[column.first_gaps]]]

        donor_values = donors.values[column.name]
        special = column.predictor.special  # A gap stands for an amount, and never for a code.
        counts = donors.counts * ~np.isnan(without_codes(donor_values, special))
        if not counts.any():  # The resample has missed the few values that are known.
            known = column.observed[~np.isnan(without_codes(column.observed, special))]
            known = known if len(known) else np.array([column.predictor.typical])
            column.values[column.gaps] = self.rng.choice(known, len(scores))[column.owners]
            return
        tries = TRIES_FOR_A_LIKE_RISK if len(column.predictor.levels or []) > 2 else 1
        near = _matches(donor_scores, counts, scores, (tries, CANDIDATES), self.rng)
        if tries > 1:
            donor_z = of_donors[:-1] - (donors.by_column[:, terms] @ beta[:, 1 + terms].T).T
            distances = np.zeros(near.shape)
            for of_donor, of_gap in zip(donor_z, z_of_others[:, column.first_gaps], strict=True):
                distances += np.abs(of_donor[near] - of_gap)
            near = np.take_along_axis(near, distances.argmin(axis=0)[None], axis=0)
        candidates = donor_values[near[0]]
        present = column.values[column.gaps[column.first_gaps]]
        if not np.isnan(present).any():  # With it, the choice is right however few the others are.
            candidates = np.vstack([present, candidates])

        log_likelihoods = [
            self._log_likelihoods(column, values, z_of_others, beta, partners)
            for values in candidates
        ]
        chances = np.exp(log_likelihoods - np.max(log_likelihoods, axis=0)).cumsum(axis=0)
        chosen = (chances < self.rng.random(len(scores)) * chances[-1]).sum(axis=0)
        column.values[column.gaps] = candidates[chosen, np.arange(len(scores))][column.owners]

    def _log_likelihoods(
        self,
        column: _GappyColumn,
        values: Floats,
        z_of_others: Floats,
        beta: Floats,
        partners: dict[str, Floats],
    ) -> Floats:
        """Say how well one value for each owner explains the outcomes of the owner's rows."""
        z = z_of_others + column.predictor.effects(values[column.owners], partners, beta)
        of_rows = _log_probabilities(z, self.is_ordinal)[column.y, np.arange(len(column.y))]
        if column.owner_of_row is None:
            return of_rows
        observations = self.observations[column.gaps]
        if column.likelihood_weight is None:
            # Outcomes that are correlated say less than independent ones would.
            correlation = _correlation_within(
                self.design, beta, column.owner_of_row, self.is_ordinal
            )
            sizes = np.bincount(column.owners, observations)
            column.likelihood_weight = 1 / (1 + (sizes - 1) * correlation)
        return np.bincount(column.owners, observations * of_rows) * column.likelihood_weight

    def _mean_scores(self, column: _GappyColumn, slopes: Floats, of_incomplete: Floats) -> Floats:
        """Give each row of the design the mean score of its owner's rows."""
        owners = column.owner_of_row
        assert owners is not None
        (scores,) = logits(self.design.X, slopes)
        if (offset := self.design.table.offset) is not None:
            scores += self.offset_slopes[self.columns.index(column) - len(self.columns)] * offset
        scores[self.positions] = of_incomplete
        return (np.bincount(owners, scores) / np.bincount(owners))[owners]

    def _partners(self, column: _GappyColumn) -> dict[str, Floats]:
        """Give the values, in the column's gaps, of the columns that it interacts with."""
        completion = self.completed.completion
        return {
            name: self.predictors[name].values_in(completion.features, completion.X)[column.gaps]
            for name in column.predictor.partners
        }

    def _complete(self) -> None:
        cells = dict(self.cells.items())
        for column in self.columns:
            cells[column.name] = column.predictor.filled(cells[column.name], column.values)
        features = pd.DataFrame(cells, copy=False)
        X = self.design.recipe.matrix(features)
        completion = Completion(self.positions, features, X, self.weight)
        self.completed = self.completed.with_completion(completion)


def _matches(
    donor_scores: Floats,
    counts: Ints,
    scores: Floats,
    shape: tuple[int, ...],
    rng: np.random.Generator,
) -> Ints:
    """Draw donors near each score, as (*shape, scores).

    Of n donors, the nearest √n count as near. If more than that are tied, they all do.
    """
    shuffled = rng.permutation(np.flatnonzero(counts))  # so that ties come in no order
    order = shuffled[np.argsort(donor_scores[shuffled])]
    order = np.repeat(order, counts[order])
    in_order = donor_scores[order]
    margin = SAME_SCORE * (np.abs(in_order[[0, -1]]).max() or 1.0)
    rising = np.argsort(scores)  # A search is several times quicker for values in order.
    first, last = np.empty((2, len(scores)), int)
    first[rising] = np.searchsorted(in_order, scores[rising] - margin)
    last[rising] = np.searchsorted(in_order, scores[rising] + margin)
    size = np.maximum(ceil(len(order) ** 0.5), last - first)
    first = np.clip((first + last - size) // 2, 0, len(order) - size)
    return order[first + (size * rng.random((*shape, len(scores)))).astype(int)]


def _log_probabilities(z: Floats, is_ordinal: bool) -> Floats:
    """Turn logits of cuts, or against the first class, into (classes, rows) log-probabilities."""
    if is_ordinal:
        return ordinal.log_probabilities(z)
    return log_softmax(np.vstack([np.zeros(z.shape[1]), z]))


def _belongs_to_subjects(values: Floats, subjects: Ints) -> bool:
    """Say whether the rows of a subject have the same value, or nearly so.

    A value that is written just once for each subject, as at a first visit, is the subject's too.
    """
    within = pd.Series(values).groupby(subjects).var().dropna()
    return within.empty or bool(within.mean() <= MOST_VARIANCE_WITHIN * np.nanvar(values))


def _correlation_within(design: Design, beta: Floats, owners: Ints, is_ordinal: bool) -> float:
    """Estimate the correlation of the residuals of two observations that have the same owner."""
    table = design.table
    residuals = -np.exp(_log_probabilities(logits(design.X, beta, table.offset), is_ordinal))
    residuals[table.y, np.arange(len(table))] += 1
    weighted = residuals * table.observations
    squares = (weighted * residuals).sum()
    products = sum((np.bincount(owners, of_class) ** 2).sum() for of_class in weighted) - squares
    sizes = np.bincount(owners, table.observations)
    pairs = max(sizes @ (sizes - 1), 1.0)
    return float(np.clip(products / pairs / (squares / sizes.sum()), 0, 1))
