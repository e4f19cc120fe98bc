"""These tests compare a design with one that has some terms more or fewer.

A likelihood-ratio test needs a refit. One Hessian gives nearly the same statistic for all columns
at once: the score test for terms that are added, and Wald's for terms that are removed. On large
data those come first, and a refit follows wherever it might change what a check says.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.fitting.design import Design, rows_of
from logitlab.model.inference.nested import NestedModels
from logitlab.model.linalg import Cholesky
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.scaling import Moments
from logitlab.model.training import train

Test = dict[str, Any]  # chi2, df, p and method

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

    def __init__(self, design: Design, tick: Callable[[], object]) -> None:
        self.design = design
        self.table = design.table
        self.tick = tick
        self.objective = self._objective(design.X)
        self.theta = train(self.objective, Training()).theta
        self.refits_all = len(self.table) * _work_per_row(design) <= MOST_WORK_TO_REFIT_ALL

    def tests_removing(self, term_sets: Iterable[Ints]) -> Iterator[Test]:
        """Test the model against one that lacks each set of terms."""
        models = NestedModels(self.objective, self.theta)
        covariance = Cholesky(models.hessian).inverse()
        for terms in term_sets:
            positions = models.parameters_of(terms)
            estimates = self.theta[0, positions]
            loss = _half_square(estimates, covariance[np.ix_(positions, positions)])
            test = self._test(loss, len(terms), "Wald")
            is_modest = np.abs(estimates).max() < MODEST_COEFFICIENT
            has_no_gain = is_modest and test["p"] > CLEARLY_NO_GAIN_BY_WALD
            if self.refits_all or not (has_no_gain or test["p"] < CLEAR_GAIN_BY_WALD):
                test = self._test(models.loss_without(terms), len(terms), "likelihood ratio")
            yield test

    def tests_adding(self, additions: Iterable[tuple[str, Matrix]]) -> dict[str, Test]:
        """Test the model against one that also has each matrix of further terms."""
        tests: dict[str, Test] = {}
        batch: dict[str, Matrix] = {}
        for key, new_terms in additions:
            batch[key] = new_terms
            added_terms = sum(matrix.shape[1] for matrix in batch.values())
            if added_terms * self.objective.strategy.logits >= ADDED_PARAMETERS_AT_ONCE:
                tests.update(zip(batch, self._test_batch(list(batch.values())), strict=True))
                batch = {}
        if batch:
            tests.update(zip(batch, self._test_batch(list(batch.values())), strict=True))
        return tests

    def _test_batch(self, additions: list[Matrix]) -> Iterator[Test]:
        models = self._models_with(np.hstack(additions, dtype=float))
        all_added = np.arange(len(self.design.terms), models.objective.width - 1)
        ends = np.cumsum([matrix.shape[1] for matrix in additions])

        H = models.hessian
        gradient = models.start.gradient[0]
        old = np.delete(np.arange(len(H)), models.parameters_of(all_added))
        old_factor = Cholesky(H[np.ix_(old, old)])
        term_sets = np.split(all_added, ends[:-1])
        score_tests = []
        for terms in term_sets:
            # Only the part of the new terms that the old ones cannot imitate is of any gain.
            new = models.parameters_of(terms)
            shared = H[np.ix_(new, old)]
            imitation = old_factor.solve(shared)
            score = gradient[new] - imitation @ gradient[old]
            variance = H[np.ix_(new, new)] - imitation @ shared.T
            score_tests.append(self._test(_half_square(score, variance), len(terms), "score"))

        without_gain = sum(test["p"] > CLEARLY_NO_GAIN_BY_SCORE for test in score_tests)
        limit = min(CLEARLY_NO_GAIN_BY_SCORE, CLEARLY_NO_GAIN_AFTER_HOLM / (1 + without_gain))
        for terms, test in zip(term_sets, score_tests, strict=True):
            if self.refits_all or not test["p"] > limit:
                gain = -models.loss_without(np.setdiff1d(all_added, terms))
                test = self._test(gain, len(terms), "likelihood ratio")
            yield test

    def _models_with(self, new_terms: Floats) -> NestedModels:
        """Append terms to the design, and start their coefficients at zero."""
        if sparse.issparse(self.design.X):
            X = sparse.hstack([self.design.X, sparse.csr_array(new_terms)], format="csr")
        else:
            X = np.hstack([self.design.X, new_terms])
        objective = self._objective(X)
        beta = self.objective.scaling.to_units(self.theta)
        start = np.c_[beta, np.zeros((len(beta), new_terms.shape[1]))]
        return NestedModels(objective, objective.scaling.from_units(start).reshape(objective.shape))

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

    def _objective(self, X: Matrix) -> Objective:
        rows = rows_of(X, self.table, "softmax")
        moments = Moments.of(rows)
        penalty = Penalty("ridge", TRACE_OF_RIDGE / self.table.weight.sum())
        return Objective(rows, penalty, moments.scaling(moments.standard_scale()))


def significant(tests: dict[str, Test]) -> list[str]:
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

    # Each class may have an equal part. The largest may also use what the others leave over.
    y = table.y[candidates]
    class_rows = np.bincount(y)
    rows_of_smaller_classes = class_rows.sum() - class_rows.max()
    most_per_class = max(most_rows // classes, most_rows - rows_of_smaller_classes)
    chance = most_per_class / class_rows[y]
    is_kept = np.zeros(len(table), bool)
    is_kept[candidates] = np.random.default_rng(seed).random(len(candidates)) < chance
    return design.reweighted(weight * is_kept)


def _work_per_row(design: Design) -> int:
    schema = design.table.schema
    return len(design.terms) * len(schema.columns) * (len(schema.classes) - 1) ** 2


def _half_square(vector: Floats, variance: Floats) -> float:
    """Return v' V^-1 v / 2, which is the change in a loss that is quadratic."""
    return float(vector @ Cholesky(variance).solve(vector)) / 2
