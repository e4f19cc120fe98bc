"""These tests compare a design with one that has some terms more or fewer.

A likelihood-ratio test needs a refit. One Hessian gives nearly the same statistic for all columns
at once: the score test for terms that are added, and Wald's for terms that are removed. On large
data those come first, and a refit follows wherever it might change what a check says.

Robust, clustered and design-based errors do not trust the likelihood. With them nothing is
refitted, and the score test and Wald's test take their variance from the sandwich.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtrc, fdtrc

from logitlab.analysis.fitting.design import Design, rows_of
from logitlab.analysis.fitting.errors import ErrorModel
from logitlab.arrays import Floats, Ints, Matrix, dense
from logitlab.model.inference.profile import HeldFits
from logitlab.model.inference.sandwich import (
    FEWEST_CLUSTERS,
    cluster_count,
    clustered_covariance,
    robust_covariance,
)
from logitlab.model.linalg import Cholesky
from logitlab.model.losses import logits
from logitlab.model.objective import LogLoss
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.scaling import Moments
from logitlab.model.training import train

Test = dict[str, Any]  # chi2, df, p and method
Key = TypeVar("Key")

# This is the chance of a false warning of each cause, for all columns together.
SIGNIFICANCE_LEVEL = 0.01

# A check may refit once for each column. To keep it to seconds, it takes a sample once the cells of
# X, times the number of refits, are more than this.
MOST_WORK = 2e8

# A smaller sample would miss effects that matter, however much time it saved.
FEWEST_SAMPLED_ROWS = 5000

# This much ridge keeps a quasi-separated fit finite, and is too little to change a test.
TRACE_OF_RIDGE = 1e-6

# Up to this much work, every test is made by a refit, which then takes little time.
MOST_WORK_TO_REFIT_ALL = 2e7

# Added terms warn at a p-value below 0.01, so a score test above this one is far from warning.
CLEARLY_NO_GAIN_BY_SCORE = 0.05
# Before that, Holm's method multiplies it by the number of tests with a p-value as large or larger.
CLEARLY_NO_GAIN_AFTER_HOLM = 0.25
# Removed terms are judged at 0.05. Between these p-values, Wald's test is too near to decide.
CLEAR_GAIN_BY_WALD = 0.001
CLEARLY_NO_GAIN_BY_WALD = 0.3
# Wald's test overlooks a very large effect (Hauck and Donner, 1977), as under separation. So its
# "no gain" is trusted only if no standardised coefficient is larger than this.
MODEST_COEFFICIENT = 1.0

# One Hessian serves about this many added parameters, which bounds its memory.
ADDED_PARAMETERS_AT_ONCE = 500


class Refits:
    """This holds the fit of a design, against which changed designs are tested."""

    def __init__(self, design: Design, errors: ErrorModel, tick: Callable[[], object]) -> None:
        self.errors = errors
        self.file_rows = len(design.table.file_features)
        self.design = design
        self.table = design.table
        self.tick = tick
        self.objective = self._objective(design.X)
        self.theta = train(self.objective, Training()).theta
        self.refits_all = len(self.table) * _work_per_row(design) <= MOST_WORK_TO_REFIT_ALL

    def tests_removing(self, term_sets: Iterable[Ints]) -> Iterator[Test | None]:
        """Test the model against one that lacks each set of terms, where a valid test exists."""
        if not self.errors.trusts_likelihood:
            yield from self._sandwich_wald_tests(term_sets)
            return
        models = HeldFits(self.objective, self.theta)
        covariance = Cholesky(models.hessian).inverse()
        for terms in term_sets:
            positions = models.objective.parameters_of(terms)
            estimates = self.theta[positions]
            loss = _half_square(estimates, covariance[np.ix_(positions, positions)])
            test = self._test(loss, len(terms), "Wald")
            is_modest = np.abs(estimates).max() < MODEST_COEFFICIENT
            has_no_gain = is_modest and test["p"] > CLEARLY_NO_GAIN_BY_WALD
            if self.refits_all or not (has_no_gain or test["p"] < CLEAR_GAIN_BY_WALD):
                test = self._test(models.loss_without(terms), len(terms), "likelihood ratio")
            yield test

    def _sandwich_wald_tests(self, term_sets: Iterable[Ints]) -> Iterator[Test | None]:
        objective, errors = self.objective, self.errors
        free = objective.free_parameters
        information = self.table.weight.sum() * objective.hessian(self.theta)[free, free]
        bread = Cholesky(information).inverse()
        if errors.clusters is None and not errors.sampling:
            covariance = robust_covariance(objective, self.theta, bread)
            error_df = np.full(len(bread), float(self.table.weight.sum()))
        elif cluster_count(objective, errors.clusters) < FEWEST_CLUSTERS:
            covariance, error_df = bread, np.full(len(bread), np.nan)
        else:
            covariance, error_df = clustered_covariance(
                objective,
                self.theta,
                bread,
                np.eye(len(bread)),
                errors.clusters,
                errors.sampling,
                errors.strata,
            )
        by_class = self.theta.reshape(-1, objective.width)
        estimates = (by_class[1:] - by_class[0] if len(by_class) > 1 else by_class).ravel()
        for terms in term_sets:
            self.tick()
            tested = (np.arange(0, len(bread), objective.width)[:, None] + 1 + terms).ravel()
            df = len(tested)
            # Hotelling's distribution allows for a covariance that few clusters have estimated.
            left = error_df[tested].mean() - df + 1
            if not left > 0:
                yield None
                continue
            chi2 = 2 * _half_square(estimates[tested], covariance[np.ix_(tested, tested)])
            p = fdtrc(df, left, chi2 / df * left / (left + df - 1))
            yield {"chi2": chi2, "df": df, "p": p, "method": f"{errors.kind} Wald"}

    def tests_adding(
        self, additions: Iterable[tuple[str, Matrix]], always_screen: bool = False
    ) -> dict[str, Test]:
        """Test the model against one that also has each matrix of further terms.

        With `always_screen`, even small data are refitted only where the score test is in doubt.
        """
        if not self.errors.trusts_likelihood:
            return {key: self._sandwich_score_test(dense(terms)) for key, terms in additions}
        refits_all = self.refits_all and not always_screen
        tests: dict[str, Test] = {}
        batch: dict[str, Matrix] = {}
        for key, new_terms in additions:
            batch[key] = new_terms
            added_terms = sum(matrix.shape[1] for matrix in batch.values())
            if added_terms * self.objective.strategy.logits >= ADDED_PARAMETERS_AT_ONCE:
                tests.update(zip(batch, self._test_batch(batch, refits_all), strict=True))
                batch = {}
        if batch:
            tests.update(zip(batch, self._test_batch(batch, refits_all), strict=True))
        return tests

    def _sandwich_score_test(self, new_terms: Floats) -> Test:
        """Make the generalised score test (Boos, 1992), in which each cluster has one score."""
        self.tick()
        weight = self.table.weight
        X, p, residuals, information = self._fitted_rows
        K = len(p)
        new_terms = new_terms - np.average(new_terms, axis=0, weights=weight)
        # Only the part of the new terms that the old ones cannot imitate is of any gain.
        # That part is shaped (classes, rows, added parameters).
        own_part = np.array([np.kron(unit, new_terms) for unit in np.eye(K)])
        shared = np.vstack(
            [X.T @ (weight[:, None] * part) for part in _times_variance(p, own_part)]
        )
        imitation = information.solve(shared.T).T
        own_part -= np.array([X @ of_class for of_class in np.split(imitation, K)])

        scores = np.einsum("ki,kij->ij", residuals, own_part)
        score = weight @ scores
        factor = weight * weight / self.table.observations
        if self.errors.clusters is None:
            seen = (factor * scores.T) @ scores
        else:
            cells = self.errors.clusters, np.arange(len(weight))
            of_clusters = sparse.csr_array((weight, cells)) @ scores
            seen = of_clusters.T @ of_clusters
        # The sandwich is too small where a term has few events, so the model's variance is a floor.
        parts = zip(own_part, _times_variance(p, own_part), strict=True)
        expected = np.sum([(factor * part.T) @ varied for part, varied in parts], axis=0)
        chi2 = 2 * min(_half_square(score, seen), _half_square(score, expected))
        method = f"{self.errors.kind} score"
        return {"chi2": chi2, "df": len(score), "p": chdtrc(len(score), chi2), "method": method}

    @cached_property
    def _fitted_rows(self) -> tuple[Matrix, Floats, Floats, Cholesky]:
        """Return X behind a column of ones, p and y - p after the first class, and the Hessian."""
        objective = self.objective
        X = self.design.X
        beta = objective.scaling.to_units(self.theta)
        z = logits(X, beta, self.table.offset)
        p = np.exp(objective.strategy.log_probabilities(z))[1:]
        residuals = (self.table.y == np.arange(1, len(p) + 1)[:, None]) - p
        if sparse.issparse(X):
            X = sparse.hstack([np.ones((X.shape[0], 1)), X], format="csr")
        else:
            X = objective.scaling.standardised(X)
        variances = self.table.weight * p[:, None] * (np.eye(len(p))[:, :, None] - p)
        blocks = [[dense(X.T @ (X * pair[:, None])) for pair in row] for row in variances]
        return X, p, residuals, Cholesky(np.block(blocks))

    def _test_batch(self, batch: dict[str, Matrix], refits_all: bool) -> Iterator[Test]:
        additions = list(batch.values())
        models = self._models_with(np.hstack(additions, dtype=float))
        all_added = np.arange(len(self.design.terms), models.objective.width - 1)
        ends = np.cumsum([matrix.shape[1] for matrix in additions])

        H = models.hessian
        gradient = models.best.gradient
        old = np.delete(np.arange(len(H)), models.objective.parameters_of(all_added))
        old_factor = Cholesky(H[np.ix_(old, old)])
        term_sets = np.split(all_added, ends[:-1])
        score_tests = []
        for terms in term_sets:
            # Only the part of the new terms that the old ones cannot imitate is of any gain.
            new = models.objective.parameters_of(terms)
            shared = H[np.ix_(new, old)]
            imitation = old_factor.solve(shared)
            score = gradient[new] - imitation @ gradient[old]
            variance = H[np.ix_(new, new)] - imitation @ shared.T
            score_tests.append(self._test(_half_square(score, variance), len(terms), "score"))

        without_gain = sum(test["p"] > CLEARLY_NO_GAIN_BY_SCORE for test in score_tests)
        limit = min(CLEARLY_NO_GAIN_BY_SCORE, CLEARLY_NO_GAIN_AFTER_HOLM / (1 + without_gain))
        for terms, test in zip(term_sets, score_tests, strict=True):
            if refits_all or not test["p"] > limit:
                gain = -models.loss_without(np.setdiff1d(all_added, terms))
                test = self._test(gain, len(terms), "likelihood ratio")
            yield test

    def _models_with(self, new_terms: Floats) -> HeldFits:
        """Append terms to the design, and start their coefficients at zero."""
        if sparse.issparse(self.design.X):
            X = sparse.hstack([self.design.X, sparse.csr_array(new_terms)], format="csr")
        else:
            X = np.hstack([self.design.X, new_terms])
        objective = self._objective(X)
        beta = self.objective.scaling.to_units(self.theta)
        start = np.c_[beta, np.zeros((len(beta), new_terms.shape[1]))]
        return HeldFits(objective, objective.scaling.from_units(start).ravel())

    def _test(self, change_in_mean_loss: float, changed_terms: int, method: str) -> Test:
        """The statistic is twice the change in log-likelihood.

        It counts independent observations, so that repeated rows do not make a small effect look
        certain.
        """
        self.tick()
        observations = self.table.weight.sum() / self.table.design_effect
        chi2 = 2 * observations * max(change_in_mean_loss, 0.0)
        df = changed_terms * (len(self.table.schema.classes) - 1)
        return {"chi2": chi2, "df": df, "p": chdtrc(df, chi2), "method": method}

    def _objective(self, X: Matrix) -> LogLoss:
        rows = rows_of(X, self.table, "softmax")
        moments = Moments.of(rows)
        penalty = Penalty("ridge", TRACE_OF_RIDGE / self.table.weight.sum())
        return LogLoss(rows, penalty, moments.scaling(moments.standard_scale()))


def significant(tests: dict[Key, Test]) -> list[Key]:
    """Add Holm's (1979) adjusted p-value to each test, and name the clear ones, clearest first."""
    # Very small p-values all round to zero, and then the statistic decides the order.
    ranked = sorted(tests, key=lambda name: (tests[name]["p"], -tests[name]["chi2"]))
    largest = 0.0
    for rank, name in enumerate(ranked):
        tests_left = len(ranked) - rank
        largest = max(largest, min(1.0, tests_left * tests[name]["p"]))
        tests[name]["p_holm"] = largest
    return [name for name in ranked if tests[name]["p_holm"] < SIGNIFICANCE_LEVEL]


def sample_for_refits(design: Design, weight: Floats, seed: int) -> Design:
    """Return the rows that have weight or, if they are many, a sample that keeps rare classes.

    Sampling by outcome changes only the intercepts of a logistic model, so the tests stay valid.
    """
    table = design.table
    classes = len(table.schema.classes)
    most_rows = max(FEWEST_SAMPLED_ROWS, int(MOST_WORK / _work_per_row(design)))
    candidates = np.flatnonzero(weight)
    if len(candidates) <= most_rows:
        return design if len(candidates) == len(table) else design.reweighted(weight)

    rng = np.random.default_rng(seed)
    if table.schema.trials:
        # The events and the other trials of one row of the file must stay together.
        file_row = pd.factorize(table.rows.index)[0]
        is_drawn = rng.random(len(table)) < most_rows / len(candidates)
        return design.reweighted(weight * is_drawn[file_row])

    # Each class may have an equal part. The largest may also use what the others leave over.
    y = table.y[candidates]
    class_rows = np.bincount(y)
    rows_of_smaller_classes = class_rows.sum() - class_rows.max()
    most_per_class = max(most_rows // classes, most_rows - rows_of_smaller_classes)
    chance = most_per_class / class_rows[y]
    is_kept = np.zeros(len(table), bool)
    is_kept[candidates] = rng.random(len(candidates)) < chance
    return design.reweighted(weight * is_kept)


def _work_per_row(design: Design) -> int:
    schema = design.table.schema
    return len(design.terms) * len(schema.columns) * (len(schema.classes) - 1) ** 2


def _times_variance(p: Floats, values: Floats) -> Floats:
    """Multiply values of shape (classes, rows, any) by the covariance of each row's outcome."""
    weighted = p[:, :, None] * values
    return weighted - p[:, :, None] * weighted.sum(axis=0)


def _half_square(vector: Floats, variance: Floats) -> float:
    """Return v' V^-1 v / 2, which is the change in a loss that is quadratic."""
    return float(vector @ Cholesky(variance).solve(vector)) / 2
