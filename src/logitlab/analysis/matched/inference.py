"""A matched study's odds ratios, intervals and tests all come from the conditional likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from logitlab.analysis.explanation.conditional import ConditionalEffects
from logitlab.analysis.explanation.joint_tests import CHI2_DECIMALS, JointTests
from logitlab.analysis.explanation.predictors import StudiedColumn, chosen_steps, predictors_of
from logitlab.analysis.explanation.result import (
    DIGITS,
    ConditionalOddsRatio,
    Explanation,
    JointTest,
    no_effects,
)
from logitlab.analysis.explanation.rubin import UPPER_QUANTILE, Estimates
from logitlab.analysis.explanation.table_one import table_one
from logitlab.analysis.matched.fitting import MatchedDesign
from logitlab.arrays import Floats, Ints, significant
from logitlab.config import Settings
from logitlab.model.inference.profile import HeldFits
from logitlab.model.likelihoods.conditional import ConditionalLoss
from logitlab.model.matched import covariance_at, fit_conditional, separating_terms
from logitlab.model.training import Status

Z = float(ndtri(UPPER_QUANTILE))
MOST_PROFILE_WORK = 5e7  # the cells of a pass times the terms; this much takes some seconds
INTERVAL = ["estimate", "se", "p", "low", "high"]

SEPARATES = "It separates cases from their controls, so it has no finite odds ratio."
ENTANGLED = "Within the sets, its effect cannot be told from that of a term that was left out."
NOT_SINGLE = "It has a spline or an interaction, and so no single adjusted odds ratio."
PRODUCT = "This is a ratio of odds ratios, for one unit of each column."


def wants_profiles(matched: MatchedDesign, settings: Settings) -> bool:
    if matched.separates.any():  # A profile needs a minimum to start from.
        return False
    if settings.inference.intervals != "auto":
        return settings.inference.intervals == "profile"
    cells = sum(alike.X.size * alike.cases for alike in matched.objective.sets)
    return cells * matched.objective.size <= MOST_PROFILE_WORK


def describe_errors(profile: bool) -> str:
    return f"Model-based standard errors, and 95% {'profile' if profile else 'Wald'} intervals."


def intervals(objective: ConditionalLoss, scale: Floats, profile: bool) -> pd.DataFrame:
    """Fit without a penalty, and give a row for each term in the user's units, or else NaN."""
    fit = fit_conditional(objective)
    covariance = covariance_at(objective, fit.theta)
    is_void = separating_terms(covariance) | (fit.status != Status.CONVERGED)
    theta = np.where(is_void, np.nan, fit.theta)
    se = np.where(is_void, np.nan, np.sqrt(covariance.diagonal()))
    low, high = theta - Z * se, theta + Z * se
    if profile and not is_void.any():
        held = HeldFits(objective, theta)  # type: ignore[arg-type]
        with np.errstate(over="ignore", invalid="ignore"):
            low, high = np.array([[held.limit(c, z) for c in np.eye(len(se))] for z in (-Z, Z)])
    columns = theta / scale, se / scale, chdtrc(1, (theta / se) ** 2), low / scale, high / scale
    return pd.DataFrame(dict(zip(INTERVAL, columns, strict=True)))


class _LikelihoodRatioTests(JointTests):
    def __init__(self, estimates: Estimates, matched: MatchedDesign) -> None:
        super().__init__(estimates, None)
        self.matched = matched
        self.held = HeldFits(matched.objective, matched.fit.theta)  # type: ignore[arg-type]

    def of(self, terms: Ints) -> JointTest | None:
        if not len(terms) or self.matched.is_entangled[terms].any():
            return None
        deviance = 2 * self.matched.objective.n * self._loss_without(terms)
        chi2 = round(max(deviance, 0), CHI2_DECIMALS)
        chi2, p = significant(np.array([chi2, chdtrc(len(terms), chi2)]), DIGITS).tolist()
        return JointTest(method="likelihood ratio", chi2=chi2, df=len(terms), p=p)

    def _loss_without(self, terms: Ints) -> float:
        if not self.matched.separates.any():
            return self.held.loss_without(terms)
        # A separated fit ends where the likelihood is flat, which is no place to start from.
        objective = self.matched.objective
        others = np.delete(np.arange(objective.size), terms)
        loss = objective.at(objective.zero()).value
        if len(others):
            loss = fit_conditional(objective.of_terms(others)).history[-1]
        return float(loss - self.matched.fit.history[-1])


@dataclass(frozen=True)
class _EffectsWithinSets(ConditionalEffects):
    """A matching variable may modify another column's effect, but has no known one of its own."""

    unknown: frozenset[str]

    def _within(
        self, predictor: StudiedColumn, partner: StudiedColumn
    ) -> Iterator[ConditionalOddsRatio]:
        if predictor.name not in self.unknown:
            yield from super()._within(predictor, partner)


def explain(matched: MatchedDesign, settings: Settings) -> Explanation:
    design = matched.design
    description = table_one(design.table, design.recipe)
    if matched.fit.status != Status.CONVERGED:
        return Explanation(description, "There are no odds ratios: the fit does not converge.")
    predictors = predictors_of(design, chosen_steps(design.table, settings.report.per))
    profile = wants_profiles(matched, settings)
    estimates = _estimates(matched)
    tests = _LikelihoodRatioTests(estimates, matched)
    by_column = {
        name: tests.of(predictor.terms)
        for name, predictor in predictors.items()
        if len(predictor.terms_of_kind("number", "indicator"))  # A matching variable has no test.
    }
    column_tests = {name: test for name, test in by_column.items() if test}

    void = [design.terms[i] for i in np.flatnonzero(matched.separates | matched.is_entangled)]
    lost = [*matched.constant, *matched.aliased, *void]
    unknown = frozenset(name for term in lost for name in term.columns)
    labels = design.table.schema.classes[1:]
    within = _EffectsWithinSets(predictors, estimates, tests, labels, unknown)
    return Explanation(
        table_one=description,
        method=f"The estimates are by exact conditional likelihood. {describe_errors(profile)}",
        estimator="conditional maximum likelihood",
        effects=_effects(matched, predictors, profile),
        column_tests=column_tests,
        interactions=list(within.interactions()),
        splines=[each for each in within.splines(column_tests) if each.column not in unknown],
    )


def _estimates(matched: MatchedDesign) -> Estimates:
    """State the fit as contrasts expect it, with zeros in the place of an intercept."""
    scale = matched.design.scaling.scale
    draws = np.append(0.0, matched.fit.theta / scale)[None, None]
    covariance = np.pad(matched.covariance / np.outer(scale, scale), (1, 0))
    variances = covariance.diagonal().reshape(draws.shape)
    return Estimates(draws, covariance, variances, np.full(draws.shape[1:], np.inf), None)


def _effects(
    matched: MatchedDesign, predictors: dict[str, StudiedColumn], profile: bool
) -> pd.DataFrame:
    """Give each term's adjusted odds ratio, and the crude one of its column alone."""
    terms, scale = matched.design.terms, matched.design.scaling.scale
    adjusted = intervals(matched.objective, scale, profile)
    crude = adjusted * np.nan
    per = np.ones(len(terms))
    notes = np.full(len(terms), PRODUCT, object)
    for predictor in predictors.values():
        own = predictor.terms_of_kind("number", "indicator")
        bends = predictor.terms_of_kind("spline")
        per[predictor.terms_of_kind("number")] = predictor.per
        notes[own] = ""
        if len(own) and not len(bends):
            crude.iloc[own] = intervals(matched.objective.of_terms(own), scale[own], profile).values
        if len(bends) or len(predictor.terms_of_kind("interaction")):
            notes[[*own, *bends]] = NOT_SINGLE
    notes[matched.separates] = SEPARATES
    notes[matched.is_entangled] = ENTANGLED
    adjusted.loc[(notes != "") & (notes != PRODUCT)] = np.nan
    crude.loc[matched.is_entangled] = np.nan

    effects = pd.DataFrame(
        {
            "class": matched.design.table.schema.classes[1],
            "term": [term.name for term in terms],
            "column": [":".join(term.columns) for term in terms],
            "kind": [term.kind for term in terms],
            "note": notes,
            "per": per,
        }
    )
    for prefix, fitted in ("", adjusted), ("crude_", crude):
        values = {name: fitted[name].to_numpy() for name in INTERVAL}
        with np.errstate(over="ignore"):
            values["odds_ratio"] = np.exp(per * values["estimate"])
            values |= {end: np.exp(per * values[end]) for end in ("low", "high")}
        for name, column in values.items():
            effects[prefix + name] = significant(column, DIGITS)
    return effects.reindex(columns=no_effects().columns)
