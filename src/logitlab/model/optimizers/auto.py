"""The tuned path. It picks a method by the problem's shape; the minimum is the same for all.

Small problems get Newton's method. Larger ones get L-BFGS on exact gradients, started from a fit
to a sample of the rows and guided by that sample's Hessian, so that a few passes suffice.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.curvature import fits_exactly
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers import costs
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.optimizers.guided import guided_lbfgs
from logitlab.model.optimizers.newton import newton
from logitlab.model.optimizers.proximal import proximal_newton
from logitlab.model.penalties import Penalty


def auto(objective: Objective, theta: Floats, training: Training) -> Iterator[Point]:
    penalty = objective.penalty
    small = not penalty.l1 and penalty.name != "firth" and costs.of_exact(objective) < 3e5
    if small and not theta.any():
        yield from newton(objective, theta, training)
        return
    sample = objective if small else _sample(objective)
    point = objective.at(theta if theta.any() or sample is objective else _warm_start(sample))
    at_zero = np.log(objective.strategy.classes if objective.strategy.joint else 2)
    if point.theta.any() and not (point.value <= at_zero).all():  # a misleading start
        point = objective.at(objective.zero())
    if small:
        yield from newton(objective, point.theta, training)
        return
    yield point
    method = proximal_newton if penalty.l1 else guided_lbfgs
    for point in method(objective, sample, point, training):  # noqa: B020
        yield point
    if penalty.is_none and fits_exactly(objective):
        # Without a penalty the curvature may be near zero anywhere, and only the exact Hessian
        # can vouch for the result.
        yield from islice(newton(objective, point.theta, training), 1, None)


def _sample(objective: Objective, rows_a_column: int = 40) -> Objective:
    """Rows enough to show the curvature, or all of them if that would save little."""
    rows = objective.rows
    rarest = rows.class_weights.min() / rows.class_weights.sum()
    wanted = max(min(rows.count / 30, 1e5), 2000, 200 / max(rarest, 1e-12))
    wanted = max(wanted, rows_a_column * objective.width)
    if rows.count < 2 * wanted or objective.penalty.name == "firth":
        return objective
    sample = rows.sample(int(wanted))
    return objective.on(sample) if sample.class_weights.all() else objective


def _warm_start(sample: Objective) -> Floats:
    """A rough fit to the sample, with ridge enough to keep a rare level's coefficient sensible."""
    l1, l2 = sample.penalty.l1, max(sample.penalty.l2, 1 / sample.rows.count)
    ridged = sample.on(sample.rows, Penalty("elasticnet", l1 + l2, l1 / (l1 + l2)))
    # Closer to the sample's minimum than the sample is to the whole would be effort wasted.
    enough = Training(tolerance=min(0.02, 0.05 * sample.size / sample.rows.count))
    start = ridged.at(ridged.zero())
    if not np.isfinite(start.gradient).all():
        return start.theta
    method = proximal_newton if l1 else guided_lbfgs
    return deque(islice(method(ridged, _sample(ridged, 8), start, enough), 20), maxlen=1)[0].theta


OPTIMIZER = Optimizer("auto", auto, knows_the_gap=True)
