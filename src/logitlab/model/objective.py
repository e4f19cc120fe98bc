"""Training minimises the objective: the weighted mean log-loss plus the penalty."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from logitlab.arrays import Floats, Ints
from logitlab.model.fast.gram import EVERY, summed_hessian
from logitlab.model.linalg import Cholesky
from logitlab.model.penalties import Penalty
from logitlab.model.rows import AnyRows, Block, Sums
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Strategy

Solver = Callable[[Floats], Floats]  # divides a gradient by a Hessian

MOST_PARAMETERS = 4000  # of an exact Hessian, which then takes 128 MB
# Curvature below this share of the largest would be lost in rounding when it is added.
LEAST_ADDED_CURVATURE = 1e-14


def loss_and_gradient(strategy: Strategy, beta: Floats, blocks: Iterable[Block]) -> Sums:
    """Sum the log-loss and its gradient X'(p - y). The rows come in blocks, of any size."""
    loss = 0.0
    gradient = np.zeros(beta.shape)
    for block in blocks:
        z = block.logits(beta)
        losses, slopes = strategy.likelihood.loss_and_slope(z, block.y)  # The slopes are p - y.
        slopes = block.weighted(slopes)
        loss += block.weighted(losses).sum()
        gradient[:, 0] += slopes.sum(axis=1)  # by the intercept b
        gradient[:, 1:] += slopes @ block.X  # by the coefficients w
    return loss, gradient


@dataclass(frozen=True)
class Point:
    """A point holds parameters, with the objective's value and gradient there."""

    theta: Floats
    value: float
    gradient: Floats  # of everything but a lasso term, which has none at zero
    is_last: bool = False  # reached by a step too small to check, so the gradient is taken as zero
    is_proved_minimum: bool = False  # so the data are not separated: see `fast/existence.py`


class Objective(ABC):
    """An optimiser needs of an objective its value, its gradient and, for Newton, its Hessian."""

    size: int  # the number of parameters
    observations: float  # over which the value is a mean
    shrinks = False  # A fit that does not shrink is held to more digits, for its inference.
    l1: Floats | None = None  # the factor of each parameter's absolute value, under a lasso
    noise = 1e-16  # the rounding error of a value that is near zero

    @abstractmethod
    def at(self, theta: Floats) -> Point:
        """Compute the value and the gradient."""

    @abstractmethod
    def hessian(self, theta: Floats) -> Floats:
        """Compute the second derivatives."""

    def curvature(self, theta: Floats) -> Solver:
        """Make a function that divides a gradient by the Hessian."""
        return Cholesky(self.hessian(theta)).solve

    def zero(self) -> Floats:
        return np.zeros(self.size)

    @property
    def has_room_for_hessian(self) -> bool:
        return self.size <= MOST_PARAMETERS


class LogLoss(Objective):
    """This is the objective of one model. `width` counts the parameters of each of its logits."""

    is_sum_over_rows = True  # so a mini-batch or a sample of the rows estimates it
    hessian_is_exact = True  # so Newton's method converges in a few steps
    shares_slopes = False  # Otherwise all logits have the same slopes: see `ordinal.py`.

    def __init__(self, rows: AnyRows, penalty: Penalty, scaling: Scaling) -> None:
        self.rows = rows
        self.penalty = penalty
        self.scaling = scaling
        self.strategy = rows.strategy
        self.n = float(rows.class_weights.sum()) or 1.0
        self.observations = min(rows.count, self.n + 1)
        self.width = 1 + rows.columns
        self.size = self.width * self.strategy.logits
        self.shrinks = penalty.shrinks
        self.is_penalised = (np.arange(self.size) % self.width > 0) * 1.0  # all but the intercepts
        self.l2 = penalty.l2 * self.is_penalised
        self.l1 = penalty.l1 * self.is_penalised if penalty.l1 else None
        self.kernel: Callable[..., Sums] = loss_and_gradient  # or its equal in `fast/kernels.py`
        self.guide: Solver | None = None  # see `guided_by`
        # A column far from zero is centred as it is read, and `inner` scales what is left.
        self._centred_rows, self.inner = scaling.applied_to(rows)

    def at(self, theta: Floats) -> Point:
        loss, by_beta = self.total(self.kernel, theta)
        value = loss / self.n + self.penalty_at(theta)
        gradient = self.by_theta(theta, self.inner.gradient(by_beta)) / self.n + self.l2 * theta
        return Point(theta, float(value), gradient)

    def zero(self) -> Floats:
        """The intercept takes back the mean offset, so that no fit starts at risks of 0 or 1."""
        theta = np.zeros(self.size)
        theta[0] -= self.rows.mean_offset
        return theta

    def by_logit(self, theta: Floats) -> Floats:
        """Give each logit's intercept and slopes in turn. Here they are the parameters."""
        return theta

    def by_theta(self, theta: Floats, gradient: Floats) -> Floats:
        """Turn derivatives by `by_logit(theta)`, with a row for each logit, into ones by theta."""
        return gradient.ravel()

    def coefficients(self, theta: Floats) -> Floats:
        """Give the intercepts and slopes for X as it is, (logits, 1 + columns)."""
        return self.scaling.to_units(self.by_logit(theta))

    def penalty_at(self, theta: Floats) -> float:
        ridge = self.l2 @ theta**2 / 2
        return float(ridge if self.l1 is None else ridge + self.l1 @ np.abs(theta))

    def total(self, kernel: Callable[..., Sums], theta: Floats, *arguments: Any) -> Sums:
        """Make one pass of `kernel(strategy, beta, *arguments, blocks)` over the rows."""
        beta = self.inner.to_units(self.by_logit(theta))
        return self._centred_rows.total(partial(kernel, self.strategy, beta, *arguments))

    def log_loss(self, point: Point) -> float | None:
        """Give the mean log-loss without the penalty, or None if that needs another pass."""
        return float(point.value - self.penalty_at(point.theta))

    # Gradient descent needs no more. What follows serves Newton's method and inference.

    def hessian(
        self, theta: Floats, columns: slice | Ints = EVERY, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Compute the second derivatives by all parameters, or by `positions(columns)`."""
        H = self.information(theta, columns, dtype)
        H[np.diag_indices_from(H)] += self.l2[self.positions(columns)]
        return H

    def information(
        self, theta: Floats, columns: slice | Ints = EVERY, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Compute the Hessian of the mean log-loss alone, which is Fisher's information."""

        def compute() -> Floats:
            (H,) = self.total(summed_hessian, theta, self.inner.centre, columns, dtype)
            return self.standardised(H, columns)

        if isinstance(columns, slice) and dtype == np.float64:
            # The checks, the standard errors and the odds ratios all ask for that of one fit.
            return self.rows.remembered([theta, self.scaling.centre, self.scaling.scale], compute)
        return compute()

    def standardised(self, H: Floats, columns: slice | Ints = EVERY) -> Floats:
        """Turn a summed Hessian of centred columns into a mean one by theta, in place."""
        divisors = np.tile(self.scaling.divisors, self.strategy.logits)[self.positions(columns)]
        H /= self.n * divisors
        H /= divisors[:, None]
        return H

    def curvature(self, theta: Floats) -> Solver:
        return Cholesky(self.definite_hessian(theta)).solve

    def definite_hessian(self, theta: Floats, dtype: DTypeLike = np.float64) -> Floats:
        """Compute the Hessian, with some curvature in the directions where a softmax is flat.

        The gradient has no part in those directions, so that only keeps a step out of them.
        """
        H = self.hessian(theta, dtype=dtype)
        if (count := self.strategy.logits) > 1:
            diagonal = H.diagonal().reshape(count, -1)
            added = np.maximum(diagonal.min(axis=0), LEAST_ADDED_CURVATURE * diagonal.max(axis=0))
            columns = np.arange(self.width)
            H.reshape(count, self.width, count, -1)[:, columns, :, columns] += added[:, None, None]
        return H

    @property
    def free_parameters(self) -> slice:
        """Select the parameters that the likelihood identifies: all but a softmax's first class."""
        return slice(self.size - (self.strategy.classes - 1) * self.width, None)

    def reported(self, theta: Floats) -> Floats:
        """Give the coefficients that inference is about. A softmax is stated against class 0."""
        return self.strategy.differences @ self.coefficients(theta)

    def contrasts(self, theta: Floats) -> Floats:
        """Give a row for each reported coefficient, which holds its derivatives by theta."""
        to_units = self.scaling.to_units(np.eye(self.width)).T
        return np.kron(self.strategy.differences, to_units)

    @property
    def logit_starts(self) -> Ints:
        """Say where each set of slopes stands among the parameters, by its intercept."""
        return np.arange(0, self.size, self.width)

    def slopes(self, values: Floats) -> Floats:
        """Of one value for each parameter, give those of the slopes, as (sets, columns)."""
        return values[: len(self.logit_starts) * self.width].reshape(-1, self.width)[:, 1:]

    def centre_classes(self, theta: Floats) -> Floats:
        """Centre a softmax's parameters over the classes, but keep the zeros of a lasso."""
        if self.strategy.logits == self.strategy.models:
            return theta
        by_logit = theta.reshape(-1, self.width)
        may_move = True if self.l1 is None else self.l1[: self.width] == 0
        return (by_logit - by_logit.mean(axis=0) * may_move).ravel()

    def parameters_of(self, terms: Ints) -> Ints:
        """Say where these columns of X stand among the parameters, in every logit."""
        return (self.logit_starts[:, None] + 1 + terms).ravel()

    def positions(self, columns: slice | Ints) -> slice | Ints:
        """Say where the intercepts and these columns stand among the parameters."""
        if isinstance(columns, slice):
            return EVERY
        return (self.logit_starts[:, None] + np.append(0, 1 + columns)).ravel()

    def on(self, rows: AnyRows, penalty: Penalty | None = None) -> Self:
        """Make the same kind of objective on other rows, or with another penalty."""
        other = type(self)(rows, penalty or self.penalty, self.scaling)
        if self.strategy.models == 1:
            other.kernel = self.kernel
        return other

    def guided_by(self, curvature: Solver) -> Self:
        """Lend `auto` the curvature of a neighbouring fit. The minimum stays the same."""
        guided = copy(self)
        guided.guide = curvature
        return guided
