"""The log-loss of a recalibration is a function of its slope and its intercepts.

The parameters are the intercepts, problem by problem, and then the slope unless that is held at 1.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from logitlab.analysis.recalibration.problems import Problem
from logitlab.arrays import Floats, Ints
from logitlab.model.losses import log_softmax
from logitlab.model.objective import Objective, Point
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import EVERY, Binary


class RecalibrationObjective(Objective):
    """An ordinary objective gives each class its own slopes. This one has one slope for all."""

    def __init__(self, problems: list[Problem], weight: Floats, holds_slope: bool) -> None:
        self.problems = problems
        self.weight = weight
        self.holds_slope = holds_slope
        self.logits = np.concatenate([problem.logits for problem in problems])  # by intercept
        # The optimiser asks the rows only for their number, their weight and their width.
        columns = len(self.logits) - 1 if holds_slope else len(self.logits)
        blank_cells = sparse.csr_array((len(weight), columns))
        rows = Rows(blank_cells, np.zeros(len(weight), int), weight, Binary(2))
        super().__init__(rows, Penalty(), Scaling(np.zeros(columns), np.ones(columns)))

    def slope(self, theta: Floats) -> float:
        return 1.0 if self.holds_slope else float(theta[0, -1])

    def at(self, theta: Floats) -> Point:
        loss = 0.0
        gradient = np.zeros(len(self.logits) + 1)
        for problem, positions, log_p in self._predicted(theta):
            weight = self.weight[problem.rows]
            loss -= float(weight @ log_p[problem.y, np.arange(len(weight))])
            gradient[positions] += _row_gradients(problem, log_p) @ weight
        total = self.total_weight[0]
        return Point(theta, loss / total, gradient[None, : self.size] / total)

    def hessian(
        self, theta: Floats, columns: slice | Ints = EVERY, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Sum the covariance, over the outcomes, of what each parameter multiplies."""
        H = np.zeros((len(self.logits) + 1, len(self.logits) + 1))
        for problem, positions, log_p in self._predicted(theta):
            p = np.exp(log_p)
            weighted_p = p * self.weight[problem.rows]
            centred_scores = problem.scores - (p * problem.scores).sum(axis=0)
            pairs = weighted_p @ p.T
            np.fill_diagonal(pairs, 0.0)
            of_intercepts = (np.diag(pairs.sum(axis=1)) - pairs)[1:, 1:]
            mixed = np.vecdot(weighted_p, centred_scores)[1:]
            of_slope = np.vdot(weighted_p, centred_scores**2)
            H[np.ix_(positions, positions)] += np.block(
                [[of_intercepts, mixed[:, None]], [mixed, of_slope]]
            )
        return H[None, : self.size, : self.size] / self.total_weight

    def influences(self, theta: Floats) -> Floats:
        """Say how far one observation of each row moves each parameter, as (parameters, rows)."""
        gradients = np.zeros((len(self.logits) + 1, len(self.weight)))
        for problem, positions, log_p in self._predicted(theta):
            gradients[np.ix_(positions, problem.rows)] += _row_gradients(problem, log_p)
        information = self.hessian(theta)[0] * self.total_weight
        return -np.linalg.inv(information) @ gradients[: self.size]

    def _predicted(self, theta: Floats) -> Iterator[tuple[Problem, Ints, Floats]]:
        """Give each problem with the positions of its parameters, and its log-probabilities."""
        start = 0
        for problem in self.problems:
            intercept_positions = start + np.arange(len(problem.logits))
            start += len(problem.logits)
            intercepts = np.append(0.0, theta[0, intercept_positions])
            log_p = log_softmax(intercepts[:, None] + self.slope(theta) * problem.scores)
            yield problem, np.append(intercept_positions, len(self.logits)), log_p


def _row_gradients(problem: Problem, log_p: Floats) -> Floats:
    """Differentiate each row's loss by the problem's intercepts, and last by the slope."""
    residuals = np.exp(log_p)
    residuals[problem.y, np.arange(len(problem.y))] -= 1
    return np.vstack([residuals[1:], (residuals * problem.scores).sum(axis=0)])
