"""A held fit is the best that remains when some coefficients are held at given values.

The deviance is twice the log-likelihood that holding them loses. Holding terms at zero gives the
likelihood-ratio test of a nested model, with no copy of X and with Firth's penalty unchanged.
Moving one held coefficient gives its profile. A 95% interval holds the values whose deviance is
below 1.96 ** 2.

A coefficient is given as a `contrast`: the vector whose product with theta it is.
"""

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.model.fast.guided import steps_for_exact
from logitlab.model.fast.kernels import quickened
from logitlab.model.linalg import TINY, Cholesky
from logitlab.model.objective import LogLoss, Objective, Point, Solver
from logitlab.model.optimizers.lbfgs import LbfgsHistory

# The search for an interval's limit
MOST_TRIALS = 60  # even by halving alone, this many would exhaust the digits of a float
LIMIT_TOLERANCE = 1e-4  # in standard errors
MOST_GROWTH = 4  # of the distance in one trial, since a flat profile asks for a wild leap
LEAST_ROOT = 1e-12  # the root of the deviance is a divisor, and may be zero

# The points that show a whole profile
FIRST_DISTANCE = 0.8  # in standard errors; each further point is twice as far
FARTHEST_ROOT = 3.0
SHAPE_DIGITS = 3

# A held fit ends when a step promises to change none of these decimals of the deviance.
DEVIANCE_DIGITS = 8
HALF_WAY_DIGITS = 1  # of a fit that only shows the way to the next


class Held(Objective):
    """This is an objective whose steps are combinations of some directions alone."""

    def __init__(self, objective: LogLoss, directions: Matrix) -> None:
        self.objective = objective
        self.directions = directions  # (parameters, directions)
        self.size = objective.size
        self.observations = objective.observations
        self.noise = objective.noise

    def at(self, theta: Floats) -> Point:
        return self.objective.at(theta)

    def hessian(self, theta: Floats) -> Floats:
        return self.objective.definite_hessian(theta)

    def curvature(self, theta: Floats) -> Solver:
        return self.solver(self.hessian(theta))

    def solver(self, hessian: Floats) -> Solver:
        if not self.directions.shape[1]:  # A model's only parameter is held.
            return np.zeros_like
        directions, transposed = self.directions, self.directions.T
        factor = Cholesky(transposed @ (transposed @ hessian).T)
        return lambda gradient: directions @ factor.solve(transposed @ gradient)


class HeldFits:
    """All these fits start at `theta`, and are guided by the one Hessian there."""

    def __init__(self, objective: LogLoss, theta: Floats) -> None:
        self.objective = quickened(objective) if isinstance(objective, LogLoss) else objective
        self.n = objective.n
        self.best = self.objective.at(theta)
        self.hessian = objective.definite_hessian(theta)

    def loss_without(self, terms: Ints) -> float:
        """Return the least objective without these terms, less the objective at the start."""
        is_free = np.ones(self.objective.size, bool)
        is_free[self.objective.parameters_of(terms)] = False
        held = Held(self.objective, sparse.eye_array(len(is_free), format="csc")[:, is_free])
        solver = held.solver(self.hessian)
        emptied = self.best.theta * is_free
        # If the objective were quadratic, the other terms would take over in just this way.
        starts = emptied, emptied + solver(self.hessian @ (self.best.theta - emptied))
        history = LbfgsHistory(held, solver)
        # Firth's gradient takes a Hessian of its own, so the price holds for the plain loss alone.
        price = steps_for_exact(self.objective) if type(self.objective) is LogLoss else 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            start = min(map(held.at, starts), key=lambda point: point.value)
            end = history.refit(start, 10.0**-DEVIANCE_DIGITS / self.n, price)
        return end.value - self.best.value

    def limit(self, contrast: Floats, z: float) -> float:
        """Find the value whose deviance is z ** 2, on the side of z's sign, or else NaN.

        The root of the deviance is nearly linear in the distance from the estimate, so Newton's
        method finds the distance quickly. It starts from Wald's limit.
        """
        side = np.sign(z)
        wanted_root = abs(z)
        estimate = float(contrast @ self.best.theta)
        path = _Path(self, contrast)
        se = float(self.n * path.tangent @ self.hessian @ path.tangent) ** -0.5
        distance = wanted_root * se
        too_near = 0.0
        too_far = np.inf
        for _ in range(MOST_TRIALS):
            value = estimate + side * distance
            path.hold_at(value)
            root = np.sqrt(path.deviance)
            root_slope = self.n * abs(path.point.gradient @ path.tangent) / max(root, LEAST_ROOT)
            move = (wanted_root - root) / max(root_slope, TINY)
            if abs(move) < LIMIT_TOLERANCE * se:
                return float(value + side * move)

            if root < wanted_root:
                too_near = distance
            else:
                too_far = distance
            distance = min(distance + move, MOST_GROWTH * distance)
            if not too_near < distance < too_far:  # Newton's method overshot, so halve the range
                distance = (too_near + too_far) / 2
        return float("nan")

    def roots_outward(self, contrast: Floats, se: float) -> tuple[Floats, Floats]:
        """Give the signed root of the deviance at a few distances, in standard errors.

        They reach well beyond the 95% limits, and beyond zero.
        """
        estimate = float(contrast @ self.best.theta)
        roots = {0.0: 0.0}
        for side in (-1, 1):
            path = _Path(self, contrast)
            distance = FIRST_DISTANCE
            for _ in range(MOST_TRIALS):
                path.hold_at(estimate + side * distance * se, SHAPE_DIGITS)
                roots[side * distance] = side * np.sqrt(path.deviance)
                is_past_zero = side * estimate + distance * se > 0
                if path.deviance > FARTHEST_ROOT**2 and is_past_zero:
                    break
                distance *= 2
        return np.array(sorted(roots)), np.array([roots[key] for key in sorted(roots)])

    def deviance_at_zero(self, contrast: Floats) -> float:
        """Compute the likelihood-ratio statistic for the hypothesis that a coefficient is zero.

        A stop half way keeps each fit near the last.
        """
        path = _Path(self, contrast)
        path.hold_at(float(contrast @ self.best.theta) / 2, HALF_WAY_DIGITS)
        path.hold_at(0.0)
        return path.deviance


class _Path:
    """This follows the best fit as one held value moves."""

    def __init__(self, fits: HeldFits, contrast: Floats) -> None:
        self.fits = fits
        self.contrast = contrast
        self.point = fits.best
        # Any other parameter may move, if the one that weighs most in the contrast makes up for it.
        pivot = np.abs(contrast).argmax()
        directions = np.eye(len(contrast))
        alone = directions[pivot] / contrast[pivot]
        directions[pivot] -= contrast / contrast[pivot]
        held = Held(fits.objective, np.delete(directions, pivot, axis=1))
        solver = held.solver(fits.hessian)
        self.history = LbfgsHistory(held, solver)
        # This change to theta raises the coefficient by one, and the objective least.
        self.tangent = alone - solver(fits.hessian @ alone)

    @property
    def deviance(self) -> float:
        return max(2 * self.fits.n * (self.point.value - self.fits.best.value), 0.0)

    def hold_at(self, value: float, digits: int = DEVIANCE_DIGITS) -> None:
        """Go along the tangent until the coefficient has this value, and minimise from there."""
        before = self.point.theta
        shift = value - self.contrast @ before
        start = self.fits.objective.at(before + shift * self.tangent)
        self.point = self.history.refit(start, 10.0**-digits / self.fits.n)
        if shift:
            self.tangent = (self.point.theta - before) / shift
