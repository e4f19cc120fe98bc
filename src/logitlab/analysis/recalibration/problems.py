"""A model's logits are restated as problems, so that one formula recalibrates every strategy.

In each problem, the outcomes have the probabilities softmax(intercepts + slope * scores), and the
first outcome's intercept is 0. A softmax model is one problem, whose outcomes are the classes. In
any other model each logit is a problem of two outcomes, whose scores are 0 and the logit. All
problems share the slope.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logitlab.analysis.evaluation.calibration import LOG_ODDS_ROUNDING
from logitlab.arrays import Floats, Ints
from logitlab.model.strategies import LEFT_OUT, Ordinal, Softmax, Strategy

# An outcome this far below the likeliest is impossible at any sensible slope. A wider gap, from
# an absurd cell, would only swamp the curvature of the other rows.
WIDEST_GAP = 1e4
CELLS_IN_A_BLOCK = 50_000


@dataclass(frozen=True)
class Problem:
    """A problem holds some rows, with the score that the old model gave to each outcome."""

    logits: Ints  # the model's logits that get the intercepts of the outcomes after the first
    rows: Ints  # positions in the table
    scores: Floats  # (outcomes, rows)
    y: Ints  # each row's true outcome

    def blocks(self) -> Iterator["Problem"]:
        """Cut the rows into blocks, whose arithmetic stays in the processor's cache."""
        size = max(CELLS_IN_A_BLOCK // len(self.scores), 1)
        for start in range(0, len(self.rows), size):
            block = slice(start, start + size)
            yield Problem(self.logits, self.rows[block], self.scores[:, block], self.y[block])

    def is_separated(self, weight: Floats, direction: int) -> bool:
        """Say whether some intercepts put every row's true outcome first, at a slope of this sign.

        A steeper slope then always fits better. Outcome k may gain on outcome j at most the least
        lead that j has over k in the rows of j. Such intercepts exist unless these leads have a
        negative sum around some cycle of outcomes, which Floyd and Warshall's method finds.
        """
        outcomes = len(self.scores)
        has_weight = weight[self.rows] > 0
        leads = np.empty((outcomes, outcomes))
        for outcome in range(outcomes):
            scores = direction * self.scores.compress(has_weight & (self.y == outcome), axis=1)
            leads[outcome] = (scores[outcome] - scores).min(axis=1) + LOG_ODDS_ROUNDING
        for middle in range(outcomes):
            leads = np.minimum(leads, leads[:, [middle]] + leads[[middle], :])
            if (leads.diagonal() < 0).any():
                return False
        return True


def problems_of(strategy: Strategy, z: Floats, y: Ints) -> list[Problem]:
    """Restate the logits `z`, shaped (logits, rows), of rows whose true classes are `y`."""
    all_logits = np.arange(len(z))
    all_rows = np.arange(len(y))
    if isinstance(strategy, Softmax):
        return [Problem(all_logits[1:], all_rows, _below_the_highest(z), y)]

    problems = []
    by_logit = list(strategy.outcomes())
    if isinstance(strategy, Ordinal):  # Each logit is that of a class above its cut.
        by_logit = list(np.tri(strategy.classes, len(z), -1, dtype=int).T)
    for logit, outcomes in enumerate(by_logit):
        rows = np.flatnonzero(outcomes[y] != LEFT_OUT)
        scores = _below_the_highest(np.vstack([np.zeros(len(rows)), z[logit, rows]]))
        problems.append(Problem(np.array([logit]), rows, scores, outcomes[y[rows]]))
    return problems


def are_separated(problems: list[Problem], weight: Floats, direction: int) -> bool:
    """Say whether the shared slope would grow without end, upward for 1 and downward for -1."""
    return all(problem.is_separated(weight, direction) for problem in problems)


def _below_the_highest(scores: Floats) -> Floats:
    """Subtract each row's highest score, which changes no probability."""
    return np.maximum(scores - scores.max(axis=0), -WIDEST_GAP)
