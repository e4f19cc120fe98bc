"""Guided L-BFGS starts from a good guess at the Hessian, and renews the guess when that pays.

The gap is the estimated distance from the present value down to the minimum. Prices are counted
in steps. The guide changes only the number of steps, since every gradient comes from all rows.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from logitlab.arrays import Floats, Mask
from logitlab.model.curvature import ByClass, Exact, Shared, Solver
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers import costs
from logitlab.model.optimizers.base import Training
from logitlab.model.optimizers.lbfgs import LbfgsHistory
from logitlab.model.optimizers.line_search import last_step
from logitlab.model.optimizers.newton import finish_with_newton

MOST_RENEWALS = 5  # A fit that needs more has a curvature that only Newton keeps up with.
# When the objective has fallen by this share, the curvature has changed too much for the guess.
STALE_AFTER_FALL = 0.4
NEAR_GAP = 0.02  # Within this share of the minimum, the curvature changes little more.
# A sample's exact Hessian is too noisy to help unless it has this many rows for each parameter.
ROWS_A_PARAMETER = 6
# These are the most steps that a first guess may cost, by how much worse the next choice is.
# A diagonal may need many more steps for dense columns, and few more for sparse ones.
EXACT_GUESS_BUDGET = 5
BY_CLASS_GUESS_BUDGET = 30
DENSE_COVARIANCE_BUDGET = 30
SPARSE_COVARIANCE_BUDGET = 5
LONG_DESCENT = 10  # After more steps than this, the estimated gap is worth checking.
TINY = 1e-300  # This keeps a logarithm finite.


def guided_lbfgs(
    objective: Objective, sample: Objective, point: Point, training: Training
) -> Iterator[Point]:
    """Yield the points after `point` until the fit converges. `sample` gives the first guess."""
    renewal_price = costs.UNAFFORDABLE
    if objective.is_smooth:
        renewal_price = costs.of_exact(objective) / costs.of_step(objective)
    can_replace_sample = sample is not objective and renewal_price < costs.UNAFFORDABLE
    guess_at: Callable[[Floats], Solver] = partial(_first_guess, objective, sample)
    guide = objective.guide if objective.is_smooth else None
    # A curvature for each class is costly and local, so it waits until the minimum is near.
    awaits_by_class = not guide and _affords_by_class(objective, sample, training)
    if awaits_by_class and point.theta.any():  # A start other than zero is taken to be near.
        guess_at = partial(ByClass, sample)
        awaits_by_class = False
    history = LbfgsHistory(objective, guide or guess_at(point.theta))
    value_at_guess = point.value.sum()
    renewals = 0
    gaps: list[Floats] = []  # These are the estimates since the last renewal.
    while True:
        step, slope = history.step(point)
        gaps.append(np.abs(slope) / 2)
        allowed = training.allowed_gap(objective, point) / 2  # Half, since a gap is an estimate.
        is_exact = isinstance(history.first_guess, Exact) and history.first_guess is not guide
        converged = _has_converged(gaps, allowed, is_exact)
        is_misled = can_replace_sample and renewals == 0 and not _is_plausible(gaps[-1], point)
        if is_misled or _is_worth_renewing(gaps, allowed, converged, renewal_price):
            renewals += 1
            if renewals > MOST_RENEWALS and objective.hessian_is_exact:
                yield from finish_with_newton(objective, point, training)
                return
            guess_at = partial(Exact, objective, rough=True)
            awaits_by_class = False
            history = LbfgsHistory(objective, guess_at(point.theta))
            value_at_guess = point.value.sum()
            gaps = []
            continue
        if converged.all():
            # Under a lasso, an unchecked last step could carry a coefficient across zero.
            yield last_step(point, step, gaps[-1]) if objective.is_smooth else point
            return
        step[converged] = 0.0
        slope[converged] = 0.0
        point = history.advance(point, step, slope)
        yield point
        is_stale = value_at_guess - point.value.sum() > STALE_AFTER_FALL * abs(value_at_guess)
        if awaits_by_class and gaps[-1].sum() < NEAR_GAP * point.value.sum():
            guess_at = partial(ByClass, sample)
            awaits_by_class = False
            is_stale = True
        if is_stale:
            history = LbfgsHistory(objective, guess_at(point.theta))
            value_at_guess = point.value.sum()


def _first_guess(objective: Objective, sample: Objective, theta: Floats) -> Solver:
    """Return the best stand-in for the inverse Hessian that costs only a modest number of steps."""
    if not objective.is_sum_over_rows:  # The cheaper guesses see only the sum over rows.
        return Exact(sample, theta, rough=True)
    if not objective.is_smooth:
        return Shared(sample, theta, diagonal=True)
    if _affords_exact(objective, sample):
        return Exact(sample, theta, rough=True)
    return shared_guess(objective, sample, theta)


def _affords_exact(objective: Objective, sample: Objective) -> bool:
    """Say whether the sample's exact Hessian is both cheap and precise enough to be a guess."""
    rows_a_problem = sample.rows.count * sample.strategy.logits_a_row / sample.strategy.logits
    if sample is not objective and rows_a_problem <= ROWS_A_PARAMETER * sample.l2.size:
        return False
    return costs.of_exact(sample) < EXACT_GUESS_BUDGET * costs.of_step(objective)


def _affords_by_class(objective: Objective, sample: Objective, training: Training) -> bool:
    """Say whether a curvature for each class is the best guess that would pay for itself."""
    if not (objective.is_smooth and objective.is_sum_over_rows):
        return False
    # A rough fit takes fewer steps, so it has fewer to save.
    share_of_digits = np.log(training.tolerance) / np.log(Training.tolerance)
    budget = BY_CLASS_GUESS_BUDGET * share_of_digits * costs.of_step(objective)
    return costs.of_by_class(sample) < budget and not _affords_exact(objective, sample)


def shared_guess(objective: Objective, sample: Objective, theta: Floats) -> Shared:
    """Return the sample's covariance of the columns or, if that costs too much, a diagonal."""
    is_sparse = objective.rows.is_sparse
    budget = SPARSE_COVARIANCE_BUDGET if is_sparse else DENSE_COVARIANCE_BUDGET
    if costs.of_shared(sample) <= budget * costs.of_step(objective):
        return Shared(sample, theta, diagonal=False)
    # A sample would miss the rare levels and words, and all rows cost little more than a step.
    return Shared(objective if is_sparse else sample, theta, diagonal=True)


def _has_converged(gaps: list[Floats], allowed: Floats, guess_is_exact: bool) -> Mask:
    """Say for each problem whether its latest gaps add up to no more than is allowed.

    One estimate can be far too low. So a slow descent must have gained next to nothing in the
    last tenth of its steps, and a rough guess must be confirmed by one step more.
    """
    window = len(gaps) // 10 + (1 if guess_is_exact else 2)
    return (np.sum(gaps[-window:], axis=0) <= allowed) & (len(gaps) >= window)


def _is_plausible(gap: Floats, point: Point) -> bool:
    """Say whether the gap could be real. The loss is never negative, so it cannot fall far.

    A sample that lacks a rare level sees no curvature there, and promises the impossible.
    """
    return bool((gap < 1 + 3 * point.value).all())


def _is_worth_renewing(gaps: list[Floats], allowed: Floats, converged: Mask, price: float) -> bool:
    """Say whether to pay `price` steps for the exact Hessian of all rows."""
    steps_taken = len(gaps) - 1
    if steps_taken < max(2, price / 2):  # It is too early to judge the pace.
        return False
    if converged.all():  # After a long descent, a check adds little to the cost.
        return steps_taken > LONG_DESCENT + 2 * price
    recent_steps = max(2, steps_taken // 3)
    excess_now = np.max(gaps[-1] / allowed) + TINY
    excess_before = np.max(gaps[-1 - recent_steps] / allowed) + TINY
    # Renew if the recent pace would not close the gap in the time of a renewal and two steps.
    expected_progress = (price + 2) * np.log(excess_before / excess_now) / recent_steps
    return bool(np.log(excess_now) > expected_progress)
