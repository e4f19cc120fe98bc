"""The log-loss of a recalibration is a function of its slope and its intercepts.

The parameters are the intercepts, problem by problem, and then the slope unless that is held at 1.
"""

from collections.abc import Iterator

import numpy as np

from logitlab.analysis.recalibration.problems import Problem
from logitlab.arrays import Floats, Ints
from logitlab.model.losses import log_softmax
from logitlab.model.objective import Objective, Point


class RecalibrationObjective(Objective):
    """An ordinary objective gives each class its own slopes. This one has one slope for all."""

    def __init__(self, problems: list[Problem], weight: Floats, holds_slope: bool) -> None:
        self.problems = problems
        self.weight = weight
        self.holds_slope = holds_slope
        self.logits = np.concatenate([problem.logits for problem in problems])  # by intercept
        self.size = len(self.logits) if holds_slope else len(self.logits) + 1
        self.n = float(weight.sum())
        self.observations = min(len(weight), self.n + 1)

    def slope(self, theta: Floats) -> float:
        return 1.0 if self.holds_slope else float(theta[-1])

    def at(self, theta: Floats) -> Point:
        loss = 0.0
        gradient = np.zeros(len(self.logits) + 1)
        for problem, positions, log_p in self._predicted(theta):
            weight = self.weight[problem.rows]
            loss -= float(weight @ log_p[problem.y, np.arange(len(weight))])
            gradient[positions] += _row_gradients(problem, log_p) @ weight
        return Point(theta, loss / self.n, gradient[: self.size] / self.n)

    def hessian(self, theta: Floats) -> Floats:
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
        return H[: self.size, : self.size] / self.n

    def influences(self, theta: Floats) -> Floats:
        """Say how far one observation of each row moves each parameter, as (parameters, rows)."""
        gradients = np.zeros((len(self.logits) + 1, len(self.weight)))
        for problem, positions, log_p in self._predicted(theta):
            gradients[np.ix_(positions, problem.rows)] += _row_gradients(problem, log_p)
        information = self.hessian(theta) * self.n
        return -np.linalg.inv(information) @ gradients[: self.size]

    def _predicted(self, theta: Floats) -> Iterator[tuple[Problem, Ints, Floats]]:
        """Give each block of rows with its parameters' positions, and its log-probabilities."""
        start = 0
        for problem in self.problems:
            intercept_positions = start + np.arange(len(problem.logits))
            start += len(problem.logits)
            intercepts = np.append(0.0, theta[intercept_positions])
            positions = np.append(intercept_positions, len(self.logits))
            for block in problem.blocks():
                z = intercepts[:, None] + self.slope(theta) * block.scores
                yield block, positions, log_softmax(z)


def _row_gradients(problem: Problem, log_p: Floats) -> Floats:
    """Differentiate each row's loss by the problem's intercepts, and last by the slope."""
    residuals = np.exp(log_p) - (np.arange(len(log_p))[:, None] == problem.y)
    return np.vstack([residuals[1:], (residuals * problem.scores).sum(axis=0)])
