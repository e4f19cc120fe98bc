"""A scorecard is an additive model without pairs, whose effects are cut into a few bins.

The bins follow the fitted curves and levels, which are smoother than the raw event rates. A bin's
prior is the mean of the prior over its rows, so levels that were grouped by their outcomes are
shrunk as much as each of them was alone.
"""

from itertools import pairwise
from math import floor, log10
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import isotonic_regression

from logitlab.analysis.fitting.additive import (
    Draft,
    Part,
    amounts_of,
    main_effects,
    monotone_directions,
    ordered_pairs,
    spread_knots,
)
from logitlab.arrays import Floats, Ints, dense
from logitlab.config import FeatureSettings
from logitlab.data.labels import MISSING
from logitlab.data.table import Table
from logitlab.errors import UserError, quoted
from logitlab.features.recipe import Recipe, learn_recipe
from logitlab.features.step import Columns
from logitlab.features.steps.effect import Axis, Effect, LevelAxis, NumberAxis
from logitlab.model.smoothing import Prior, TermBlock

MOST_BINS = 8  # of a column, beside its gaps and special codes
LEAST_SHARE_A_BIN = 0.02  # of the observations
FEWEST_OF_A_CLASS = 5  # in a bin, so that its weight of evidence is finite and steady
SLICES = 40  # A column is first cut into about this many slices, and a bin is a run of them.
# These are in units of deviance, by which bins fit the curve. The curve is shrunken already.
LEAST_GAIN_A_BIN = 0.25
# A curve keeps its turns only if they gain this much, and this share of all that the curve gains.
CLEAR_BEND = 9.0
CLEAR_SHARE = 0.05


class _Slices(NamedTuple):
    """For each slice of a column, in their order, these are sums over its rows."""

    information: Floats
    effect: Floats  # the mean, weighted by information
    counts: Floats  # (classes, slices)


def learn_scorecard(table: Table, settings: FeatureSettings) -> tuple[Recipe, Prior]:
    _require_a_card_to_apply(table)
    plain = learn_recipe(table, settings)
    draft = main_effects(table, plain, settings)
    directions = monotone_directions(table, settings)
    _, (information,) = draft.residuals_and_variances()
    columns = Columns(draft.sample.features, is_sparse=True)
    sampled = np.bincount(draft.sample.y, draft.sample.observations, 2).clip(1)
    share_a_count = table.class_counts / table.class_counts.sum() / sampled
    parts, effects = [], []
    for part, (effect,) in zip(draft.parts, draft.effects(), strict=True):
        assert isinstance(part.step, Effect)
        (axis,) = part.step.axes
        cutter = _Cutter(draft.sample, columns, part.X @ effect, information, share_a_count)
        binned: Axis
        if isinstance(axis, NumberAxis):
            binned, direction = cutter.bins(axis, directions.get(axis.column, 0))
        else:
            binned, direction = cutter.groups(axis, effect), 0
        step = Effect(axes=[binned])
        X = step.transform(columns)
        means = _means_by_bin(X, part.X, information)
        parts.append(Part(step, X, _block_of_bins(part.block, means, binned, direction)))
        effects.append(means @ effect)
    assert draft.coefficients is not None
    coefficients = np.concatenate([draft.coefficients[0, :1], *effects])[None]
    return Draft(draft.sample, parts, coefficients).finished(table, plain)


def _require_a_card_to_apply(table: Table) -> None:
    classes = table.schema.classes
    if len(classes) > 2:
        raise UserError(
            f"preset=scorecard is for two classes, and {table.source} has {len(classes)}. "
            "Name the event with data.positive, or use preset=additive."
        )
    if texts := [column.name for column in table.schema.columns if column.kind == "text"]:
        raise UserError(
            f"A scorecard has no bins for the free text in {quoted(texts)}. "
            "Leave it out with data.exclude, or use preset=additive."
        )


def _means_by_bin(bins: sparse.csr_array, X: sparse.csr_array, information: Floats) -> Floats:
    """Return the mean of each of X's terms in each bin. An empty bin gets zeros."""
    weighted = bins * information[:, None]
    return dense(weighted.T @ X) / np.maximum(weighted.sum(axis=0), 1e-300)[:, None]


def _block_of_bins(block: TermBlock, means: Floats, axis: Axis, direction: int) -> TermBlock:
    with_terms = means * block.sizes if block.shapes is None else means @ block.covariance
    shape = with_terms @ means.T
    return TermBlock(axis.width, ("bins",), np.ones(1), shape[None], ordered_pairs(axis, direction))


class _Cutter(NamedTuple):
    """This cuts one column into bins, given its fitted effect and the information in each row."""

    sample: Table
    columns: Columns
    effect: Floats
    information: Floats
    share_a_count: Floats  # the share of all observations that a sampled one stands for, by class

    def bins(self, axis: NumberAxis, direction: int) -> tuple[NumberAxis, int]:
        """Return the bins of a number, and the direction that their effects must keep, if any."""
        values, weights = amounts_of(self.sample, axis.column, axis.special)
        # A value that many rows share may be a bin by itself, so the next value is a mark too.
        follows_common = np.roll(weights, 1) > weights.sum() / SLICES
        marks = np.union1d(spread_knots(values, weights, SLICES), values[follows_common])
        roundest = _roundest_date if axis.kind == "date" else _roundest
        edges = np.array([roundest(low, high) for low, high in pairwise(marks.tolist())])
        fine = axis.model_copy(update={"knots": edges.tolist(), "is_stepped": True})
        slices = self._slices(fine.place(self.columns).positions[0], fine.amounts)

        fits = {sign: _monotone(slices, sign) for sign in ([direction] if direction else [1, -1])}
        misfits = {sign: slices.information @ (slices.effect - fits[sign]) ** 2 for sign in fits}
        best = min(misfits, key=lambda sign: misfits[sign])
        mean = np.average(slices.effect, weights=slices.information)
        gain = float(slices.information @ (slices.effect - mean) ** 2)
        if direction or misfits[best] < max(CLEAR_BEND, CLEAR_SHARE * gain):
            slices, direction = slices._replace(effect=fits[best]), best
        kept = edges[self._best_starts(slices) - 1]
        return fine.model_copy(update={"knots": kept.tolist()}), direction

    def groups(self, axis: LevelAxis, effect: Floats) -> LevelAxis:
        """Group the levels whose effects are alike. The gaps stay alone."""
        positions = axis.place(self.columns).positions[0]
        gap = axis.position_of[MISSING]
        by_effect = np.argsort(effect, kind="stable")
        by_effect = by_effect[by_effect != gap]
        slice_of = np.full(axis.width, axis.width)
        slice_of[by_effect] = np.arange(len(by_effect))
        if len(by_effect) > SLICES:
            weights = np.bincount(positions, self.sample.weight, axis.width)[by_effect] + 1e-9
            slice_of[by_effect] = (weights.cumsum() - weights) / weights.sum() * SLICES
        slices = self._slices(slice_of[positions], slice_of[by_effect].max() + 1)
        group_of = np.searchsorted(self._best_starts(slices), slice_of, side="right")
        group_of[gap] = group_of.max() + 1
        labels = np.array(axis.labels, object)
        groups = [labels[group_of == group].tolist() for group in np.unique(group_of)]
        return axis.model_copy(update={"groups": groups})

    def _slices(self, slice_of_row: Ints, count: int) -> _Slices:
        """Sum the rows of the first `count` slices. The others are gaps and special codes."""

        def sums(values: Floats) -> Floats:
            return np.bincount(slice_of_row, values, count)[:count].astype(float)

        information = sums(self.information) + 1e-12
        counts = [sums(self.sample.observations * (self.sample.y == k)) for k in (0, 1)]
        effect = sums(self.information * self.effect) / information
        return _Slices(information, effect, np.array(counts))

    def _best_starts(self, slices: _Slices) -> Ints:
        """Return the first slice of each bin but the first, found by dynamic programming."""

        def by_run(values: Floats) -> Floats:
            """Sum the values of the slices from each start to each stop, as (starts, stops)."""
            totals = np.append(0.0, values.cumsum())
            return totals - totals[:, None]

        others, events = map(by_run, slices.counts)
        is_large_enough = np.minimum(others, events) >= FEWEST_OF_A_CLASS
        shares = self.share_a_count[0] * others + self.share_a_count[1] * events
        is_large_enough &= shares >= LEAST_SHARE_A_BIN
        is_large_enough[0, -1] = True
        information = np.where(is_large_enough, by_run(slices.information), 1.0)
        gain = by_run(slices.information * slices.effect) ** 2 / information - LEAST_GAIN_A_BIN
        gain[~is_large_enough] = -np.inf

        best = [gain[0]]  # for each number of bins, the most that they gain up to each stop
        for _ in range(MOST_BINS - 1):
            best.append((best[-1][:, None] + gain).max(axis=0))
        starts = [len(slices.effect)]
        for earlier in reversed(best[: np.argmax([gains[-1] for gains in best])]):
            starts.insert(0, int(np.argmax(earlier + gain[:, starts[0]])))
        return np.array(starts[:-1], int)


def _monotone(slices: _Slices, direction: int) -> Floats:
    return isotonic_regression(
        slices.effect, weights=slices.information, increasing=direction > 0
    ).x


def _roundest(low: float, high: float) -> float:
    """Return the number with the fewest digits that is above `low` and at most `high`."""
    largest = floor(log10(max(abs(low), abs(high)))) + 1
    for power in range(largest, largest - 16, -1):
        for digit in 10, 5, 1:
            steps = floor(round(high / float(f"{digit}e{power - 1}"), 9))
            edge = float(f"{steps * digit}e{power - 1}")
            if low < edge <= high:
                return edge
    return high


def _roundest_date(low: float, high: float) -> float:
    """Return the start of a year, a month or a day that is above `low` and at most `high`."""
    for unit in "YMD":
        start = np.datetime64(floor(high), "D").astype(f"M8[{unit}]").astype("M8[D]").astype(float)
        if low < start:
            return float(start)
    return high
