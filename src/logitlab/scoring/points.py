"""A scorecard's coefficients are whole points in disguise, so all that follows from them agrees.

The base score is shared among the columns. A row's score is thus just the sum of its bins' points,
and its log-odds are `(offset - score) / factor`. A higher score is a lower risk.
"""

from math import log
from typing import Annotated

import numpy as np
from pydantic import Field

from logitlab.arrays import Floats, Ints
from logitlab.features.recipe import Recipe
from logitlab.features.stored import Stored


class PointScale(Stored):
    """The score is `base_score` at `base_odds` against the event, and `pdo` more doubles them."""

    base_score: float
    base_odds: Annotated[float, Field(gt=0)]
    pdo: Annotated[float, Field(gt=0)]

    @property
    def factor(self) -> float:
        """These many points make one unit of log-odds."""
        return self.pdo / log(2)

    @property
    def offset(self) -> float:
        """This is the score at even odds."""
        return self.base_score - self.factor * log(self.base_odds)

    def points(self, coefficients: Floats) -> Ints:
        """Return each term's points, from coefficients that `in_whole_points` has made."""
        return np.rint(-self.factor * coefficients[0, 1:]).astype(int)

    def scores(self, log_odds: Floats) -> Ints:
        """Return the scores of rows with these log-odds of the event."""
        return np.rint(self.offset - self.factor * log_odds).astype(int)

    def in_whole_points(self, coefficients: Floats, recipe: Recipe, shares: Floats) -> Floats:
        """Round a fit to whole points. `shares` are the shares of the rows in the bins.

        What one column's rounding adds to the mean score is taken from the next column.
        """
        exact = -self.factor * coefficients[0, 1:]
        mean_score = self.offset - self.factor * coefficients[0, 0] + exact @ shares
        widths = [len(step.terms) for step in recipe.steps if step.makes_terms]
        points = np.empty(len(exact))
        owed = 0.0
        for bins in np.split(np.arange(len(exact)), np.cumsum(widths)[:-1]):
            wanted = exact[bins] - exact[bins] @ shares[bins] + mean_score / len(widths) + owed
            points[bins] = np.rint(wanted)
            owed = (wanted - points[bins]) @ shares[bins]
        return np.append(self.offset, -points)[None] / self.factor + 0.0
