"""A recalibration is a straight line: each new logit is intercept + slope * old logit."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from logitlab.analysis.fitting.fit import PORTABLE_DECIMALS
from logitlab.analysis.recalibration.objective import RecalibrationObjective
from logitlab.analysis.recalibration.problems import Problem, are_separated
from logitlab.arrays import Floats, significant
from logitlab.errors import UserError
from logitlab.model.optimizers import Training
from logitlab.model.optimizers.newton import newton

MOST_STEPS = 200  # Newton's method needs about five, or a few dozen if the rows nearly separate.
SLOPE_DIGITS = 11  # Later digits differ between processors.


@dataclass(frozen=True)
class Line:
    """A line has one slope, and an intercept for each of the model's logits."""

    intercepts: Floats
    slope: float

    def of_logits(self, z: Floats) -> Floats:
        """Recalibrate logits that are shaped (logits, rows)."""
        return self.intercepts[:, None] + self.slope * z

    def of_coefficients(self, coefficients: Floats) -> Floats:
        """Return the coefficients that give the recalibrated logits directly."""
        folded = self.slope * coefficients
        folded[:, 0] += self.intercepts
        return folded


@dataclass(frozen=True)
class LineFit:
    """A fit holds the objective, and its parameters at the start and after each step."""

    objective: RecalibrationObjective
    thetas: list[Floats]

    @property
    def line(self) -> Line:
        return self.line_at(self.thetas[-1])

    def line_at(self, theta: Floats) -> Line:
        logits = self.objective.logits
        intercepts = np.zeros(logits.max() + 1)
        intercepts[logits] = theta[0, : len(logits)].round(PORTABLE_DECIMALS)
        (slope,) = significant(np.array([self.objective.slope(theta)]), SLOPE_DIGITS)
        return Line(intercepts, float(slope))


def fit_line(problems: list[Problem], weight: Floats) -> LineFit:
    """Fit by maximum likelihood. On separated rows no slope is best, so it is held at 1."""
    holds_slope = are_separated(problems, weight, 1) or are_separated(problems, weight, -1)
    objective = RecalibrationObjective(problems, weight, holds_slope)
    points = list(islice(newton(objective, _start(objective), Training()), MOST_STEPS))
    if not points[-1].is_last:
        raise UserError(
            "The recalibration did not converge. Look for rows with extreme values, which "
            "`logitlab predict` flags, and correct or remove them."
        )
    return LineFit(objective, [point.theta for point in points])


def _start(objective: RecalibrationObjective) -> Floats:
    """Start at the old model, unless it does worse than even odds."""
    even_odds = objective.zero()
    if objective.holds_slope:
        return even_odds
    old_model = objective.zero()
    old_model[0, -1] = 1.0
    return min(old_model, even_odds, key=lambda theta: objective.at(theta).value[0])
