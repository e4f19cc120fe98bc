"""A column with a spline or an interaction is imputed through the model of the outcome itself.

A regression of the column on the outcome would be a straight line, and would flatten the curve. So
candidates are drawn without the outcome, and one is chosen in proportion to the probability that it
gives to the row's outcome (Bartlett, Seaman, White and Carpenter, 2015).
"""

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints
from logitlab.explanation.completed import Completed, Completion
from logitlab.explanation.gap_models import drawn_fit
from logitlab.explanation.predictors import Predictor, predictors_of
from logitlab.fitting.design import Design
from logitlab.model.objective import Objective
from logitlab.model.penalties import Penalty
from logitlab.model.products import logits

# This ridge, in rows, keeps separated data finite. A spline's terms are so alike that a ridge of
# the usual size would straighten it.
SLIGHT_RIDGE = 1e-3


class OutcomeModel:
    """This is the model that the odds ratios come from, drawn by a Bayesian bootstrap."""

    def __init__(self, design: Design, rng: np.random.Generator) -> None:
        self.design = design
        self.rng = rng
        self.design_rows = design.rows("softmax")
        self.predictors = predictors_of(design, {})
        self._theta: Floats | None = None

    def learn(self, completion: Completion) -> None:
        completed = Completed(self.design, completion, self.design_rows)
        rows = completed.rows(self.rng.gamma(completed.weight))
        penalty = Penalty("ridge", SLIGHT_RIDGE / completed.weight.sum())
        self._theta = drawn_fit(Objective(rows, penalty, self.design.scaling), self._theta)

    def choose(
        self, predictor: Predictor, candidates: Floats, features: pd.DataFrame, y: Ints
    ) -> tuple[Floats, Floats]:
        """Choose one of each row's candidates, and return its value and its moving terms.

        `candidates` is (candidates, rows). If the present value is among them, the choice has the
        right distribution however few they are.
        """
        assert self._theta is not None
        count, row_count = candidates.shape
        X = self.design.recipe.matrix(features)
        values = {predictor.name: candidates.ravel()}
        for name in predictor.partners:
            values[name] = np.tile(self.predictors[name].values_in(features, X), count)
        terms = predictor.encode(values)

        beta = self.design.scaling.to_units(self._theta)
        slopes = beta[:, 1 + predictor.moving_terms]
        beta[:, 1 + predictor.moving_terms] = 0.0
        z = np.tile(logits(X, beta), count) + slopes @ terms.T
        log_p = self.design_rows.strategy.log_probabilities(z).reshape(-1, count, row_count)
        rows = np.arange(row_count)
        log_likelihoods = log_p[y, :, rows]  # (rows, candidates)
        chosen = (log_likelihoods + self.rng.gumbel(size=log_likelihoods.shape)).argmax(axis=1)
        return candidates[chosen, rows], terms[chosen * row_count + rows]
