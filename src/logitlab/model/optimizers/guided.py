"""L-BFGS whose first guess at the Hessian is good, and is renewed when that pays."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.curvature import Exact, Shared, Solver
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers import costs
from logitlab.model.optimizers.base import Training
from logitlab.model.optimizers.lbfgs import LbfgsHistory
from logitlab.model.optimizers.line_search import last_step
from logitlab.model.optimizers.newton import newton

MOST_RENEWALS = 5  # a fit that needs more has a curvature that only Newton keeps up with


def guided_lbfgs(
    objective: Objective, sample: Objective, point: Point, training: Training
) -> Iterator[Point]:
    """The points after `point`, to convergence."""
    price = np.inf if objective.penalty.l1 else costs.of_exact(objective) / costs.of_step(objective)
    guess: Callable[[Floats], Solver] = partial(_first_guess, objective, sample)
    memory, guessed_at, renewals = LbfgsHistory(objective, guess(point.theta)), point.value.sum(), 0
    gaps: list[Floats] = []  # the estimates since the Hessian was last exact
    while True:
        step, slope = memory.step(point)
        gaps.append(np.abs(slope) / 2)
        allowed = training.allowed_gap(objective, point) / 2
        # One estimate can be far too low. A slow descent must have gained next to nothing in
        # the last tenth of its steps.
        window = len(gaps) // 10 + (1 if isinstance(memory.first_guess, Exact) else 2)
        done = (np.sum(gaps[-window:], axis=0) <= allowed) & (len(gaps) >= window)
        # A sample that lacks a rare level sees no curvature there, and promises the impossible.
        plausible = (gaps[-1] < 1 + 3 * point.value).all()
        misled = sample is not objective and price < np.inf and not plausible
        if (misled and not renewals) or _worth_renewing(gaps, allowed, done.all(), price):
            if (renewals := renewals + 1) > MOST_RENEWALS and objective.penalty.name != "firth":
                yield from islice(newton(objective, point.theta, training), 1, None)
                return
            guess = partial(Exact, objective, rough=True)
            memory, guessed_at, gaps = (
                LbfgsHistory(objective, guess(point.theta)),
                point.value.sum(),
                [],
            )
            continue
        if done.all():
            yield point if objective.penalty.l1 else last_step(point, step, gaps[-1])
            return
        step[done] = slope[done] = 0.0
        point = memory.advance(point, step, slope)
        yield point
        if guessed_at - point.value.sum() > 0.4 * abs(guessed_at):  # the curvature has moved too
            memory, guessed_at = LbfgsHistory(objective, guess(point.theta)), point.value.sum()


def _first_guess(objective: Objective, sample: Objective, theta: Floats) -> Solver:
    """The best that costs no more than a modest number of steps."""
    step, lasso = costs.of_step(objective), objective.penalty.l1
    rows_a_problem = sample.rows.count * sample.strategy.logits_a_row / sample.strategy.logits
    telling = sample is objective or rows_a_problem > 6 * sample.l2.size
    cheap = not lasso and telling and costs.of_exact(sample) < 5 * step
    if cheap or objective.penalty.name == "firth":
        return Exact(sample, theta, rough=True)
    return Shared(sample, theta, diagonal=bool(lasso) or costs.of_shared(sample) > 30 * step)


def _worth_renewing(gaps: list[Floats], allowed: Floats, done: bool, price: float) -> bool:
    """Whether to pay `price` steps for the exact Hessian of all rows."""
    spent = len(gaps) - 1
    if spent < max(2, price / 2):
        return False
    if done:  # after a long descent, a check costs little
        return spent > 10 + 2 * price
    recent = max(2, spent // 3)
    now, before = (np.max(gaps[i] / allowed) + 1e-300 for i in (-1, -1 - recent))
    return bool(np.log(now) > (price + 2) * np.log(before / now) / recent)
