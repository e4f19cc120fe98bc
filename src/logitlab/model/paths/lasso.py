"""A lasso uses few columns, so on wide data each fit is made on a working set of them.

The gradient of all columns then shows whether any other would leave zero (the Karush-Kuhn-Tucker
conditions). If so it joins the set, and the fit goes on. So screening changes no answer.
"""

from dataclasses import replace

import numpy as np

from logitlab.arrays import Floats, Ints, Mask
from logitlab.model.objective import Objective
from logitlab.model.optimizers.proximal import largest_by_column
from logitlab.model.paths.fold import ROUGH_TRAINING, Fold, rows_in_memory
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.training import train

OVERWHELMING_LASSO = 1e12  # This strength holds every penalised coefficient at zero.
# A working set has the columns in use, as many again of the most promising, and this many more.
SPARE_COLUMNS = 200
LARGEST_WORKING_SHARE = 0.25  # To copy more of the columns would cost what it saves.


class LassoPath:
    """This holds one fold's latest fit. It must be walked from strong to weak."""

    def __init__(self, fold: Fold, strengths: list[float]) -> None:
        self.fold = fold
        self.strengths = strengths
        self.theta = fold.objective.zero()
        self.pulls = _pulls(fold.objective, self.theta)

    def held_out_loss(self, position: int) -> float:
        penalty = replace(self.fold.objective.penalty, strength=self.strengths[position])
        self._fit(self.fold.objective.on(self.fold.objective.rows, penalty))
        return self.fold.loss(self.theta)

    def _fit(self, objective: Objective) -> None:
        is_working = largest_by_column(objective, self.theta) > 0
        while True:
            is_working = self._with_promising_columns(is_working)
            if is_working.mean() > LARGEST_WORKING_SHARE:
                self.theta = train(objective, ROUGH_TRAINING, start=self.theta).theta
                return
            columns = np.flatnonzero(is_working)
            positions = objective.positions(columns)
            start = self.theta[:, positions]
            fit = train(_on_columns(objective, columns), ROUGH_TRAINING, start=start)
            self.theta[:, positions] = fit.theta
            self.pulls = _pulls(objective, self.theta)
            if (self.pulls[~is_working] <= objective.penalty.l1).all():
                return

    def _with_promising_columns(self, is_working: Mask) -> Mask:
        """Add the columns that pull hardest. The set grows each time, so the search must end."""
        waiting = np.flatnonzero(~is_working)
        hardest_first = waiting[np.argsort(-self.pulls[waiting])]
        enlarged = is_working.copy()
        enlarged[hardest_first[: is_working.sum() + SPARE_COLUMNS]] = True
        return enlarged


def lasso_at_first_entry(objective: Objective) -> float:
    """Return the lasso strength below which the first coefficient leaves zero."""
    overwhelmed = objective.on(objective.rows, Penalty("lasso", OVERWHELMING_LASSO))
    first_column = np.array([0])  # It stays at zero, so only the intercepts are fitted.
    theta = objective.zero()
    intercepts_only = train(_on_columns(overwhelmed, first_column), ROUGH_TRAINING)
    theta[:, objective.positions(first_column)] = intercepts_only.theta
    return float(_pulls(objective, theta).max())


def _pulls(objective: Objective, theta: Floats) -> Floats:
    """Return the lasso strength that would hold each unused column at zero."""
    # A one-vs-one pair has fewer rows, and so feels a larger strength.
    share_of_rows = objective.total_weight / objective.rows.class_weights.sum()
    return largest_by_column(objective, objective.at(theta).gradient * share_of_rows)


def _on_columns(objective: Objective, columns: Ints) -> Objective:
    """Return the objective in which all other columns are held at zero."""
    rows = rows_in_memory(objective)
    scaling = objective.scaling
    narrow_rows = Rows(rows.X[:, columns], rows.y, rows.weight, rows.strategy)
    narrow_scaling = replace(scaling, centre=scaling.centre[columns], scale=scaling.scale[columns])
    return Objective(narrow_rows, objective.penalty, narrow_scaling)
