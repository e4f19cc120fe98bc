"""An additive model has a curve for each number, an effect for each level, and a few pairs.

This module places the knots, says what shapes each effect may take, and finds the pairs. All of it
is learnt from a design's own rows, so each fold of a validation learns it again.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints
from logitlab.config import FeatureSettings
from logitlab.data.labels import MISSING, OTHER
from logitlab.data.schema import Column
from logitlab.data.table import Table
from logitlab.errors import UserError, quoted
from logitlab.features.flags import TrainingRange
from logitlab.features.recipe import Recipe, learn_recipe, sparse_recipe, stack_sparse
from logitlab.features.step import Columns, Step, StepInputs
from logitlab.features.steps.effect import Axis, Effect, LevelAxis, NumberAxis
from logitlab.features.steps.interaction import named_pairs
from logitlab.model.linalg import TINY
from logitlab.model.losses import logits
from logitlab.model.rows import Rows
from logitlab.model.smoothing import Prior, TermBlock, learn_sizes
from logitlab.model.strategies import strategy_for

LEARNING_ROWS = 40_000  # Knots, sizes and pairs come from a sample of this many. The fit uses all.

# A curve has as many knots as the root of the rarest class's count, between these.
FEW_KNOTS, MOST_KNOTS = 8, 32
# The time grows with the cube of the terms, so many numbers share this many knots.
MAIN_TERMS = 1000
FEWEST_KNOTS = 4
MOST_NUMBERS = 400
# A column whose values repeat, such as standard amounts, may have a knot at each of them.
REPEATED_A_KNOT = 4
ROWS_A_REPEATED_VALUE = 10
MOST_JOINT_LEVELS = 100  # A category with more is a wide block.

# Sizes are variances of the log-odds. Learning starts from these.
FIRST_SIZE = 0.02
FIRST_SIZE_APART = 0.1
FIRST_PAIR_SIZE = 0.01
# A rare level adds little variance over the rows, and must not get a huge one of its own for that.
LEAST_SHARE_OF_VARIANCE = 0.1
# Each round improves the sizes once. Those marked True also renew the curvature, which is dear.
MAIN_ROUNDS = [True, True, False, True, False, False, False]
PAIR_ROUNDS = [True, False, True, False]

PAIR_KNOTS = 7
PAIR_LEVELS = 8  # The others share one position.
PAIR_SIZES = (0.003, 0.02, 0.15)  # A pair's evidence is its best at one of these.
LEAST_PAIR_EVIDENCE = 2.0  # as the logarithm of a Bayes factor


class Part(NamedTuple):
    """A part of the model is a step, its terms in the learning rows, and their block."""

    step: Step
    X: sparse.csr_array
    block: TermBlock


@dataclass(frozen=True)
class Draft:
    """A draft is a model of the learning rows, whose parts can still change."""

    sample: Table
    parts: list[Part]
    coefficients: Floats | None = None  # for each logit, the intercept and then the terms

    def rows(self) -> Rows:
        X = stack_sparse([part.X for part in self.parts], len(self.sample))
        strategy = strategy_for("softmax", len(self.sample.schema.classes))
        return Rows(X, self.sample.y, self.sample.weight, strategy)

    def prior(self) -> Prior:
        start = None if self.coefficients is None else self.coefficients.ravel()
        return Prior([part.block for part in self.parts], self.sample.design_effect, start)

    def learnt(self, rounds: list[bool]) -> Self:
        rows = self.rows()
        prior = learn_sizes(rows, self.prior(), rounds)
        assert prior.start is not None
        parts = [p._replace(block=block) for p, block in zip(self.parts, prior.blocks, strict=True)]
        return replace(self, parts=parts, coefficients=prior.start.reshape(-1, 1 + rows.columns))

    def with_parts(self, parts: list[Part]) -> Self:
        """Change the parts. One that stays keeps its coefficients, and a new one starts at zero."""
        assert self.coefficients is not None
        steps = [id(part.step) for part in self.parts]
        known = dict(zip(steps, self.effects(), strict=True))
        zeros = [np.zeros((len(self.coefficients), part.block.width)) for part in parts]
        effects = [known.get(id(part.step), zero) for part, zero in zip(parts, zeros, strict=True)]
        return replace(
            self, parts=parts, coefficients=np.hstack([self.coefficients[:, :1], *effects])
        )

    def effects(self) -> list[Floats]:
        """Return each part's coefficients, as (logits, terms)."""
        assert self.coefficients is not None
        return [self.coefficients[:, place] for place in self.prior().places]

    def residuals_and_variances(self) -> tuple[Floats, Floats]:
        """Return y - p and p (1 - p) for each logit and row, weighted as independent rows."""
        assert self.coefficients is not None
        rows = self.rows()
        z = logits(rows.X, self.coefficients)
        _, slopes = rows.strategy.likelihood.loss_and_slope(z, rows.y)
        weight = self.sample.weight / self.sample.design_effect
        return -slopes * weight, rows.strategy.likelihood.variances(z) * weight

    def finished(self, table: Table, plain: Recipe) -> tuple[Recipe, Prior]:
        """Return the recipe and the prior for all rows."""
        levels = [step for step in plain.steps if not step.makes_terms]
        recipe = sparse_recipe([*levels, *(part.step for part in self.parts)], table.schema)
        by_step = {id(part.step): part for part in self.parts}
        draft = self.with_parts([by_step[id(step)] for step in recipe.steps if step.makes_terms])
        assert draft.coefficients is not None
        # The sample has other shares of the classes, which only the intercepts feel.
        shift = np.log((table.class_weights + 0.5) / (self.sample.class_weights + 0.5))
        start = draft.coefficients.copy()
        start[:, 0] += (shift - shift[0])[-len(start) :]
        return recipe, Prior(
            [part.block for part in draft.parts], table.design_effect, start.ravel()
        )


def learn_additive(table: Table, settings: FeatureSettings) -> tuple[Recipe, Prior]:
    plain = learn_recipe(table, settings)
    draft = main_effects(table, plain, settings)
    draft = _with_pairs(draft, table, settings)
    return draft.finished(table, plain)


def main_effects(table: Table, plain: Recipe, settings: FeatureSettings) -> Draft:
    """Learn an effect for each column. `plain` has the levels, and the steps for any words."""
    sample = learning_sample(table)
    columns = Columns(sample.features, is_sparse=True)
    numbers = [c for c in table.schema.columns if c.kind in ("number", "date", "pixel")]
    if len(numbers) > MOST_NUMBERS:
        raise UserError(
            f"{table.source} has {len(numbers):,} columns of numbers, and preset={settings.form} "
            f"takes at most {MOST_NUMBERS}. List fewer in data.features, or use penalty=lasso "
            "without the preset."
        )
    logit_count = strategy_for("softmax", len(table.schema.classes)).logits
    affordable = MAIN_TERMS / logit_count ** (1 / 3) / max(len(numbers), 1)
    useful = max(FEW_KNOTS, np.sqrt(table.class_counts.min()))
    knots = int(np.clip(min(affordable, useful), FEWEST_KNOTS, MOST_KNOTS))
    axes: list[Axis] = [_number_axis(column, table, sample, knots) for column in numbers]
    axes += [_level_axis(name, levels) for name, levels in _levels_by_column(table, plain).items()]
    directions = monotone_directions(table, settings)
    parts = [main_part(axis, sample, columns, directions.get(axis.column, 0)) for axis in axes]
    for step in plain.steps:
        if step.makes_terms and step.terms:
            block = TermBlock(len(step.terms), ("words",), np.ones(1))
            parts.append(Part(step, step.transform(columns), block))
    return Draft(sample, parts).learnt(MAIN_ROUNDS)


def monotone_directions(table: Table, settings: FeatureSettings) -> dict[str, int]:
    """Return 1 for each column with which the risk may only rise, and -1 where it may only fall."""
    if settings.monotone and len(table.schema.classes) > 2:
        raise UserError("features.monotone is for two classes. Of more, no one risk is meant.")
    inputs = StepInputs(table, settings, {})
    return {
        inputs.column_named(name, ("number", "date", "pixel"), "features.monotone").name: sign
        for name, direction in settings.monotone.items()
        for sign in [1 if direction == "up" else -1]
        if not inputs.is_excluded(name)
    }


def learning_sample(table: Table) -> Table:
    """Sample large data. A rare class keeps more of its rows, since each of them says more."""
    if len(table) <= LEARNING_ROWS:
        return table
    counts = np.bincount(table.y)
    quota = LEARNING_ROWS / len(counts)
    for _ in counts:  # What a small class leaves over goes to the others.
        quota += (LEARNING_ROWS - np.minimum(counts, quota).sum()) / max(1, (counts > quota).sum())
    is_drawn = np.random.default_rng(0).random(len(table)) * counts[table.y] < quota
    return table.weighted(table.weight * is_drawn)


def _levels_by_column(table: Table, plain: Recipe) -> dict[str, list[str]]:
    names = [column.name for column in table.schema.columns if column.kind == "category"]
    return {name: plain.levels(name) or [] for name in names}


def _level_axis(column: str, levels: list[str]) -> LevelAxis:
    in_order = dict.fromkeys([*levels, OTHER, MISSING])
    return LevelAxis(kind="category", column=column, groups=[[level] for level in in_order])


def amounts_of(table: Table, column: str, special: list[float]) -> tuple[Floats, Floats]:
    """Return a column's different values, without gaps and special codes, and their weights."""
    values = table.numbers[column]
    is_amount = ~np.isnan(values) & ~np.isin(values, special)
    distinct, codes = np.unique(values[is_amount], return_inverse=True)
    return distinct, np.bincount(codes, table.weight[is_amount]).astype(float)


def _number_axis(column: Column, table: Table, sample: Table, count: int) -> NumberAxis:
    special = list(column.special)
    values, weights = amounts_of(sample, column.name, special)
    in_all_rows = table.numbers[column.name]
    in_all_rows = in_all_rows[~np.isnan(in_all_rows) & ~np.isin(in_all_rows, special)]
    low, high = (in_all_rows.min(), in_all_rows.max()) if len(in_all_rows) else (0.0, 0.0)
    has_repeats = len(values) <= min(REPEATED_A_KNOT * count, weights.sum() / ROWS_A_REPEATED_VALUE)
    knots = values if has_repeats else spread_knots(values, weights, count)
    return NumberAxis(
        kind="date" if column.kind == "date" else "number",
        column=column.name,
        knots=knots.tolist() or [float(low)],
        is_stepped=False,
        special=special,
        range=TrainingRange(low=float(low), high=float(high)),
    )


def spread_knots(values: Floats, weights: Floats, count: int) -> Floats:
    """Put knots at quantiles. A value that very many rows share counts as no more than one step."""
    if len(values) <= count:
        return values
    capped = weights
    for _ in range(4):
        capped = np.minimum(weights, capped.sum() / count)
    middles = capped.cumsum() - capped / 2
    even = np.linspace(0, 1, count)
    denser_in_tails = (even + (1 - np.cos(np.pi * even)) / 2) / 2
    wanted = middles[0] + denser_in_tails * (middles[-1] - middles[0])
    return values[np.unique(np.interp(wanted, middles, np.arange(len(values))).round().astype(int))]


def main_part(axis: Axis, sample: Table, columns: Columns, direction: int = 0) -> Part:
    """Make the effect of one column. With a direction, each amount is ordered after the last."""
    step = Effect(axes=[axis])
    X = step.transform(columns)
    if isinstance(axis, LevelAxis) and axis.width > MOST_JOINT_LEVELS:
        return Part(step, X, TermBlock(axis.width, ("levels",), np.full(1, FIRST_SIZE)))
    shapes = _shapes(axis, sample.weight @ X)
    stacked = np.array(list(shapes.values())).reshape(len(shapes), axis.width, axis.width)
    sizes = np.array([FIRST_SIZE_APART if kind == "apart" else FIRST_SIZE for kind in shapes])
    order = ordered_pairs(axis, direction)
    return Part(step, X, TermBlock(axis.width, tuple(shapes), sizes, stacked, order))


def ordered_pairs(axis: Axis, direction: int) -> Ints:
    """List each two neighbouring amounts, first the one whose effect may not be the higher."""
    amounts = axis.amounts if isinstance(axis, NumberAxis) and direction else 0
    return np.array(list(pairwise(range(amounts))), int).reshape(-1, 2)[:, :: direction or 1]


def _shapes(axis: Axis, weights: Floats) -> dict[str, Floats]:
    """Return the covariance of each shape that an effect may have, given its positions' weights.

    Gaps and special codes stand apart. Where no row shows their effect, it is the column's mean.
    """
    shapes: dict[str, Floats] = {}
    of_rest: dict[str, Floats]
    if isinstance(axis, LevelAxis):
        is_apart = np.arange(axis.width) == axis.position_of[MISSING]
        is_apart |= weights == 0
        of_rest = {"levels": np.eye(int(np.sum(~is_apart)))}
    else:
        is_apart = np.arange(axis.width) >= axis.amounts
        of_rest = _curve_shapes(axis, weights[~is_apart])
    if np.count_nonzero(weights[~is_apart]) > 1:
        for kind, covariance in of_rest.items():
            shapes[kind] = np.zeros((axis.width, axis.width))
            shapes[kind][np.ix_(~is_apart, ~is_apart)] = _centred(covariance, weights[~is_apart])
    if weights[is_apart].any():
        shapes["apart"] = np.diag(is_apart * (weights > 0) * 1.0)
    return shapes


def _curve_shapes(axis: NumberAxis, weights: Floats) -> dict[str, Floats]:
    """A curve is a line in the value, a line in its rank, a smooth bend and a random walk."""
    if axis.amounts <= 2 or not weights.any():
        return {"levels": np.eye(axis.amounts)}
    ranks = _ranks(weights)
    line = np.array(axis.knots) - np.average(axis.knots, weights=weights)
    line /= np.abs(line).max()
    # Cubed distances, less what a line in the rank explains, make a cubic smoothing spline.
    straight = np.column_stack([np.ones(len(ranks)), ranks])
    less_line = np.eye(len(ranks)) - straight @ np.linalg.pinv(straight.T * weights @ straight) @ (
        straight.T * weights
    )
    return {
        "line": np.outer(line, line),
        "rank": np.outer(ranks, ranks),
        "bend": less_line @ np.abs(ranks[:, None] - ranks) ** 3 @ less_line.T,
        "walk": _walk(ranks),
    }


def _ranks(weights: Floats) -> Floats:
    """Place the positions from 0 to 1: half by their rows, and half by their number."""
    by_rows = (weights.cumsum() - weights / 2) / max(weights.sum(), TINY)
    return (by_rows + np.linspace(0, 1, len(weights))) / 2


def _walk(ranks: Floats) -> Floats:
    """A random walk has this covariance. It is a ridge on the ramps between the knots."""
    return np.minimum.outer(ranks, ranks)


def _centred(covariance: Floats, weights: Floats) -> Floats:
    """Scale a shape so that, over the rows, its effects have a mean of 0 and a variance of 1."""
    shares = weights / weights.sum()
    with_mean = covariance @ shares
    centred = covariance - with_mean - with_mean[:, None] + shares @ with_mean
    variance = shares @ centred.diagonal()
    return centred / max(variance, LEAST_SHARE_OF_VARIANCE * centred.diagonal().mean(), TINY)


class _Side(NamedTuple):
    """A side is a coarse axis that can be one of a pair, with the shape that it has there."""

    axis: Axis
    covariance: Floats
    basis: Floats  # (rows, few): independent terms of variance 1 that have that covariance


def _with_pairs(draft: Draft, table: Table, settings: FeatureSettings) -> Draft:
    """Add the pairs that the user names, and those for which the residuals give most evidence.

    A monotone column is in no pair, since the pair could bend it the other way.
    """
    named = _named_pairs(table, settings)
    if not (settings.pairs or named):
        return draft
    columns = Columns(draft.sample.features, is_sparse=True)
    mains = [p for p in draft.parts if isinstance(p.step, Effect) and not len(p.block.order)]
    sides = [side for part in mains if (side := _side(part, draft.sample, columns))]
    if len(sides) < 2:
        return draft
    evidence = _pair_evidence(sides, *draft.residuals_and_variances())
    first, second = np.triu_indices(len(sides), 1)
    evidence = evidence[first, second]
    best = np.argsort(-evidence, kind="stable")[: settings.pairs]
    chosen = set(best[evidence[best] > LEAST_PAIR_EVIDENCE])
    names = [side.axis.column for side in sides]
    chosen |= {k for k in range(len(first)) if {names[first[k]], names[second[k]]} in named}
    pairs = [_pair_part(sides[first[k]], sides[second[k]], columns) for k in sorted(chosen)]
    return draft.with_parts([*draft.parts, *pairs]).learnt(PAIR_ROUNDS)


def _named_pairs(table: Table, settings: FeatureSettings) -> list[set[str]]:
    inputs = StepInputs(table, settings, {})
    pairs = [
        {
            inputs.column_named(name, Effect.column_kinds, "features.interactions").name
            for name in pair
        }
        for pair in named_pairs(inputs)
    ]
    for pair in pairs:
        if held := sorted(pair & monotone_directions(table, settings).keys()):
            raise UserError(
                f"{quoted(held)} is in features.monotone, so it cannot be in "
                "features.interactions: a pair could bend its effect the other way."
            )
    return pairs


def _side(part: Part, sample: Table, columns: Columns) -> _Side | None:
    assert isinstance(part.step, Effect)
    (axis,) = part.step.axes
    weights = sample.weight @ part.X
    if isinstance(axis, NumberAxis):
        knots = spread_knots(np.array(axis.knots), weights[: axis.amounts], PAIR_KNOTS)
        axis = axis.model_copy(update={"knots": knots.tolist()})
    else:
        levels = np.array(axis.labels, object)[np.argsort(-weights, kind="stable")]
        common = set(levels[:PAIR_LEVELS])
        axis = _level_axis(axis.column, [level for level in axis.labels if level in common])
    X = axis.place(columns).matrix(axis.width)
    weights = sample.weight @ X
    if np.count_nonzero(weights) < 2:
        return None
    covariance = np.diag(weights > 0) * 1.0
    if isinstance(axis, NumberAxis) and axis.amounts > 2:
        ranks = _ranks(weights[: axis.amounts])
        amounts = slice(axis.amounts)
        covariance[amounts, amounts] = _centred(_walk(ranks), weights[amounts])
    is_seen = np.outer(weights > 0, weights > 0)
    covariance = _centred(covariance, weights)
    if isinstance(axis, NumberAxis):
        is_seen[: axis.amounts, : axis.amounts] = True
    covariance *= is_seen
    variances, directions = np.linalg.eigh(covariance)
    root = (directions * np.sqrt(variances.clip(0)))[:, variances > 1e-9]
    _, rotation = np.linalg.eigh(root.T @ (X.T @ (X * sample.weight[:, None])) @ root)
    return _Side(axis, covariance, (X @ (root @ rotation)).astype(np.float32))


def _pair_evidence(sides: list[_Side], residuals: Floats, variances: Floats) -> Floats:
    """Estimate the log Bayes factor of each pair, from the scores of the products of its bases."""
    basis = np.hstack([side.basis for side in sides])
    squares = basis**2
    starts = np.cumsum([0, *(side.basis.shape[1] for side in sides)])[:-1]
    sizes = np.array(PAIR_SIZES)[:, None, None]
    evidence = np.zeros((len(sizes), basis.shape[1], basis.shape[1]))
    for residual, variance in zip(residuals, variances, strict=True):
        score = (basis * residual[:, None].astype(np.float32)).T @ basis
        weighted = squares * np.sqrt(variance, dtype=np.float32)[:, None]
        information = weighted.T @ weighted
        evidence += sizes * score**2 / (1 + sizes * information) - np.log1p(sizes * information)
    by_pair = np.add.reduceat(np.add.reduceat(evidence, starts, axis=1), starts, axis=2)
    return by_pair.max(axis=0) / 2


def _pair_part(first: _Side, second: _Side, columns: Columns) -> Part:
    step = Effect(axes=[first.axis, second.axis])
    shape = np.kron(first.covariance, second.covariance)
    block = TermBlock(step.width, ("pair",), np.full(1, FIRST_PAIR_SIZE), shape[None])
    return Part(step, step.transform(columns), block)
