"""Check that each column has the same odds ratios at every cut, as `strategy=ordinal` assumes.

The model is tested against one in which that column has slopes of its own at each cut. This is
`nominal_test` of R's package ordinal. Rows with a gap are left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from logitlab.analysis.fitting.design import Design
from logitlab.analysis.fitting.errors import ErrorModel
from logitlab.arrays import Floats
from logitlab.checks.finding import Finding, does_not_apply
from logitlab.checks.study import Study
from logitlab.errors import quoted
from logitlab.model.inference.profile import DEVIANCE_DIGITS
from logitlab.model.inference.sandwich import FEWEST_CLUSTERS
from logitlab.model.likelihoods.ordinal import Between
from logitlab.model.linalg import Cholesky, independent_columns
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.lbfgs import LbfgsHistory
from logitlab.model.penalties import Penalty
from logitlab.model.training import Status

LEVEL = 0.05  # for all columns together, by Bonferroni's rule
MOST_PARAMETERS = 300  # of the larger model, whose matrices are dense
# The work is the rows times the squared parameters times the columns. More rows are sampled.
MOST_WORK = 5e8
FEWEST_SAMPLED_ROWS = 5000


def check(study: Study) -> Iterator[Finding]:
    if study.settings.strategy.name != "ordinal" or len(study.table.schema.classes) == 2:
        yield does_not_apply("only strategy=ordinal assumes it, of three or more classes")
        return
    if reason := study.too_wide or study.too_few_complete_rows:
        yield does_not_apply(reason)
        return
    design = _rows_to_test(study)
    fit = design.unpenalised_fit("ordinal")
    if fit.status != Status.CONVERGED or not design.table.class_weights.all():
        yield does_not_apply("the tested rows have no maximum-likelihood estimate")
        return
    objective = design.objective("ordinal", Penalty())
    by_cut = objective.by_logit(fit.theta).reshape(-1, objective.width)
    errors = study.errors_of(design)
    columns = list(dict.fromkeys(name for term in design.terms for name in term.columns))
    tests = {name: test for name in columns if (test := _test(design, by_cut, name, errors))}
    if not tests:
        yield does_not_apply("there are too many terms, or too few clusters, for a valid test")
        return

    values = {"tests": tests, "tested_rows": len(design.table)}
    failing = [name for name, test in tests.items() if test["p"] < LEVEL / len(tests)]
    untested = [name for name in columns if name not in tests]
    ending = f" There is no valid test of {quoted(untested)}." if untested else ""
    if not failing:
        yield Finding(
            "ok", f"No column clearly departs from proportional odds.{ending}", values=values
        )
        return
    message = (
        f"The odds ratios of {quoted(failing)} differ from cut to cut, so the one that is reported "
        f"is only their average.{ending}"
    )
    remedy = "Give each class its own coefficients with strategy=softmax."
    yield Finding("warning", message, remedy, failing, values)


def _rows_to_test(study: Study) -> Design:
    """Keep the rows with no gap. A sample must ignore the outcome, or it would bend the odds."""
    design, table = study.design, study.table
    is_kept = table.features.notna().all(axis=1).to_numpy() | (not design.has_gaps)
    size = len(design.terms) + 2 * len(table.schema.classes)
    most_rows = max(FEWEST_SAMPLED_ROWS, MOST_WORK / (size**2 * len(table.schema.columns)))
    is_kept &= (
        np.random.default_rng(study.settings.seed).random(len(table)) * is_kept.sum() < most_rows
    )
    return design if is_kept.all() else design.reweighted(table.weight * is_kept)


def _test(design: Design, by_cut: Floats, column: str, errors: ErrorModel) -> dict[str, Any] | None:
    """Test one column, given the fit's standardised coefficients at each cut."""
    own = [1 + i for i, term in enumerate(design.terms) if column in term.columns]
    cuts, width = by_cut.shape
    shared_size = width + cuts - 1
    if shared_size + len(own) * (cuts - 1) > MOST_PARAMETERS:
        return None
    A = design.scaling.standardised(design.X)
    y = design.table.y

    def at_cut(cut: np.ndarray) -> Floats:
        is_at = cut[:, None] == np.arange(cuts)
        own_slopes = is_at[:, 1:, None] * A[:, None, own]
        return np.c_[is_at, A[:, 1:], own_slopes.reshape(len(A), -1)]

    # The lowest and the highest class have one cut, which stands in for the one that they lack.
    U, V = at_cut(np.maximum(y - 1, 0)), at_cut(np.minimum(y, cuts - 1))
    # A level that never meets a cut has no slope there.
    is_used = independent_columns(U.T @ U + V.T @ V)
    df = int(is_used[shared_size:].sum())
    if not df or not is_used[:shared_size].all():
        return None
    larger = _OwnSlopes(U[:, is_used], V[:, is_used], y == 0, y == cuts, design.table.weight)
    start = np.r_[by_cut[:, 0], by_cut[0, 1:], np.zeros(df)]
    if errors.trusts_likelihood:
        chi2, method = _likelihood_ratio(larger, start), "likelihood ratio"
    else:
        chi2, method = _score_statistic(larger, start, df, design, errors), f"{errors.kind} score"
    if np.isnan(chi2):
        return None
    return {"chi2": chi2, "df": df, "p": float(chdtrc(df, chi2)), "method": method}


@dataclass
class _OwnSlopes(Objective):
    """In this model the logits below and above each row's class are U @ theta and V @ theta."""

    U: Floats
    V: Floats
    is_lowest: np.ndarray
    is_highest: np.ndarray
    weight: Floats

    def __post_init__(self) -> None:
        self.size = self.U.shape[1]
        self.observations = float(self.weight.sum())
        self.share = self.weight / self.observations
        self.directions = self.U, self.V, self.U - self.V

    def between(self, theta: Floats) -> Between:
        u = np.where(self.is_lowest, np.inf, self.U @ theta)
        v = np.where(self.is_highest, -np.inf, self.V @ theta)
        return Between(u, v, u - v)

    def at(self, theta: Floats) -> Point:
        between = self.between(theta)
        if not (between.gap > 0).all():  # Cuts that cross give a row no probability.
            return Point(theta, np.inf, np.zeros(self.size))
        parts = zip(between.slopes(), self.directions, strict=True)
        gradient = np.sum([(self.share * slope) @ D for slope, D in parts], axis=0)
        return Point(theta, float(self.share @ between.losses()), gradient)

    def hessian(self, theta: Floats) -> Floats:
        parts = zip(self.between(theta).curvatures(), self.directions, strict=True)
        roots = (D * np.sqrt(self.share * curvature)[:, None] for curvature, D in parts)
        return np.sum([R.T @ R for R in roots], axis=0)


def _likelihood_ratio(larger: _OwnSlopes, start: Floats) -> float:
    """Give twice the gain in log-likelihood. The refit starts near, so one Hessian guides it."""
    before = larger.at(start)
    history = LbfgsHistory(larger, larger.curvature(start))
    after = history.refit(before, 10.0**-DEVIANCE_DIGITS / larger.observations)
    return max(2 * larger.observations * (before.value - after.value), 0.0)


def _score_statistic(
    larger: _OwnSlopes, start: Floats, df: int, design: Design, errors: ErrorModel
) -> float:
    """Make the generalised score test (Boos, 1992), in which each cluster has one score."""
    parts = zip(larger.between(start).slopes(), larger.directions, strict=True)
    scores = np.sum([slope[:, None] * D for slope, D in parts], axis=0)
    H = larger.hessian(start)
    # Only the part of the new slopes that the shared ones cannot imitate is of any gain.
    imitation = Cholesky(H[:-df, :-df]).solve(H[-df:, :-df])
    scores = scores[:, -df:] - scores[:, :-df] @ imitation.T
    weight = larger.weight
    if errors.clusters is None:
        variance = (scores.T * weight**2 / design.table.observations) @ scores
    else:
        of_clusters = sparse.csr_array((weight, (errors.clusters, np.arange(len(weight))))) @ scores
        if len(of_clusters) < max(FEWEST_CLUSTERS, 2 * df):
            return np.nan
        variance = of_clusters.T @ of_clusters
    score = weight @ scores
    return float(score @ Cholesky(variance).solve(score))
