"""Guided L-BFGS starts from a good guess at the Hessian, and renews the guess when that pays.

The gap is the estimated distance from the present value down to the minimum. Prices are counted
in steps. The guide changes only the number of steps, since every gradient comes from all rows.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.fast.curvature import ByClass, Shared, in_float32
from logitlab.model.fast.gram import SMALL
from logitlab.model.linalg import TINY
from logitlab.model.objective import MOST_PARAMETERS, LogLoss, Point, Solver
from logitlab.model.optimizers.base import Training
from logitlab.model.optimizers.lbfgs import LbfgsHistory
from logitlab.model.optimizers.newton import last_step, newton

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
UNAFFORDABLE = float("inf")


def guided_lbfgs(
    objective: LogLoss, sample: LogLoss, point: Point, training: Training
) -> Iterator[Point]:
    """Yield the points after `point` until the fit converges. `sample` gives the first guess."""
    is_smooth = objective.l1 is None
    renewal_price = steps_for_exact(objective) if is_smooth else UNAFFORDABLE
    can_replace_sample = sample is not objective and renewal_price < UNAFFORDABLE
    guide = objective.guide if is_smooth else None
    guess_at, guess_is_exact = _first_guess(objective, sample)
    # A curvature for each class is costly and local, so it waits until the minimum is near.
    awaits_by_class = not guide and _affords_by_class(objective, sample, training)
    if awaits_by_class and point.theta.any():  # A start other than zero is taken to be near.
        guess_at = partial(ByClass, sample)
        awaits_by_class = False
    history = LbfgsHistory(objective, guide or guess_at(point.theta))
    value_at_guess = point.value
    renewals = 0
    gaps: list[float] = []  # These are the estimates since the last renewal.
    while True:
        step, slope = history.step(point)
        gaps.append(abs(slope) / 2)
        allowed = training.allowed_gap(objective, point) / 2  # Half, since a gap is an estimate.
        is_exact = guess_is_exact and history.first_guess is not guide
        converged = _has_converged(gaps, allowed, is_exact)
        # The loss is never negative, so it cannot fall far. A sample that lacks a rare level sees
        # no curvature there, and promises the impossible.
        is_misled = can_replace_sample and renewals == 0 and not gaps[-1] < 1 + 3 * point.value
        if is_misled or _is_worth_renewing(gaps, allowed, converged, renewal_price):
            renewals += 1
            if renewals > MOST_RENEWALS and objective.hessian_is_exact:
                yield from finish_with_newton(objective, point, training)
                return
            guess_at, guess_is_exact = partial(in_float32, objective), True
            awaits_by_class = False
            gaps = []
            is_stale = True
        elif converged:
            # Under a lasso, an unchecked last step could carry a coefficient across zero.
            yield last_step(point, step, gaps[-1]) if is_smooth else point
            return
        else:
            point = history.advance(point, step, slope)
            yield point
            is_stale = value_at_guess - point.value > STALE_AFTER_FALL * abs(value_at_guess)
            if awaits_by_class and gaps[-1] < NEAR_GAP * point.value:
                guess_at = partial(ByClass, sample)
                awaits_by_class = False
                is_stale = True
        if is_stale:
            history.restart(guess_at(point.theta))
            value_at_guess = point.value


def _first_guess(objective: LogLoss, sample: LogLoss) -> tuple[Callable[[Floats], Solver], bool]:
    """Choose the best Hessian that costs only a modest number of steps, and say if it is exact."""
    if objective.shares_slopes:  # The guesses below are for logits with slopes of their own.
        return (lambda theta: np.copy, False) if sample is objective else (sample.curvature, True)
    if objective.l1 is not None:
        return partial(Shared, sample, diagonal=True), False
    # The cheaper guesses see only the sum over rows.
    if not objective.is_sum_over_rows or _affords_exact(objective, sample):
        return partial(in_float32, sample), True
    return partial(shared_guess, objective, sample), False


def _affords_exact(objective: LogLoss, sample: LogLoss) -> bool:
    """Say whether the sample's exact Hessian is both cheap and precise enough to be a guess."""
    if sample is not objective and sample.rows.count <= ROWS_A_PARAMETER * sample.size:
        return False
    return price_of_exact(sample) < EXACT_GUESS_BUDGET * _price_of_step(objective)


def _affords_by_class(objective: LogLoss, sample: LogLoss, training: Training) -> bool:
    """Say whether a curvature for each class is the best guess that would pay for itself."""
    if objective.l1 is not None or not objective.is_sum_over_rows or objective.shares_slopes:
        return False
    # A rough fit takes fewer steps, so it has fewer to save.
    share_of_digits = np.log(training.tolerance) / np.log(Training.tolerance)
    budget = BY_CLASS_GUESS_BUDGET * share_of_digits * _price_of_step(objective)
    return _price_of_by_class(sample) < budget and not _affords_exact(objective, sample)


def shared_guess(objective: LogLoss, sample: LogLoss, theta: Floats) -> Shared:
    """Return the sample's covariance of the columns or, if that costs too much, a diagonal."""
    is_sparse = objective.rows.is_sparse
    budget = SPARSE_COVARIANCE_BUDGET if is_sparse else DENSE_COVARIANCE_BUDGET
    if _price_of_shared(sample) <= budget * _price_of_step(objective):
        return Shared(sample, theta, diagonal=False)
    # A sample would miss the rare levels and words, and all rows cost little more than a step.
    return Shared(objective if is_sparse else sample, theta, diagonal=True)


def _has_converged(gaps: list[float], allowed: float, guess_is_exact: bool) -> bool:
    """Say whether the latest gaps add up to no more than is allowed.

    One estimate can be far too low. So a slow descent must have gained next to nothing in the
    last tenth of its steps, and a rough guess must be confirmed by one step more.
    """
    window = len(gaps) // 10 + (1 if guess_is_exact else 2)
    return len(gaps) >= window and sum(gaps[-window:]) <= allowed


def _is_worth_renewing(gaps: list[float], allowed: float, converged: bool, price: float) -> bool:
    """Say whether to pay `price` steps for the exact Hessian of all rows."""
    steps_taken = len(gaps) - 1
    if steps_taken < max(2, price / 2):  # It is too early to judge the pace.
        return False
    if converged:  # After a long descent, a check adds little to the cost.
        return steps_taken > LONG_DESCENT + 2 * price
    recent_steps = max(2, steps_taken // 3)
    excess_now = gaps[-1] / allowed + TINY
    excess_before = gaps[-1 - recent_steps] / allowed + TINY
    # Renew if the recent pace would not close the gap in the time of a renewal and two steps.
    expected_progress = (price + 2) * np.log(excess_before / excess_now) / recent_steps
    return bool(np.log(excess_now) > expected_progress)


def finish_with_newton(objective: LogLoss, point: Point, training: Training) -> Iterator[Point]:
    """Yield the points after `point`, for a method that hands over to Newton's."""
    return islice(newton(objective, point.theta, training), 1, None)


# These prices are rough, in nanoseconds. A wrong one costs time, but never changes the minimum.


def _price_of_step(objective: LogLoss) -> float:
    """Return the price of one L-BFGS step, which takes one pass for the gradient."""
    rows = objective.rows
    logits = objective.strategy.logits
    # A dense cell is read once for all logits, and reading it is most of its price.
    price_a_cell = 1.0 * logits if rows.is_sparse else 0.2 + 0.02 * logits
    overhead = 1e5
    products = rows.cells * price_a_cell
    probabilities = 3.0 * rows.count * logits
    two_loops = 20.0 * objective.size
    return overhead + products + probabilities + two_loops


def price_of_exact(objective: LogLoss) -> float:
    """Return the price of computing and factorising the exact Hessian."""
    if not objective.has_room_for_hessian:
        return UNAFFORDABLE
    grams = objective.strategy.classes * (objective.strategy.classes - 1) / 2
    overhead = 3e4
    factors = overhead + _price_of_factor(objective.size)
    return grams * _price_of_gram(objective) + factors


def steps_for_exact(objective: LogLoss) -> float:
    """Return the number of steps that cost as much as the exact Hessian."""
    return price_of_exact(objective) / _price_of_step(objective)


def _price_of_by_class(objective: LogLoss) -> float:
    """Return the price of each class's own block of a softmax's Hessian."""
    classes = objective.strategy.logits
    if classes == 1 or classes * objective.width**2 > MOST_PARAMETERS**2:
        return UNAFFORDABLE
    return _price_of_step(objective) + classes * (
        _price_of_gram(objective) + 2 * _price_of_factor(objective.width)
    )


def _price_of_shared(objective: LogLoss) -> float:
    """Return the price of one covariance of the columns, which all logits share."""
    if objective.width > MOST_PARAMETERS / 2:
        return UNAFFORDABLE
    return (
        _price_of_step(objective)
        + _price_of_gram(objective)
        + 2 * _price_of_factor(objective.width)
    )


def _price_of_gram(objective: LogLoss) -> float:
    """Return the price of one weighted product X'WX."""
    rows = objective.rows
    width = objective.width
    if rows.is_sparse and rows.count * rows.columns > SMALL:
        overhead = 5e5
        full_columns = int(rows.is_full.sum())
        full_cells = full_columns * rows.count
        other_cells = max(rows.cells - full_cells, 0)
        with_full_columns = 2.0 * full_cells + 0.5 * other_cells * full_columns
        pairs_of_cells = 3.0 * other_cells**2 / rows.count
        dense_result = 10.0 * width**2
        return overhead + with_full_columns + pairs_of_cells + dense_result
    overhead = 1e4
    price_a_cell = 0.6 + 0.003 * width
    return overhead + rows.count * width * price_a_cell


def _price_of_factor(size: int) -> float:
    """Return the price of a Cholesky factorisation."""
    price_an_entry = 7.0 + 0.006 * size
    return size**2 * price_an_entry
