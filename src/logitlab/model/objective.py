"""Training minimises the objective: the weighted mean log-loss plus the penalty."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.model import kernels
from logitlab.model.blocks import Block, Kernel, Sums
from logitlab.model.penalties import Penalty
from logitlab.model.rows import BLOCK_CELLS, AnyRows, Rows
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import EVERY


@dataclass(frozen=True)
class Point:
    """A point holds parameters, with the objective's value and gradient there."""

    theta: Floats  # (problems, size), on the standardised scale
    value: Floats  # (problems,)
    gradient: Floats  # like theta; of everything but a lasso term, which has none at zero
    is_last: bool = False  # reached by a step too small to check, so the gradient is taken as zero
    is_proved_minimum: bool = False  # so the data are not separated: see `existence`


class Objective:
    """An objective is a function of theta, and says what an optimiser may do with it.

    `width` counts the parameters of one logit, and `size` those of one problem. `l1` and `l2`
    hold the penalty's factors for each parameter. Make an objective with `objective_for`.
    """

    noise = 1e-16  # the rounding error of a value that is near zero
    is_sum_over_rows = True  # so a mini-batch or a sample of the rows estimates it
    hessian_is_exact = True  # so Newton's method converges in a few steps
    maximises_likelihood = True  # without shrinkage; AIC and the pseudo R-squares assume so
    suits_wald_tests = True  # otherwise p-values come from the profile likelihood

    def __init__(self, rows: AnyRows, penalty: Penalty, scaling: Scaling) -> None:
        self.rows = rows
        self.penalty = penalty
        self.scaling = scaling
        self.strategy = rows.strategy
        self.family = rows.strategy.family
        self.width = 1 + rows.columns
        self.size = self.width * self.family.logits_a_problem
        self.shape = (self.family.problems, self.size)
        self.guide: Callable[[Floats], Floats] | None = None

        # Kernels use the inner scaling. A block that reaches them centred has no centre left.
        self.inner = scaling
        if scaling.has_offsets:
            # Centring a column that is mostly zeros would fill it.
            self._offsets = scaling.centre * rows.is_full if rows.is_sparse else scaling.centre
            self.inner = replace(scaling, centre=scaling.centre - self._offsets)

        weights = self.strategy.problem_weights(rows.class_weights)[:, None]
        self.total_weight = np.where(weights > 0, weights, 1.0)

        is_penalised = np.ones((self.family.logits, self.width))
        is_penalised[:, 0] = 0.0
        # A one-vs-one pair has fewer rows and so a larger strength: all share scikit-learn's C.
        strength_ratio = rows.class_weights.sum() / self.total_weight
        factors = is_penalised.reshape(self.shape) * strength_ratio
        self.l1 = penalty.l1 * factors
        self.l2 = penalty.l2 * factors

    @property
    def is_smooth(self) -> bool:
        """Say whether there is a gradient everywhere. A lasso term has none at zero."""
        return not self.penalty.l1

    @property
    def free_parameters(self) -> slice:
        """Select the parameters of a problem that the likelihood identifies."""
        return self.family.free_parameters(self.width)

    @property
    def profiling_work(self) -> float:
        """Estimate the cost of profile intervals for all coefficients, in cells of X read."""
        return self.rows.cells * self.size * self.family.logits

    def on(self, rows: AnyRows, penalty: Penalty | None = None) -> "Objective":
        """Make the same model's objective on other rows, or with another penalty."""
        return Objective(rows, penalty or self.penalty, self.scaling)

    def guided_by(self, curvature: Callable[[Floats], Floats]) -> "Objective":
        """Lend `auto` the curvature of a neighbouring fit with the same terms, such as an `Exact`.

        With that fit's theta as the start, a fold needs only a few passes. The minimum is the same.
        """
        guided = copy(self)
        guided.guide = curvature
        return guided

    def zero(self) -> Floats:
        return np.zeros(self.shape)

    def centre_classes(self, theta: Floats) -> Floats:
        """Centre the parameters over the classes where that changes no probability.

        A parameter under a lasso stays as it is, since its zeros would be lost.
        """
        by_logit = theta.reshape(-1, self.width)
        movable = self.l1[0, : self.width] == 0
        return self.family.centre_classes(by_logit, movable).reshape(theta.shape)

    def positions(self, columns: slice | Ints) -> Ints:
        """Say where the intercepts and these columns stand in one problem's parameters."""
        within_logit = np.append(0, np.arange(1, self.width)[columns])
        logit_starts = np.arange(0, self.size, self.width)
        return (logit_starts[:, None] + within_logit).ravel()

    def total(self, kernel: Callable[..., Sums], theta: Floats, *arguments: Any) -> Sums:
        """Make one pass of `kernel(strategy, beta, *arguments, blocks)` over the rows."""
        bound: Kernel = partial(kernel, self.strategy, self.inner.to_units(theta), *arguments)
        if not self.scaling.has_offsets:
            return self.rows.total(bound)
        if self._centred_copy:
            return self._centred_copy.total(bound)
        return self.rows.total(partial(_on_centred_blocks, bound, self._offsets))

    @cached_property
    def _centred_copy(self) -> Rows | None:
        """Small or sparse data is centred once, and not at every pass."""
        rows = self.rows
        if not isinstance(rows, Rows) or (rows.cells > BLOCK_CELLS and not rows.is_sparse):
            return None
        return Rows(_centred(rows.X, self._offsets), rows.y, rows.weight, rows.strategy)

    def at(self, theta: Floats) -> Point:
        """Compute the value and the gradient, in one pass over the rows."""
        loss, slope = self.total(kernels.loss_and_gradient, theta)
        ridge_gradient = self.l2 * theta
        value = loss / self.total_weight[:, 0] + 0.5 * np.vecdot(ridge_gradient, theta)
        if not self.is_smooth:
            value += np.vecdot(self.l1, np.abs(theta))
        loss_gradient = self.inner.gradient(slope).reshape(self.shape) / self.total_weight
        return Point(theta, value, loss_gradient + ridge_gradient)

    def log_loss(self, point: Point) -> float | None:
        """Give the mean log-loss without the penalty, or None if that needs another pass.

        With several problems it does, since their losses are not that of the combined model.
        """
        if self.family.problems > 1:
            return None
        penalty = self.l2 / 2 * point.theta**2 + self.l1 * np.abs(point.theta)
        return float(point.value[0] - penalty.sum())

    def unpenalised_value(self, theta: Floats) -> Floats:
        """Compute each problem's mean log-loss without any penalty, in one pass over the rows."""
        loss, _ = self.total(kernels.loss_and_gradient, theta)
        return loss / self.total_weight[:, 0]

    def steepest(self, point: Point) -> Floats:
        """Give the gradient with the lasso's pull towards zero.

        A coefficient at zero feels only the part of its gradient that outweighs that pull.
        """
        if self.is_smooth:
            return point.gradient
        pull_at_zero = np.clip(-point.gradient, -self.l1, self.l1)
        pull_elsewhere = self.l1 * np.sign(point.theta)
        return point.gradient + np.where(point.theta, pull_elsewhere, pull_at_zero)

    def hessian(
        self, theta: Floats, columns: slice | Ints = EVERY, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Compute second derivatives, (problems, size, size), or those of `positions(columns)`."""
        H = self._loss_hessian(theta, columns, dtype)
        diagonals = H.reshape(len(H), -1)[:, :: H.shape[1] + 1]
        diagonals += self.l2[:, self._selection(columns)]
        return H

    def information(self, theta: Floats) -> Floats:
        """Compute Fisher's information for each unit of weight, of a model that is one problem."""
        return self._loss_hessian(theta, EVERY, np.float64)[0]

    def _loss_hessian(self, theta: Floats, columns: slice | Ints, dtype: DTypeLike) -> Floats:
        rows = self.rows
        is_whole = isinstance(columns, slice) and dtype == np.float64
        if not (is_whole and isinstance(rows, Rows) and rows.cells > BLOCK_CELLS):
            return self._summed_hessian(theta, columns, dtype)
        # The checks, the standard errors and the odds ratios all ask for the Hessian of one fit.
        key = np.concatenate([theta.ravel(), self.scaling.centre, self.scaling.scale]).tobytes()
        H = rows.latest_hessian.get(key)
        if H is None:
            H = self._summed_hessian(theta, columns, dtype)
            rows.latest_hessian = {key: H}
        return H.copy()

    def _summed_hessian(self, theta: Floats, columns: slice | Ints, dtype: DTypeLike) -> Floats:
        (H,) = self.total(kernels.hessian, theta, self.inner.centre, columns, dtype)
        scale = self._parameter_scales[self._selection(columns)]
        H /= (self.total_weight * scale)[:, None]
        H /= scale[:, None]
        return H

    def _selection(self, columns: slice | Ints) -> slice | Ints:
        """A slice stands for all columns, and indexes the parameters without a copy."""
        return columns if isinstance(columns, slice) else self.positions(columns)

    @cached_property
    def _parameter_scales(self) -> Floats:
        return np.tile(self.scaling.divisors, self.family.logits_a_problem)


def _on_centred_blocks(kernel: Kernel, centre: Floats, blocks: Iterable[Block]) -> Sums:
    return kernel(replace(block, X=_centred(block.X, centre), split=None) for block in blocks)


def _centred(X: Matrix, centre: Floats) -> Matrix:
    """Subtract the centre from every row. A sparse X stays sparse where the centre is zero."""
    if isinstance(X, np.ndarray):
        return X - centre
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
