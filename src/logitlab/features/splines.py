"""Restricted cubic splines: smooth curves that are straight beyond their outer knots."""

import numpy as np

from logitlab.arrays import Floats

# The quantile of the first knot, by the number of knots (Harrell, Regression Modeling Strategies).
_OUTERMOST = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05, 7: 0.025}


def quantiles(values: Floats, weight: Floats, levels: Floats) -> Floats:
    """R's default quantiles of the data with each value repeated by its weight."""
    if weight.min() == weight.max() == 1:
        ordered, ends = np.sort(values), None
    else:
        order = np.argsort(values)
        ordered, ends = values[order], (weight[order] / min(1.0, weight.min())).cumsum()
    position = levels * ((len(values) if ends is None else ends[-1]) - 1)
    around = np.array([np.floor(position), np.ceil(position)])
    at = around.astype(int) if ends is None else ends.searchsorted(around, side="right")
    below, above = ordered[np.minimum(at, len(values) - 1)]
    return below + (position - around[0]) * (above - below)


def spline_knots(values: Floats, weight: Floats, count: int) -> list[float]:
    """Fewer, or none, if the values are too few. Heavy ties count only once."""
    levels = np.linspace(_OUTERMOST[count], 1 - _OUTERMOST[count], count)
    knots = np.unique(quantiles(values, weight, levels))
    if len(knots) < count:
        distinct = np.unique(values)
        if len(distinct) < 3:
            return []
        knots = np.unique(np.quantile(distinct, levels, method="nearest"))
    return knots.tolist() if len(knots) >= 3 else []


def spline_basis(x: Floats, knots: list[float]) -> Floats:
    """The terms beside x itself, (rows, knots - 2), in x's units."""
    *inner, before_last, last = knots

    def cube(knot: float) -> Floats:
        # Beyond the last knot the cubes cancel, so they are continued as lines from there.
        reach = np.clip(x, knot, last) - knot
        return reach**2 * (reach + 3 * np.maximum(x - last, 0))

    tail = cube(before_last) / (last - before_last)
    return np.array([cube(t) - tail * (last - t) for t in inner]).T / (last - inner[0]) ** 2
