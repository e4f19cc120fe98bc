"""Many rows of one number are replaced by a few that have the same likelihood.

The number's range is cut into narrow bins. In each bin, the rows of a class become two weighted
points with the same count, mean, variance and skewness: Gauss's rule for that bin. The loss of a
row is so nearly a cubic across a bin that the sums agree to more digits than are shown.
"""

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments
from logitlab.model.training import Status, train

BIN_COUNTS = (256, 4096)  # the finer bins serve a steep slope or a long tail
FEWEST_ROWS_TO_BIN = 5000  # fewer are quick to fit as they are
# The error is about the fourth power of the logit's change across a bin, over 4,000: here 2e-9.
MOST_LOGIT_CHANGE_IN_A_BIN = 0.05
# A bin whose variance is below this share of its squared width holds a single value.
NO_VARIANCE = 1e-12


def condensed(rows: Rows) -> Rows:
    """Return few rows with the same likelihood near its maximum, or else the rows themselves."""
    if rows.count < FEWEST_ROWS_TO_BIN:
        return rows
    for bins in BIN_COUNTS:
        binned = _binned(rows, bins)
        if binned.count > rows.count / 2:
            break
        if _slope(binned) * np.ptp(rows.X) / bins <= MOST_LOGIT_CHANGE_IN_A_BIN:
            return binned
    return rows


def _slope(rows: Rows) -> float:
    """Return the steepest slope of one class against another, which separation makes infinite."""
    moments = Moments.of(rows)
    scaling = moments.scaling(moments.standard_scale())
    fit = train(Objective(rows, Penalty(), scaling), Training(tolerance=1e-4))
    if fit.status != Status.CONVERGED:
        return np.inf
    return float(np.ptp(np.append(scaling.to_units(fit.theta)[:, 1], 0.0)))


def _binned(rows: Rows, bins: int) -> Rows:
    x = rows.X[:, 0]
    classes = rows.strategy.classes
    low = x.min()
    width = np.ptp(x) / bins or 1.0
    distance = (x - low) / width
    bin_of_row = distance.astype(np.intp)
    within_bin = distance - bin_of_row
    cell_of_row = bin_of_row * classes + rows.y

    weighted_power = np.ones(rows.count) if rows.weight is None else rows.weight.copy()
    counts = np.bincount(cell_of_row, weighted_power)
    cells = np.flatnonzero(counts)
    counts = counts[cells]
    mean_powers = []
    for _ in range(3):
        weighted_power *= within_bin
        mean_powers.append(np.bincount(cell_of_row, weighted_power)[cells] / counts)

    points, shares = _two_points(*mean_powers)
    is_used = shares > 0
    X = low + width * (cells // classes + points)
    y = np.tile(cells % classes, (2, 1))
    return Rows(X[is_used][:, None], y[is_used], (counts * shares)[is_used], rows.strategy)


def _two_points(mean: Floats, mean_square: Floats, mean_cube: Floats) -> tuple[Floats, Floats]:
    """Return two points for each cell with these moments, and their shares, both (2, cells)."""
    variance = mean_square - mean**2
    varies = variance > NO_VARIANCE
    variance = np.where(varies, variance, 1.0)
    third_moment = mean_cube - 3 * mean * mean_square + 2 * mean**3
    middle = third_moment / (2 * variance)
    half_gap = np.sqrt(middle**2 + variance)
    upper_share = np.where(varies, (half_gap - middle) / (2 * half_gap), 0.0)
    points = mean + varies * np.array([middle - half_gap, middle + half_gap])
    return points, np.array([1 - upper_share, upper_share])
