"""The inner problem of proximal Newton is a quadratic plus a lasso term.

Once the signs of the solution are known it is a linear system, so the search is for the signs.
"""

import numpy as np

from logitlab.arrays import Floats, Mask
from logitlab.model.linalg import Cholesky

DIAGONAL_LIFT = 1e-12  # Adding this share to the diagonal makes collinear columns solvable.
ENTRY_MARGIN = 1 + 1e-10  # A slope must outweigh the lasso by more than rounding error.
SPARE_ROUNDS = 50  # The search gets one round for each coefficient, and this many more.


def minimise_lasso_quadratic(H: Floats, gradient: Floats, start: Floats, l1: Floats) -> Floats:
    """Return the x that minimises g'd + d'Hd / 2 + l1'|x|, where d = x - start."""
    H = H + np.diag(DIAGONAL_LIFT * H.diagonal())
    penalised = l1 > 0

    def value(x: Floats) -> float:
        quadratic = (x - start) @ (gradient + H @ (x - start) / 2)
        return float(quadratic + l1 @ (abs(x) - abs(start)))

    def outweighs_lasso(slope: Floats) -> Mask:
        return np.abs(slope) > l1 * ENTRY_MARGIN

    x = start
    for _ in range(SPARE_ROUNDS + len(start)):
        slope = gradient + H @ (x - start)
        entering_signs = -np.sign(slope) * outweighs_lasso(slope)
        signs = np.where(x != 0, np.sign(x), entering_signs) * penalised
        free = (signs != 0) | ~penalised
        slope_with_lasso = slope + l1 * signs
        candidate, still_free = _bold_move(H, slope_with_lasso, x, signs, free)
        if value(candidate) >= value(x):
            candidate = _cautious_move(H, slope_with_lasso, x, signs, free)
            if value(candidate) >= value(x):
                break
        else:
            wants_to_move = outweighs_lasso(gradient + H @ (candidate - start))
            if not wants_to_move[~still_free].any():
                return candidate
        x = candidate
    return x


def _bold_move(
    H: Floats, slope: Floats, x: Floats, signs: Floats, free: Mask
) -> tuple[Floats, Mask]:
    """Drop every coefficient that gets the wrong sign, until none does. This may go uphill.

    The result is the new point, and the coefficients that were left free.
    """
    while True:
        target = _minimum_over_free(H, slope, x, free)
        wrong_sign = target * signs < 0
        if not wrong_sign.any():
            return target, free
        free = free & ~wrong_sign


def _cautious_move(H: Floats, slope: Floats, x: Floats, signs: Floats, free: Mask) -> Floats:
    """Go only as far as the first change of sign, which cannot fail to descend."""
    while True:
        target = _minimum_over_free(H, slope, x, free)
        wrong_sign = target * signs < 0
        cannot_start = wrong_sign & (x == 0)
        if not cannot_start.any():
            break
        free = free & ~cannot_start
    if not wrong_sign.any():
        return target
    share_to_zero = np.divide(x, x - target, out=np.full_like(x, np.inf), where=wrong_sign)
    share = share_to_zero.min()
    return np.where(share_to_zero == share, 0.0, x + share * (target - x))


def _minimum_over_free(H: Floats, slope: Floats, x: Floats, free: Mask) -> Floats:
    """Return the minimum with all but the free coefficients at zero, supposing no sign changes."""
    target = np.where(free, x, 0.0)
    slope_at_target = slope + H @ (target - x)
    target[free] -= Cholesky(H[free][:, free]).solve(slope_at_target[free])
    return target
