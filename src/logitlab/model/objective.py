"""The function that training minimises: the weighted mean log-loss plus the penalty."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from logitlab.arrays import Floats, Ints
from logitlab.model import kernels
from logitlab.model.penalties import Penalty
from logitlab.model.rows import BLOCK_CELLS, AnyRows, Block, Kernel, Rows, Sums
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import EVERY


@dataclass(frozen=True)
class Point:
    theta: Floats  # (problems, size), on the standardised scale
    value: Floats  # (problems,)
    gradient: Floats  # like theta; of everything but a lasso term, which has none at zero


class Objective:
    noise = 1e-16  # the rounding error of a value that is near zero

    def __init__(self, rows: AnyRows, penalty: Penalty, scaling: Scaling) -> None:
        self.rows, self.penalty, self.scaling = rows, penalty, scaling
        self.strategy, self.width = rows.strategy, 1 + rows.columns
        self.shape = self.strategy.problems, -1
        # The scaling of the blocks as kernels see them.
        self.inner = replace(scaling, centre=0 * scaling.centre) if scaling.has_offsets else scaling
        weights = self.strategy.problem_weights(rows.class_weights)[:, None]
        self.total_weight = np.where(weights > 0, weights, 1.0)
        # A one-vs-one pair has fewer rows and so a larger strength: all share scikit-learn's C.
        penalised = np.ones((self.strategy.logits, self.width))
        penalised[:, 0] = 0.0
        share = penalised.reshape(self.shape) * (rows.class_weights.sum() / self.total_weight)
        self.l1, self.l2 = penalty.l1 * share, penalty.l2 * share
        self.size = share.shape[1]

    def on(self, rows: AnyRows, penalty: Penalty | None = None) -> "Objective":
        """The same model of other rows, or with another penalty."""
        return Objective(rows, penalty or self.penalty, self.scaling)

    def zero(self) -> Floats:
        return np.zeros_like(self.l2)

    def total(self, kernel: Callable[..., Sums], theta: Floats, *arguments: Any) -> Sums:
        """One pass of `kernel(strategy, beta, *arguments, blocks)` over the rows."""
        bound: Kernel = partial(kernel, self.strategy, self.inner.to_units(theta), *arguments)
        if not self.scaling.has_offsets:
            return self.rows.total(bound)
        if self._centred_copy:
            return self._centred_copy.total(bound)
        return self.rows.total(partial(_on_centred_blocks, bound, self.scaling.centre))

    @cached_property
    def _centred_copy(self) -> Rows | None:
        """Small data is centred once, and not at every pass."""
        rows = self.rows
        if not isinstance(rows, Rows) or rows.cells > BLOCK_CELLS:
            return None
        return Rows(rows.X - self.scaling.centre, rows.y, rows.weight, rows.strategy)

    def at(self, theta: Floats) -> Point:
        """The value and gradient, from one pass over the rows."""
        loss, slope = self.total(kernels.loss_and_gradient, theta)
        pull = self.l2 * theta
        value = loss / self.total_weight[:, 0] + 0.5 * np.vecdot(pull, theta)
        if self.penalty.l1:
            value += np.vecdot(self.l1, np.abs(theta))
        gradient = self.inner.gradient(slope).reshape(self.shape) / self.total_weight + pull
        return Point(theta, value, gradient)

    def steepest(self, point: Point) -> Floats:
        """The gradient with the lasso's pull. A coefficient at zero stays until it outweighs it."""
        if not self.penalty.l1:
            return point.gradient
        at_zero = np.clip(-point.gradient, -self.l1, self.l1)
        return point.gradient + np.where(point.theta, self.l1 * np.sign(point.theta), at_zero)

    def positions(self, columns: slice | Ints) -> Ints:
        """Where the intercepts and these columns stand in one problem's parameters."""
        own = np.append(0, np.arange(1, self.width)[columns])
        return (np.arange(0, self.size, self.width)[:, None] + own).ravel()

    def hessian(
        self, theta: Floats, columns: slice | Ints = EVERY, dtype: DTypeLike = np.float64
    ) -> Floats:
        """Second derivatives, (problems, size, size), or those of `positions(columns)`."""
        (H,) = self.total(kernels.hessian, theta, self.inner.centre, columns, dtype)
        own = columns if isinstance(columns, slice) else self.positions(columns)
        scale = self._scale[own]
        H /= (self.total_weight * scale)[:, None]
        H /= scale[:, None]
        H.reshape(len(H), -1)[:, :: len(scale) + 1] += self.l2[:, own]
        return H

    @cached_property
    def _scale(self) -> Floats:
        return np.tile(self.scaling.divisors, self.size // self.width)


def _on_centred_blocks(kernel: Kernel, centre: Floats, blocks: Iterable[Block]) -> Sums:
    return kernel(replace(block, X=block.X - centre) for block in blocks)
