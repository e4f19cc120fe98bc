"""Many rows of one number are replaced by a few that have the same likelihood.

The number's range is cut into bins. In each bin, the rows of a class become k weighted points that
have the same first 2k moments: Gauss's rule for that bin. The loss of a row is so nearly a
polynomial across a bin that the sums agree to more digits than are shown.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.model.linalg import TINY
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Scaling
from logitlab.model.training import Fit, Status, objective_for, train


@dataclass(frozen=True)
class Rule:
    """A rule's error is below 1e-8 while the logit changes by no more than this across a bin."""

    points: int
    most_logit_change: float


# The fine rule reads each row only a few times. The coarse rule then leaves very few points.
FINE = Rule(points=2, most_logit_change=0.05)
COARSE = Rule(points=5, most_logit_change=1.5)
FINE_BINS = 4096
FIRST_COARSE_BINS = 8
SPARE_BINS = 1.25  # times as many as a first fit asks for, since its slope is only rough
FEWEST_ROWS_TO_BIN = 5000  # fewer are quick to fit as they are
ROWS_AT_A_TIME = 32_768  # whose working arrays stay in the cache
# A variance below this share of a bin's squared width shows that the bin has no further values.
NO_VARIANCE = 1e-12


def condensed(rows: Rows, scaling: Scaling) -> tuple[Rows, Fit | None]:
    """Return few rows with the same likelihood near its maximum, and their fit.

    If there are no such rows, this returns the rows themselves, with no fit.
    """
    if rows.count < FEWEST_ROWS_TO_BIN:
        return rows, None
    fine = rows
    if rows.count > 4 * FINE_BINS * FINE.points * rows.strategy.classes:
        fine = _binned(rows, FINE_BINS, FINE)
    width = float(np.ptp(rows.X))
    bins = FIRST_COARSE_BINS
    start = None
    while (coarse := _binned(fine, bins, COARSE)).count <= rows.count / 2:
        objective = objective_for(coarse, Penalty(), scaling)
        if start is None and not objective.shares_slopes:
            start = _discriminant(coarse, scaling)
        fit = train(objective, Training(), start=start)
        if fit.status != Status.CONVERGED:
            break
        slopes = np.append(objective.coefficients(fit.theta)[:, 1], 0.0)
        logit_change = np.ptp(slopes) * width  # of the class that rises most against another
        if fine is not rows and logit_change > FINE_BINS * FINE.most_logit_change:
            fine = rows
        elif logit_change <= bins * COARSE.most_logit_change:
            return coarse, fit
        bins = ceil(SPARE_BINS * logit_change / COARSE.most_logit_change)
        if bins > rows.count:
            break
        start = fit.theta
    return rows, None


def _discriminant(rows: Rows, scaling: Scaling) -> Floats:
    """Give the fit that holds if the number is normal in each class, with one variance."""
    assert rows.weight is not None
    x = scaling.standardised(rows.X)[:, 1]
    counts = np.maximum(rows.class_weights, TINY)
    means = np.bincount(rows.y, rows.weight * x, len(counts)) / counts
    variance = max(np.average((x - means[rows.y]) ** 2, weights=rows.weight), NO_VARIANCE)
    by_class = np.column_stack([np.log(counts) - means**2 / (2 * variance), means / variance])
    # Two classes have one logit, which is that of the second against the first.
    return (by_class - by_class[0])[-rows.strategy.logits :].ravel()


def _binned(rows: Rows, bins: int, rule: Rule) -> Rows:
    x = rows.X[:, 0]
    classes = rows.strategy.classes
    low = x.min()
    width = (x.max() - low) / bins or 1.0
    within_bin = x - low
    within_bin /= width
    cell_of_row = within_bin.astype(np.intp)
    within_bin -= cell_of_row
    cell_of_row *= classes
    cell_of_row += rows.y

    cells, points, weights = _gauss_rules(within_bin, cell_of_row, rows.weight, rule.points)
    is_used = weights > 0
    X = low + width * (cells[:, None] // classes + points)
    y = np.broadcast_to(cells[:, None] % classes, X.shape)
    return Rows(X[is_used][:, None], y[is_used], weights[is_used], rows.strategy)


def _gauss_rules(
    x: Floats, cell_of_row: Ints, weight: Floats | None, count: int
) -> tuple[Ints, Floats, Floats]:
    """Return the cells that hold rows, and their points and weights, both as (cells, count).

    A cell's orthogonal polynomials obey p[k+1] = (x - a[k]) p[k] - b[k] p[k-1]. The points are the
    eigenvalues of the tridiagonal matrix of a and the roots of b (Golub and Welsch, 1969).
    """
    totals = np.bincount(cell_of_row, weight).astype(float)
    a = np.zeros((count, len(totals)))
    b = np.zeros_like(a)
    norms = totals
    for degree in range(count):
        earlier_norms = norms
        norms, moments = _polynomial_sums(x, cell_of_row, weight, a[:degree], b[:degree])
        goes_on = norms > NO_VARIANCE * earlier_norms
        if degree:
            goes_on &= b[degree - 1] > 0
        np.divide(moments, norms, out=a[degree], where=goes_on)
        np.divide(norms, earlier_norms, out=b[degree], where=goes_on)

    cells = np.flatnonzero(totals)
    diagonal = np.arange(count)
    tridiagonal = np.zeros((len(cells), count, count))
    tridiagonal[:, diagonal, diagonal] = a[:, cells].T
    tridiagonal[:, diagonal[1:], diagonal[:-1]] = np.sqrt(b[1:, cells].T)
    points, vectors = np.linalg.eigh(tridiagonal)
    return cells, points, totals[cells, None] * vectors[:, 0] ** 2


def _polynomial_sums(
    x: Floats, cell_of_row: Ints, weight: Floats | None, a: Floats, b: Floats
) -> tuple[Floats, Floats]:
    """Sum p ** 2 and x p ** 2 in each cell, where p is the polynomial that a and b lead to."""
    norms = np.zeros(a.shape[1])
    moments = np.zeros(a.shape[1])
    for start in range(0, len(x), ROWS_AT_A_TIME):
        part = slice(start, start + ROWS_AT_A_TIME)
        cells = cell_of_row[part]
        p = np.ones(len(cells)) if weight is None else np.sqrt(weight[part])
        earlier_p = p
        for degree in range(len(a)):
            later_p = (x[part] - a[degree][cells]) * p
            if degree:
                later_p -= b[degree][cells] * earlier_p
            earlier_p, p = p, later_p
        squares = p * p
        norms += np.bincount(cells, squares, len(norms))
        moments += np.bincount(cells, squares * x[part], len(norms))
    return norms, moments
