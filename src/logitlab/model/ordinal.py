"""This is the objective of proportional odds, whose logits share their slopes.

Its parameters are those of a binary model for the first cut, and then one for each gap between two
cuts. A gap is log(1 + exp(parameter)), so the cuts increase whatever step an optimiser takes.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from logitlab.arrays import Floats, Ints
from logitlab.model.fast.gram import EVERY, gram_of
from logitlab.model.fast.products import column_sums
from logitlab.model.likelihoods.ordinal import Between
from logitlab.model.losses import sigmoid
from logitlab.model.objective import LogLoss
from logitlab.model.penalties import Penalty
from logitlab.model.rows import AnyRows, Block, Rows, Sums
from logitlab.model.scaling import Scaling
from logitlab.model.separation import RULED_OUT, Separation, find_separation
from logitlab.model.strategies import Binary, Strategy

EMPTY_CLASS_SHARE = 1e-6  # A class without rows starts with this share, to keep its cuts finite.


class ProportionalOdds(LogLoss):
    shares_slopes = True

    def __init__(self, rows: AnyRows, penalty: Penalty, scaling: Scaling) -> None:
        super().__init__(rows, penalty, scaling)
        self.size = self.width + self.strategy.classes - 2
        self.is_penalised = np.zeros(self.size)
        self.is_penalised[1 : self.width] = 1.0
        self.l2 = penalty.l2 * self.is_penalised
        self.l1 = penalty.l1 * self.is_penalised if penalty.l1 else None
        self.kernel = _loss_and_gradient

    def zero(self) -> Floats:
        """Start with no slopes, and with the cuts that give each class its share."""
        shares = self.rows.class_weights / self.n + EMPTY_CLASS_SHARE
        cuts = np.log(shares.cumsum()[:-1] / shares[::-1].cumsum()[-2::-1])
        return np.r_[-cuts[0], np.zeros(self.width - 1), np.log(np.expm1(np.diff(cuts)))]

    def by_logit(self, theta: Floats) -> Floats:
        rows = np.tile(theta[: self.width], (self.strategy.logits, 1))
        rows[1:, 0] -= np.logaddexp(0, theta[self.width :]).cumsum()
        return rows.ravel()

    def by_theta(self, theta: Floats, gradient: Floats) -> Floats:
        by_gap = gradient[:, 0] @ _intercepts_by_gap(sigmoid(theta[self.width :]))
        return np.append(gradient.sum(axis=0), by_gap)

    def reported(self, theta: Floats) -> Floats:
        """Give one row: the first cut's intercept, the slopes, and the other cuts' intercepts."""
        beta = self.coefficients(theta)
        return np.append(beta[0], beta[1:, 0])[None]

    def contrasts(self, theta: Floats) -> Floats:
        width = self.width
        contrasts = np.zeros((self.size, self.size))
        contrasts[:width, :width] = self.scaling.to_units(np.eye(width)).T
        contrasts[width:] = contrasts[0]
        contrasts[width:, width:] = _intercepts_by_gap(sigmoid(theta[width:]))[1:]
        return contrasts

    def information(
        self, theta: Floats, columns: slice | Ints = EVERY, dtype: DTypeLike = np.float64
    ) -> Floats:
        growth = sigmoid(theta[self.width :])
        (H,) = self.total(_summed_hessian, theta, growth, self.inner.centre, columns)
        divisors = np.append(self.scaling.divisors, np.ones(len(growth)))[self.positions(columns)]
        return H / (self.n * np.outer(divisors, divisors))

    def definite_hessian(self, theta: Floats, dtype: DTypeLike = np.float64) -> Floats:
        return self.hessian(theta)

    @property
    def free_parameters(self) -> slice:
        return slice(0, None)

    @property
    def logit_starts(self) -> Ints:
        return np.zeros(1, int)

    def centre_classes(self, theta: Floats) -> Floats:
        return theta

    def positions(self, columns: slice | Ints) -> slice | Ints:
        if isinstance(columns, slice):
            return EVERY
        return np.r_[0, 1 + columns, self.width : self.size]

    def separation(self, theta: Floats) -> Separation | None:
        """Test the binary outcomes that make up the loss: each row's side of its two cuts."""
        certain_sides, certain_rows = self.total(_count_certain, theta)
        if not certain_sides:
            return None
        rows = self.rows if isinstance(self.rows, Rows) else self.rows.sample(self.rows.count)
        cuts = self.strategy.logits
        above, below = np.flatnonzero(rows.y > 0), np.flatnonzero(rows.y < cuts)
        both = np.append(above, below)
        later_cuts = np.eye(cuts)[np.append(rows.y[above] - 1, rows.y[below]), 1:]
        parts = [rows.X[both], later_cuts]
        X = sparse.hstack(parts, "csr") if rows.is_sparse else np.hstack(parts)
        is_above = (np.arange(len(both)) < len(above)).astype(int)
        sides = Rows(X, is_above, None if rows.weight is None else rows.weight[both], Binary(2))
        scaling = replace(
            self.scaling,
            centre=np.append(self.scaling.centre, np.zeros(cuts - 1)),
            scale=np.append(self.scaling.scale, np.ones(cuts - 1)),
        )
        shifts = -np.logaddexp(0, theta[self.width :]).cumsum()
        binary = LogLoss(sides, self.penalty, scaling)
        found = find_separation(binary, np.append(theta[: self.width], shifts))
        if found is None:
            return None
        perfect_rows = rows.count if found.kind == "complete" else int(certain_rows)
        columns = tuple(column for column in found.columns if column < rows.columns)
        return Separation(found.kind, perfect_rows, columns)


def _intercepts_by_gap(growth: Floats) -> Floats:
    """Give each intercept's derivative by each gap's parameter, from the gap's own derivative."""
    return -np.tri(len(growth) + 1, len(growth), -1) * growth


def _gap_directions(growth: Floats) -> tuple[Floats, Floats, Floats]:
    """Give the derivatives of u, v and the gap by the gaps' parameters, a row for each class."""
    of_cuts = np.pad(_intercepts_by_gap(growth), ((1, 1), (0, 0)))
    return of_cuts[:-1], of_cuts[1:], np.pad(np.diag(growth), ((1, 1), (0, 0)))


def _between(beta: Floats, block: Block) -> Between:
    return Between.of(block.X @ beta[0, 1:], beta[:, 0], block.y)


def _loss_and_gradient(strategy: Strategy, beta: Floats, blocks: Iterable[Block]) -> Sums:
    """The shared slopes need one product with X, whose result stands in the first logit's row."""
    loss = 0.0
    gradient = np.zeros(beta.shape)
    for block in blocks:
        between = _between(beta, block)
        by_u, by_v, by_gap = map(block.weighted, between.slopes())
        loss += block.weighted(between.losses()).sum()
        gradient[:, 0] += np.bincount(block.y, by_u + by_gap, strategy.classes)[1:]
        gradient[:, 0] += np.bincount(block.y, by_v - by_gap, strategy.classes)[:-1]
        gradient[:1, 1:] += column_sums((by_u + by_v)[None], block.X)
    return loss, gradient


def _summed_hessian(
    strategy: Strategy,
    beta: Floats,
    growth: Floats,
    centre: Floats,
    columns: slice | Ints,
    blocks: Iterable[Block],
) -> Sums:
    """Sum the Hessian by the first intercept, the chosen columns (centred) and the gaps."""
    centre = centre[columns]
    chosen = None if isinstance(columns, slice) else columns
    width = 1 + len(centre)
    H = np.zeros((width + len(growth),) * 2)
    directions = _gap_directions(growth)
    by_parameter = np.zeros(len(growth))
    for block in blocks:
        between = _between(beta, block)
        curvatures = [block.weighted(part) for part in between.curvatures()]
        H[:width, :width] += gram_of(block, centre, np.float64, chosen)(np.add(*curvatures[:2]))
        mixed = np.add(*(directions[part].T[:, block.y] * curvatures[part] for part in range(2)))
        totals = mixed.sum(axis=1, keepdims=True)
        H[width:, :1] += totals
        H[width:, 1:width] += (mixed @ block.X)[:, columns] - totals * centre
        for D, slope, curvature in zip(directions, between.slopes(), curvatures, strict=True):
            H[width:, width:] += (D.T * np.bincount(block.y, curvature, strategy.classes)) @ D
            by_parameter += np.bincount(block.y, block.weighted(slope), strategy.classes) @ D
    H[:width, width:] = H[width:, :width].T
    # A gap bends with its parameter. That adds a term which is zero at the minimum, and which is
    # kept only where it is positive, so that every Newton step goes downhill.
    H[width:, width:] += np.diag(np.maximum(by_parameter * (1 - growth), 0.0))
    return (H,)


def _count_certain(strategy: Strategy, beta: Floats, blocks: Iterable[Block]) -> Sums:
    """Count the rows that are all but surely on their side of one cut, and those sure of both."""
    sides = rows = 0
    for block in blocks:
        between = _between(beta, block)
        margins = np.array([between.u, -between.v])
        is_certain = (margins > -RULED_OUT) & (block.weights > 0)
        sides += int((is_certain & np.isfinite(margins)).sum())
        rows += int(is_certain.all(axis=0).sum())
    return sides, rows


def scores_and_roots(beta: Floats, scaling: Scaling, block: Block) -> tuple[Floats, Floats]:
    """Give one observation's gradient for each row, and three vectors for its information.

    The information is the sum of their outer products. The shapes are (rows, parameters) and
    (3, rows, parameters).
    """
    between = _between(beta, block)
    A = scaling.standardised(block.X)
    of_u, of_v, of_gap = (D[block.y] for D in _gap_directions(-np.expm1(np.diff(beta[:, 0]))))
    directions = np.array([np.c_[A, of_u], np.c_[A, of_v], np.c_[np.zeros_like(A), of_gap]])
    scores = np.einsum("ki,kij->ij", between.slopes(), directions)
    return scores, directions * np.sqrt(between.curvatures())[:, :, None]
