"""A fold fits a model to some of the rows, and scores it on the others."""

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.rows import Rows

ROUGH_TRAINING = Training(tolerance=1e-4, epochs=300)  # This is close enough to rank strengths.
MOST_COPIED_CELLS = 3_000_000  # Five folds of this many cells take about 100 MB.


class Fold:
    """A fold has the objective without the held-out rows, and measures the log-loss on them."""

    def __init__(self, objective: Objective, fitted: Floats, held_out: Floats) -> None:
        rows = rows_in_memory(objective)
        self.objective = objective.on(rows.reweighted(fitted))
        self.held_out_rows = rows.reweighted(held_out).take(np.flatnonzero(held_out))

    def loss(self, theta: Floats) -> float:
        beta = self.objective.scaling.to_units(theta)
        return self.held_out_rows.summed_log_loss(beta[None])[0]


def without_unused_rows(objective: Objective) -> Objective:
    """Copy the rows that have weight, if they are few. The others cost time in every pass."""
    rows = rows_in_memory(objective)
    if rows.weight is None or rows.cells > MOST_COPIED_CELLS:
        return objective
    used = rows.take(np.flatnonzero(rows.weight))
    if np.all(used.weight == 1):  # The kernels are quicker with no weights.
        used = Rows(used.X, used.y, None, used.strategy)
    return objective.on(used)


def rows_in_memory(objective: Objective) -> Rows:
    """Return the objective's rows. Those of a cluster are tuned on a sample that is in memory."""
    assert isinstance(objective.rows, Rows)
    return objective.rows
