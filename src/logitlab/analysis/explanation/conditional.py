"""A column in an interaction or with a spline has no single odds ratio, so it gets several."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from logitlab.analysis.explanation.joint_tests import JointTests
from logitlab.analysis.explanation.predictors import StudiedColumn, Values
from logitlab.analysis.explanation.result import (
    ConditionalOddsRatio,
    InteractionEffect,
    JointTest,
    SplineCurve,
    SplineEffect,
    portable,
)
from logitlab.analysis.explanation.rubin import Estimates, Intervals
from logitlab.arrays import Floats, Ints
from logitlab.features.quantiles import known_values

QUARTILES = [0.25, 0.5, 0.75]
CURVE_POINTS = 61
CURVE_RANGE = [0.01, 0.99]  # Beyond these quantiles, the band would dwarf the curve.


@dataclass(frozen=True)
class ConditionalEffects:
    """This states the effects that depend on a value of the column itself, or of a partner."""

    predictors: dict[str, StudiedColumn]
    estimates: Estimates
    tests: JointTests
    labels: list[str]  # of the classes but the first

    def interactions(self) -> Iterator[InteractionEffect]:
        design = next(iter(self.predictors.values())).design
        products = [term for term in design.recipe.all_terms if term.kind == "interaction"]
        pairs = {frozenset(term.columns): term.columns for term in products}
        for pair in pairs.values():
            first, second = (self.predictors[name] for name in pair)
            odds_ratios = list(self._within(first, second))
            if second is not first:
                odds_ratios += self._within(second, first)
            terms = first.terms_of_kind("interaction")
            terms = terms[[set(design.terms[term].columns) == set(pair) for term in terms]]
            test = self.tests.of(terms)
            yield InteractionEffect(columns=list(pair), odds_ratios=odds_ratios, test=test)

    def splines(self, column_tests: dict[str, JointTest]) -> Iterator[SplineEffect]:
        for name, predictor in self.predictors.items():
            bending_terms = predictor.terms_of_kind("spline")
            if not len(bending_terms):
                continue
            low, high = _quantiles(predictor, CURVE_RANGE)
            values = np.union1d(np.linspace(low, high, CURVE_POINTS), [predictor.typical])
            held = self._held_partners(predictor)
            reference = {**held, name: np.full(len(values), predictor.typical)}
            change = self._change(predictor, reference, {**held, name: values})
            curves = [
                SplineCurve(
                    label=label,
                    odds_ratio=[_ratio(value) for value in change.estimate[k]],
                    low=[_ratio(value) for value in change.low[k]],
                    high=[_ratio(value) for value in change.high[k]],
                )
                for k, label in enumerate(self.labels)
            ]
            yield SplineEffect(
                column=name,
                knots=predictor.design.recipe.knots(name),
                reference=predictor.typical,
                given=self._described(held),
                values=values.tolist(),
                curves=curves,
                overall=column_tests.get(name),
                non_linearity=self.tests.of(bending_terms),
            )

    def _within(
        self, predictor: StudiedColumn, partner: StudiedColumn
    ) -> Iterator[ConditionalOddsRatio]:
        """Yield the column's odds ratios at each level or stated value of the partner."""
        name = predictor.name
        if predictor.levels:
            terms = [f"{name}={level}" for level in predictor.levels[1:]]
            steps = np.arange(1.0, len(predictor.levels))
        else:
            terms = [name]
            steps = np.array([predictor.per])
        for value in _stated_values(partner):
            given = {partner.name: np.array([value])}
            for other, held_value in self._held_partners(predictor).items():
                given.setdefault(other, held_value)
            if len(predictor.terms_of_kind("spline")):  # The step's start then matters too.
                given.setdefault(name, np.array([predictor.typical]))
            start = np.full(len(steps), given.get(name, predictor.typical))
            change = self._change(predictor, {**given, name: start}, {**given, name: start + steps})
            for (k, label), (i, term) in product(enumerate(self.labels), enumerate(terms)):
                yield ConditionalOddsRatio(
                    label=label,
                    column=name,
                    term=term,
                    per=predictor.per,
                    given=self._described(given),
                    odds_ratio=_ratio(change.estimate[k, i]),
                    low=_ratio(change.low[k, i]),
                    high=_ratio(change.high[k, i]),
                    p=portable(change.p[k, i]),
                )

    def _change(self, predictor: StudiedColumn, before: Values, after: Values) -> Intervals:
        before, after = (
            {name: self.predictors[name].as_amounts(values[name]) for name in values}
            for values in (before, after)
        )
        changes = predictor.encode(after) - predictor.encode(before)
        changes[~predictor.can_estimate(before, after)] = np.nan
        return self.estimates.contrasts(predictor.terms, changes)

    def _held_partners(self, predictor: StudiedColumn) -> Values:
        return {name: np.array([self.predictors[name].typical]) for name in predictor.partners}

    def _described(self, values: Values) -> str:
        """Write fixed values as, for example, "ward=east, age=52"."""
        parts = [f"{name}={_written(self.predictors[name], values[name][0])}" for name in values]
        return ", ".join(parts)


def _stated_values(partner: StudiedColumn) -> Floats | Ints:
    """Return every level of a partner, every value if it has few, or else its quartiles."""
    if partner.levels:
        return np.arange(len(partner.levels))
    distinct = np.unique(known_values(partner.design.table, partner.name)[0])
    if len(distinct) <= len(QUARTILES):
        return distinct
    quartiles = np.unique(_quantiles(partner, QUARTILES))
    if len(quartiles) > 1:
        return quartiles
    # Most rows share one value, so count each value only once.
    return np.union1d(quartiles, np.quantile(distinct, QUARTILES, method="nearest"))


def _quantiles(predictor: StudiedColumn, levels: list[float]) -> Floats:
    """Return quantiles that are values of the column."""
    values, weight = known_values(predictor.design.table, predictor.name)
    return np.quantile(values, levels, weights=weight, method="inverted_cdf")


def _written(predictor: StudiedColumn, value: float) -> str:
    if predictor.levels:
        return predictor.levels[int(value)]
    kinds = {column.name: column.kind for column in predictor.design.table.schema.columns}
    if kinds[predictor.name] == "date":
        return str(np.datetime64(int(np.floor(value)), "D"))
    return f"{value:.10g}"


def _ratio(log_ratio: float) -> float | None:
    with np.errstate(over="ignore"):
        return portable(np.exp(log_ratio))
