"""What the checks look at. Anything dear is computed once, when a check first asks for it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitlab.arrays import Floats
from logitlab.config import Settings
from logitlab.errors import override
from logitlab.fitting.design import Design, rows_of
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.scaling import Moments
from logitlab.model.training import Fit, train
from logitlab.table.table import Table

MOST_PARAMETERS = 1500  # for the checks that need a maximum-likelihood fit
REFIT_WORK = 2e8  # cells of X, times the refits that one check may make


@dataclass
class Study:
    table: Table
    settings: Settings

    @cached_property
    def design(self) -> Design:
        return Design.learn(self.table, self.settings.features)

    @cached_property
    def too_wide(self) -> str:
        """Why single terms cannot be examined, or nothing if they can."""
        design, classes = self.design, len(self.table.schema.classes)
        if design.has_text or design.has_pixels:
            return f"the terms are {'words' if design.has_text else 'pixels'}, which act together"
        if len(design.terms) >= len(self.table):
            return "there are more terms than rows"
        size = len(design.terms) * (1 if classes == 2 else classes)
        return f"there are over {MOST_PARAMETERS:,} parameters" if size > MOST_PARAMETERS else ""

    @cached_property
    def fit(self) -> Fit:
        """With no penalty. On separated data it goes as far as it can."""
        return train(self.design.objective("softmax", Penalty()), Training())

    @property
    def no_likelihood(self) -> str:
        """Why likelihoods cannot be compared, or nothing if they can."""
        if self.too_wide:
            return self.too_wide
        complete = self.fit.separation and self.fit.separation.kind == "complete"
        return "the data are completely separated, so every model fits them" if complete else ""

    @cached_property
    def refits(self) -> "Refits":
        return Refits(self._sample())

    def accepting(self, check: str) -> str:
        return override("checks.accept", [*self.settings.checks.accept, check])

    def excluding(self, columns: list[str]) -> str:
        return override("data.exclude", [*self.table.read_log.excluded, *columns])

    def as_missing(self, tokens: list[str]) -> str:
        return override("data.missing", [*self.table.schema.missing, *tokens])

    def _sample(self) -> Design:
        """All rows, or an equal cap on each class. Sampling by outcome moves only intercepts."""
        design, table, classes = self.design, self.table, len(self.table.schema.classes)
        work = len(design.terms) * len(table.schema.columns) * (classes - 1) ** 2
        most = max(5000, int(REFIT_WORK / work))
        if len(table) <= most:
            return design
        rng, sizes = np.random.default_rng(self.settings.seed), np.bincount(table.y)
        cap = max(most // classes, most - np.sort(sizes)[:-1].sum())
        return design.reweighted(table.weight * (rng.random(len(table)) < cap / sizes[table.y]))


class Refits:
    """Likelihood-ratio tests of a design against one with a column more or fewer."""

    def __init__(self, design: Design) -> None:
        self.design, self.table = design, design.table
        objective = self._objective(design.X)
        fit = train(objective, Training())
        self.beta, self.value = objective.scaling.to_units(fit.theta), fit.history[-1, 0]

    def chi2(self, X: Floats, start: Floats) -> float:
        """Twice the change in log-likelihood, discounted for rows that are not independent."""
        objective = self._objective(X)
        theta = objective.scaling.from_units(start).reshape(objective.shape)
        value = train(objective, Training(), start=theta).history[-1, 0]
        return 2 * self.table.weight.sum() / self.table.design_effect * abs(value - self.value)

    def _objective(self, X: Floats) -> Objective:
        """A trace of ridge keeps a quasi-separated fit finite, and changes no test."""
        rows = rows_of(X, self.table, "softmax")
        moments, trace = Moments.of(rows), Penalty("ridge", 1e-6 / self.table.weight.sum())
        return Objective(rows, trace, moments.scaling(moments.standard_scale()))
