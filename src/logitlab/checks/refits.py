"""Likelihood-ratio tests compare a design with one that has some terms more or fewer."""

import numpy as np
from scipy.special import chdtrc

from logitlab.arrays import Floats
from logitlab.fitting.design import Design, rows_of
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.scaling import Moments
from logitlab.model.training import train

# A check refits once for each column. To keep it to seconds, it takes a sample once the cells of X,
# times the number of refits, are more than this.
MOST_WORK = 2e8

# A smaller sample would miss effects that matter, however much time it saved.
FEWEST_SAMPLED_ROWS = 5000

# This much ridge keeps a quasi-separated fit finite, and is too little to change a test.
TRACE_OF_RIDGE = 1e-6


class Refits:
    """This holds the fit of a design, against which changed designs are tested."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.table = design.table
        objective = self._objective(design.X)
        fit = train(objective, Training())
        self.beta = objective.scaling.to_units(fit.theta)
        self.mean_loss = fit.history[-1, 0]

    def test(self, X: Floats, start: Floats, changed_terms: int) -> dict[str, float]:
        """Fit the changed matrix `X` from the coefficients `start`, and return chi2, df and p.

        The statistic is twice the change in log-likelihood. It counts independent observations,
        so that repeated rows do not make a small effect look certain.
        """
        objective = self._objective(X)
        theta = objective.scaling.from_units(start).reshape(objective.shape)
        mean_loss = train(objective, Training(), start=theta).history[-1, 0]
        observations = self.table.weight.sum() / self.table.design_effect
        chi2 = 2 * observations * abs(mean_loss - self.mean_loss)
        df = changed_terms * (len(self.table.schema.classes) - 1)
        return {"chi2": chi2, "df": df, "p": chdtrc(df, chi2)}

    def _objective(self, X: Floats) -> Objective:
        rows = rows_of(X, self.table, "softmax")
        moments = Moments.of(rows)
        penalty = Penalty("ridge", TRACE_OF_RIDGE / self.table.weight.sum())
        return Objective(rows, penalty, moments.scaling(moments.standard_scale()))


def sample_for_refits(design: Design, seed: int) -> Design:
    """Return the design itself or, if it is large, a sample that keeps the rare classes whole.

    Sampling by outcome changes only the intercepts of a logistic model, so the tests stay valid.
    """
    table = design.table
    classes = len(table.schema.classes)
    work_per_row = len(design.terms) * len(table.schema.columns) * (classes - 1) ** 2
    most_rows = max(FEWEST_SAMPLED_ROWS, int(MOST_WORK / work_per_row))
    if len(table) <= most_rows:
        return design

    # Each class may have an equal part. The largest may also use what the others leave over.
    class_rows = np.bincount(table.y)
    rows_of_smaller_classes = class_rows.sum() - class_rows.max()
    most_per_class = max(most_rows // classes, most_rows - rows_of_smaller_classes)
    chance = most_per_class / class_rows[table.y]
    is_kept = np.random.default_rng(seed).random(len(table)) < chance
    return design.reweighted(table.weight * is_kept)
