"""A restricted cubic spline is a smooth curve that is straight beyond its outer knots.

The knots and the basis are those of Harrell, Regression Modeling Strategies, section 2.4.
"""

import numpy as np

from logitlab.arrays import Floats
from logitlab.features.quantiles import quantiles

FEWEST_KNOTS = 3  # with fewer, the curve is a straight line
# This is the quantile at which the first knot lies, for each number of knots.
_FIRST_QUANTILE = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05, 7: 0.025}


def spline_knots(values: Floats, weight: Floats, count: int) -> list[float]:
    """Place `count` knots at evenly spaced quantiles. Too few values give fewer knots, or none."""
    first = _FIRST_QUANTILE[count]
    levels = np.linspace(first, 1 - first, count)
    knots = np.unique(quantiles(values, weight, levels))
    if len(knots) < count:
        # Heavy ties have put several knots on one value, so count each value only once.
        knots = np.unique(np.quantile(np.unique(values), levels, method="nearest"))
    if len(knots) < FEWEST_KNOTS:
        return []
    return knots.tolist()


def spline_basis(x: Floats, knots: list[float]) -> Floats:
    """Return the terms that go beside x itself, shaped (rows, knots - 2), in the units of x."""
    *early_knots, before_last, last = knots
    beyond_last = np.maximum(x - last, 0)

    def cube(knot: float) -> Floats:
        """Return (x - knot)³ from the knot on, continued as a line beyond the last knot.

        Out there the curved parts of the cubes would cancel, at a great cost in precision.
        """
        distance = np.clip(x, knot, last) - knot
        return distance**2 * (distance + 3 * beyond_last)

    tail = cube(before_last) / (last - before_last)
    terms = [cube(knot) - tail * (last - knot) for knot in early_knots]
    return np.array(terms).T / np.square(last - knots[0])
