"""The automatic optimiser picks a method by the size of the data. All find the same minimum.

Small data gets Newton's method. Larger data gets L-BFGS on exact gradients, started from a fit
to a sample of the rows and guided by that sample's Hessian, so that a few passes suffice.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.fast.existence import proves_minimum
from logitlab.model.fast.guided import finish_with_newton, guided_lbfgs, price_of_exact
from logitlab.model.fast.kernels import quickened
from logitlab.model.fast.lasso import proximal_newton
from logitlab.model.objective import LogLoss, Point
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.optimizers.newton import newton
from logitlab.model.penalties import LEARNT, PENALTIES, Penalty
from logitlab.model.smoothing import Smoothed, descend

CHEAP_HESSIAN = 3e5  # In nanoseconds. At this price, no method saves much over Newton's.
MOST_SHARED_SLOPES_FOR_NEWTON = 200  # With more, a Hessian costs dozens of gradients.

# A sample is a small share of the rows, within bounds, so that its work costs about one pass.
ROWS_A_SAMPLED_ROW = 30
ROWS_A_SAMPLED_ROW_UNPENALISED = 15  # Such a fit needs more digits, so a better guide pays.
FEWEST_SAMPLED_ROWS = 2000
MOST_SAMPLED_ROWS = 100_000
# It grows beyond that where it would otherwise be too thin to show the curvature.
ROWS_OF_RAREST_CLASS = 200
ROWS_A_COLUMN = 40

# A thinner sample guides the warm start, and is tried first for the proof of a minimum.
THIN_ROWS_A_COLUMN = 8
WARM_START_STEPS = 20  # It is only a rough fit.
# A sample's minimum misses that of all rows by about its parameters over its rows. To come closer
# to it than this share of that distance would be wasted effort.
WARM_START_SHARE = 0.05
LOOSEST_WARM_START = 0.02


def auto(objective: LogLoss, theta: Floats, training: Training) -> Iterator[Point]:
    if isinstance(objective, Smoothed):
        yield from descend(objective, theta, training.tolerance)
        return
    if objective.shares_slopes:
        yield from _with_shared_slopes(objective, theta, training)
        return
    objective = quickened(objective)
    if suits_newton(objective):
        if theta.any():
            theta = _starting_point(objective, theta).theta
        yield from newton(objective, theta, training)
        return
    sample = sample_of(objective)
    if sample is not objective and not theta.any():
        theta = _warm_start(sample)
    elif not objective.hessian_is_exact and objective.rows.is_sparse and not theta.any():
        theta = _warm_start(objective)  # A ridge's steps cost a small share of Firth's.
    start = _starting_point(objective, theta)
    yield start
    points = _descend_with_sample(objective, sample, start, training)
    if objective.penalty.is_none and objective.has_room_for_hessian:
        points = _vouched_for(points, objective, sample, start, training)
    yield from points


def _with_shared_slopes(objective: LogLoss, theta: Floats, training: Training) -> Iterator[Point]:
    """One Gram matrix gives such a model's whole Hessian, so Newton's method pays for longer."""
    is_narrow = objective.l1 is None and objective.width <= MOST_SHARED_SLOPES_FOR_NEWTON
    ends_with_newton = is_narrow or (objective.penalty.is_none and objective.has_room_for_hessian)
    point = objective.at(theta)
    yield point
    if not ends_with_newton:
        yield from _descend_with_sample(objective, objective, point, training)
        return
    # Of many rows, the exact Hessian only confirms the end.
    if (sample := sample_of(objective)) is not objective:
        steps = guided_lbfgs(objective, sample, point, training)
        for point in takewhile(lambda step: not step.is_last, steps):
            yield point
    yield from finish_with_newton(objective, point, training)


def _vouched_for(
    points: Iterator[Point],
    objective: LogLoss,
    sample: LogLoss,
    start: Point,
    training: Training,
) -> Iterator[Point]:
    """Pass on the points of an unpenalised fit, and make sure that they end at the minimum.

    Without a penalty the curvature may be near zero anywhere. If a sample cannot prove that it is
    not, only the exact Hessian can vouch for the result.
    """
    previous = start
    for point in points:
        if point.is_last:
            allowed = training.allowed_gap(objective, previous)
            # A thin sample usually has enough curvature for the proof, and costs far less.
            thin = sample_of(sample, THIN_ROWS_A_COLUMN)
            samples = [sample] if thin is sample else [thin, sample]
            proofs = (proves_minimum(objective, each, previous, allowed) for each in samples)
            if objective.is_sum_over_rows and any(proofs):
                yield replace(point, is_proved_minimum=True)
                return
        yield point
        previous = point
    yield from finish_with_newton(objective, previous, training)


def suits_newton(objective: LogLoss) -> bool:
    """Say whether the objective has an exact Hessian that is cheap enough to take at every step."""
    if objective.l1 is not None or not objective.hessian_is_exact:
        return False
    return price_of_exact(objective) < CHEAP_HESSIAN


def _descend_with_sample(
    objective: LogLoss, sample: LogLoss, start: Point, training: Training
) -> Iterator[Point]:
    if objective.l1 is None:
        return guided_lbfgs(objective, sample, start, training)
    return proximal_newton(objective, sample, start, training)


def _starting_point(objective: LogLoss, theta: Floats) -> Point:
    """Return the point at theta, or the point at zero if theta is worse than that."""
    point = objective.at(theta)
    if theta.any() and not point.value <= np.log(objective.strategy.classes):
        return objective.at(objective.zero())
    return point


def sample_of(objective: LogLoss, rows_a_column: int = ROWS_A_COLUMN) -> LogLoss:
    """Return the objective on enough rows to show the curvature, or itself if that saves little."""
    if not objective.is_sum_over_rows:
        return objective
    rows = objective.rows
    rarest_share = rows.class_weights.min() / objective.n
    if rarest_share == 0:
        return objective
    stride = ROWS_A_SAMPLED_ROW_UNPENALISED if objective.penalty.is_none else ROWS_A_SAMPLED_ROW
    wanted = max(
        min(rows.count / stride, MOST_SAMPLED_ROWS),
        FEWEST_SAMPLED_ROWS,
        ROWS_OF_RAREST_CLASS / rarest_share,
        rows_a_column * objective.width,
    )
    if wanted > rows.count / 2:
        return objective
    sample = rows.sample(int(wanted))
    has_every_class = sample.class_weights.all()
    return objective.on(sample) if has_every_class else objective


def _warm_start(sample: LogLoss) -> Floats:
    """Fit the sample roughly, with enough ridge to keep a rare level's coefficient sensible."""
    l1 = sample.penalty.l1
    l2 = max(sample.penalty.l2, 1 / sample.rows.count)
    penalty = Penalty("elasticnet", l1 + l2, l1 / (l1 + l2))
    ridged = quickened(LogLoss(sample.rows, penalty, sample.scaling))
    start = ridged.at(ridged.zero())
    if not np.isfinite(start.gradient).all():  # The training loop reports the bad value.
        return start.theta
    tolerance = min(LOOSEST_WARM_START, WARM_START_SHARE * sample.size / sample.rows.count)
    guide = sample_of(ridged, THIN_ROWS_A_COLUMN)
    theta = start.theta
    points = _descend_with_sample(ridged, guide, start, Training(tolerance=tolerance))
    for point in islice(points, WARM_START_STEPS):
        theta = point.theta
    return theta


OPTIMIZER = Optimizer("auto", auto, (*PENALTIES, LEARNT), knows_the_gap=True, epochs=5000)
