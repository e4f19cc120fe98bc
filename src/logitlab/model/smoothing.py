"""A penalty of blocks gives curves, shrunken categories and pairs, and learns its own strengths.

The terms of one effect form a block, whose coefficients are taken to be normal about zero. Their
covariance is a sum of shapes, such as a straight line and a random walk, each with its own size.
The penalty is w' inv(covariance) w / 2, so a ridge is the case of one block with one plain shape.

The sizes are those that make the data likeliest when the coefficients are integrated out. MacKay's
update (1992) finds them inside the fit, so there is no search and no cross-validation.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from math import isqrt

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints, Mask
from logitlab.model.fast.gram import gram_of
from logitlab.model.fast.kernels import quickened
from logitlab.model.fast.products import squared
from logitlab.model.linalg import Cholesky
from logitlab.model.objective import LogLoss, Point, Solver
from logitlab.model.optimizers.lbfgs import LbfgsHistory
from logitlab.model.penalties import LEARNT, Penalty
from logitlab.model.rows import AnyRows, Block, Sums, in_pieces
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Strategy

# A variance this small shows in no prediction. It makes each block's covariance invertible.
LEAST_VARIANCE = 1e-6
TIED = 1e-8  # Ordered coefficients that are closer than this are equal but for rounding.
# A sample of large data shows the curvature. Only the bands need a large one.
ROUGH_ROWS = 15_000
ROWS_A_ROUGH_ROW = 25
ROWS_FOR_BANDS = 100_000
TERMS_A_CELL = 12  # With fewer terms for each stored cell of a row, a dense product is quicker.
STEPS_A_CURVATURE = 40  # A fit that needs more has left its curvature behind, and gets a new one.

STEPS_A_ROUND = 4  # of the coefficients, between two updates of the sizes
ROUGH_GAIN = 0.05  # of log-likelihood; a step that promises less changes no size
# A size is drawn towards that of its kind, as by this many further coefficients of that size.
# Without it, a table of many weak columns is overfitted.
PULL = 1.5
LARGEST_COMMON_SIZE = 1.0  # as a variance of the log-odds


@dataclass(frozen=True)
class TermBlock:
    """A block holds the neighbouring terms of one effect, and what is expected of them."""

    width: int
    kinds: tuple[str, ...]  # of each shape
    sizes: Floats  # of each shape
    # Shapes are (shapes, width, width). A wide block has none: its terms are independent.
    shapes: Floats | None = None
    # In each row, the coefficient at the second position may not be below that at the first.
    order: Ints = field(default_factory=lambda: np.empty((0, 2), int))

    @cached_property
    def covariance(self) -> Floats:
        assert self.shapes is not None
        return np.tensordot(self.sizes, self.shapes, 1) + LEAST_VARIANCE * np.eye(self.width)

    @cached_property
    def precision(self) -> Floats:
        """This is the inverse of the covariance. Of a wide block, it is only the diagonal."""
        if self.shapes is None:
            return np.full(self.width, 1 / self.sizes[0])
        return Cholesky(self.covariance).inverse()


@dataclass(frozen=True)
class Prior:
    """A prior is the blocks of all terms, in their order."""

    blocks: list[TermBlock]
    # Rows that share a subject, or have unequal weights, say less than as many independent ones.
    design_effect: float = 1.0
    start: Floats | None = None  # parameters near the minimum, if learning has found any

    @cached_property
    def places(self) -> list[slice]:
        """These say where each block stands among a logit's parameters, after the intercept."""
        stops = 1 + np.cumsum([block.width for block in self.blocks])
        return [slice(stop - b.width, stop) for b, stop in zip(self.blocks, stops, strict=True)]

    @cached_property
    def is_joint(self) -> Mask:
        """Mark the intercept and the terms of all blocks but the wide ones."""
        marks = [np.full(block.width, block.shapes is not None) for block in self.blocks]
        return np.concatenate([[True], *marks])

    def times_precision(self, by_logit: Floats) -> Floats:
        product = np.zeros_like(by_logit)
        for block, place in zip(self.blocks, self.places, strict=True):
            multiply = np.multiply if block.shapes is None else np.matmul
            product[:, place] = multiply(by_logit[:, place], block.precision)
        return product

    @cached_property
    def order(self) -> Ints:
        """These are the ordered pairs of all blocks, as positions among the parameters."""
        pairs = zip(self.blocks, self.places, strict=True)
        return np.vstack([block.order + place.start for block, place in pairs])

    def in_exact_order(self, theta: Floats) -> Floats:
        """Remove the rounding error by which a tied coefficient may lie below its neighbour."""
        theta = theta.copy()
        for lower, higher in self.order:
            theta[higher] = max(theta[lower], theta[higher])
        return theta

    def root(self, theta: Floats) -> sparse.csr_array:
        """Return the L for which the penalty of coefficients L u is a ridge on u, of strength 1.

        Coefficients that an order has tied in `theta` are tied in every L u.
        """
        roots = []
        for block, place in zip(self.blocks, self.places, strict=True):
            if block.shapes is None:
                roots.append(sparse.diags_array(block.precision**-0.5))
                continue
            ties = block.order[np.ptp(theta[place][block.order], axis=1) < TIED]
            runs = np.cumsum(~np.isin(np.arange(block.width), ties.max(axis=1))) - 1
            of_runs = np.eye(runs[-1] + 1)[runs]
            root = Cholesky(of_runs.T @ block.precision @ of_runs).whitening_matrix()
            roots.append(of_runs @ root.T)
        return sparse.block_diag(roots, "csr") / np.sqrt(self.design_effect)


class Smoothed(LogLoss):
    """This is the mean log-loss plus the penalty of a prior. The terms are not standardised."""

    def __init__(self, rows: AnyRows, prior: Prior) -> None:
        as_they_are = Scaling(np.zeros(rows.columns), np.ones(rows.columns))
        super().__init__(rows, Penalty(LEARNT), as_they_are)
        self.prior = prior
        self.kernel = quickened(self).kernel
        self.independent_rows = self.n / prior.design_effect

    def at(self, theta: Floats) -> Point:
        loss, gradient = self.total(self.kernel, theta)
        pull = self._pull(theta)
        value = loss / self.n + pull @ theta / 2
        return Point(theta, float(value), gradient.ravel() / self.n + pull)

    def penalty_at(self, theta: Floats) -> float:
        return float(self._pull(theta) @ theta / 2)

    def _pull(self, theta: Floats) -> Floats:
        by_logit = theta.reshape(-1, self.width)
        return self.prior.times_precision(by_logit).ravel() / self.independent_rows

    def curvature(self, theta: Floats) -> Solver:
        return Posterior(self, self.evidence(theta, is_rough=True)).solve

    def evidence(self, theta: Floats, is_rough: bool = False) -> Sums:
        """Sum each logit's curvature: a matrix of the joint terms, and a diagonal of the others."""
        rows = self.rows
        rough = max(ROUGH_ROWS // isqrt(self.strategy.logits), rows.count // ROWS_A_ROUGH_ROW)
        wanted = rough if is_rough else ROWS_FOR_BANDS
        if rows.count > 2 * wanted:
            rows = rows.sample(min(wanted, ROWS_FOR_BANDS))
        beta = theta.reshape(-1, self.width)
        is_joint = self.prior.is_joint
        is_dense = is_joint.all() and rows.cells * TERMS_A_CELL > rows.count * self.width
        sums = rows.total(partial(_curvature_sums, self.strategy, beta, is_joint, bool(is_dense)))
        return tuple(each * self.independent_rows / rows.class_weights.sum() for each in sums)


def _curvature_sums(
    strategy: Strategy, beta: Floats, is_joint: Mask, is_dense: bool, blocks: Iterable[Block]
) -> Sums:
    joint = np.flatnonzero(is_joint[1:])
    matrices = np.zeros((len(beta), 1 + len(joint), 1 + len(joint)))
    diagonals = np.zeros(beta.shape)
    for block in in_pieces(blocks, len(is_joint)) if is_dense else blocks:
        variances = block.weighted(strategy.likelihood.variances(block.logits(beta)))
        # A softmax has one logit more than it needs, which hides a share of each one's curvature.
        variances *= len(beta) / (strategy.classes - 1)
        if not is_joint.all():
            diagonals[:, 1:] += variances @ squared(block.X)
            block = replace(block, X=block.X[:, joint], split=None)
        if is_dense:
            block = replace(block, X=block.X.toarray())
        gram = gram_of(block, np.zeros(len(joint)), np.float32)
        for matrix, of_logit in zip(matrices, variances, strict=True):
            matrix += gram(of_logit)
    return matrices, diagonals


class Posterior:
    """This is the normal approximation to what the prior and the rows say of the coefficients.

    It leaves out the covariances between classes, and those of a wide block's terms.
    """

    def __init__(self, objective: Smoothed, evidence: Sums) -> None:
        self.objective = objective
        self.prior = prior = objective.prior
        matrices, diagonals = evidence
        matrices, self._diagonals = matrices.copy(), diagonals.copy()
        position = np.cumsum(prior.is_joint) - 1
        self._joint_places = []
        for block, place in zip(prior.blocks, prior.places, strict=True):
            joint = slice(position[place.start], position[place.start] + block.width)
            self._joint_places.append(joint)
            if block.shapes is None:
                self._diagonals[:, place] += block.precision
            else:
                matrices[:, joint, joint] += block.precision
        self._factors = [Cholesky(matrix) for matrix in matrices]

    def solve(self, gradient: Floats) -> Floats:
        """Divide a gradient of the objective by its curvature."""
        is_joint = self.prior.is_joint
        steps = gradient.reshape(len(self._factors), -1) * self.objective.independent_rows
        steps[:, ~is_joint] /= self._diagonals[:, ~is_joint]
        for step, factor in zip(steps, self._factors, strict=True):
            step[is_joint] = factor.solve(step[is_joint])
        return steps.ravel()

    @cached_property
    def covariances(self) -> list[Floats]:
        """Give each block's covariance for each logit. Of a wide block, it is only the diagonal."""
        roots = [factor.whitening_matrix() for factor in self._factors]
        covariances = []
        places = zip(self.prior.blocks, self.prior.places, self._joint_places, strict=True)
        for block, place, joint in places:
            if block.shapes is None:
                covariances.append(1 / self._diagonals[:, place])
            else:
                parts = [root[joint.start :, joint] for root in roots]
                covariances.append(np.array([part.T @ part for part in parts]))
        return covariances


def learn_sizes(rows: AnyRows, prior: Prior, rounds: Iterable[bool]) -> Prior:
    """Improve the coefficients and the sizes in turn. A true round renews the curvature."""
    theta = prior.start if prior.start is not None else _base_rates(rows)
    for renews_curvature in rounds:
        objective = Smoothed(rows, prior)
        if renews_curvature:
            evidence = objective.evidence(theta, is_rough=True)
        posterior = Posterior(objective, evidence)
        least_gain = ROUGH_GAIN / objective.independent_rows
        steps = _steps(objective, objective.at(theta), posterior.solve, least_gain)
        for point in islice(steps, STEPS_A_ROUND):
            theta = point.theta
        prior = replace(prior, blocks=_with_better_sizes(posterior, theta), start=theta)
    return prior


def _base_rates(rows: AnyRows) -> Floats:
    """Return the parameters of the model that has only intercepts."""
    beta = np.zeros((rows.strategy.logits, 1 + rows.columns))
    log_weights = np.log(rows.class_weights + 0.5)
    beta[:, 0] = (log_weights - log_weights[0])[-len(beta) :]
    return beta.ravel()


def _with_better_sizes(posterior: Posterior, theta: Floats) -> list[TermBlock]:
    """Set each size to its shape's sum of squares over the degrees of freedom that it has used."""
    prior = posterior.prior
    strategy = posterior.objective.strategy
    by_logit = theta.reshape(strategy.logits, -1)
    pulls = prior.times_precision(by_logit)
    squares, freedoms = [], []
    for block, place, left in zip(prior.blocks, prior.places, posterior.covariances, strict=True):
        left, pull, precision = left.mean(axis=0), pulls[:, place], block.precision
        if block.shapes is None:
            squares.append(np.array([np.sum(pull**2)]))
            freedoms.append(np.array([np.sum(precision - precision**2 * left)]))
        else:
            squares.append(np.tensordot(block.shapes, pull.T @ pull))
            freedoms.append(np.tensordot(block.shapes, precision - precision @ left @ precision))
    sizes = np.concatenate([block.sizes for block in prior.blocks])
    kinds = np.concatenate([block.kinds for block in prior.blocks])
    square = sizes**2 * np.concatenate(squares)
    freedom = sizes * np.concatenate(freedoms).clip(0) * (strategy.classes - 1)
    for kind in set(kinds):
        is_kind = kinds == kind
        own = (square[is_kind] + 1e-12) / (freedom[is_kind] + 1e-9)
        common = np.exp(np.average(np.log(own), weights=freedom[is_kind] + 1e-9))
        common = min(common, LARGEST_COMMON_SIZE)
        sizes[is_kind] = (square[is_kind] + PULL * common) / (freedom[is_kind] + PULL)
    by_block = np.split(sizes, np.cumsum([len(block.sizes) for block in prior.blocks])[:-1])
    return [replace(block, sizes=own) for block, own in zip(prior.blocks, by_block, strict=True)]


def descend(objective: Smoothed, theta: Floats, tolerance: float) -> Iterator[Point]:
    """Yield points until the minimum is reached, with every ordered pair in its order."""
    point = objective.at(theta)
    yield point
    if objective.prior.start is not None:
        point = objective.at(objective.prior.start)
        yield point
    least_gain = tolerance * point.value
    steps_taken = STEPS_A_CURVATURE
    while True:
        if steps_taken == STEPS_A_CURVATURE:
            curvature = objective.curvature(point.theta)
        solve, is_settled = curvature, True
        if len(objective.prior.order):
            step, solve = _ordered_step(objective.prior.order, point, curvature)
            is_settled = abs(float(point.gradient @ step)) <= 4 * least_gain
            point = objective.at(point.theta + step)
            yield point
        steps_taken = 0
        for point in islice(_steps(objective, point, solve, least_gain), STEPS_A_CURVATURE):  # noqa: B020
            steps_taken += 1
            yield point
        if steps_taken == 0 and is_settled:
            return
        if steps_taken < STEPS_A_CURVATURE and not len(objective.prior.order):
            return


def _steps(objective: Smoothed, point: Point, solve: Solver, least_gain: float) -> Iterator[Point]:
    """Yield the points of L-BFGS, until a step promises less than `least_gain`."""
    history = LbfgsHistory(objective, solve)
    while True:
        step, slope = history.step(point)
        if not -slope / 2 > least_gain:
            return
        point = history.advance(point, step, slope)
        yield point


def _ordered_step(order: Ints, point: Point, solve: Solver) -> tuple[Floats, Solver]:
    """Return Newton's step within the order, and a solver whose steps keep that step's ties.

    Each tie pushes its two coefficients apart with a force that is never negative.
    """
    signs = np.tile([-1.0, 1.0], len(order))
    places = np.repeat(np.arange(len(order)), 2), order.ravel()
    rises = sparse.csr_array((signs, places), (len(order), len(point.theta)))
    moves = np.array([solve(rise) for rise in rises.toarray()])  # by a unit of each force
    coupling = rises @ moves.T
    free_step = -solve(point.gradient)
    forces = least_forces(coupling, rises @ (point.theta + free_step))
    tied = np.flatnonzero(forces)
    if len(tied) == 0:
        return free_step, solve
    ties = Cholesky(coupling[np.ix_(tied, tied)])
    tied_rises, tied_moves = rises[tied], moves[tied]

    def solve_with_ties(gradient: Floats) -> Floats:
        step = solve(gradient)
        return step - ties.solve(tied_rises @ step) @ tied_moves

    return free_step + forces @ moves, solve_with_ties


def least_forces(coupling: Floats, rises: Floats) -> Floats:
    """Find the least forces f >= 0 that leave no rise in `rises + coupling @ f` negative.

    This is Lawson and Hanson's method: tie the worst pair, and free any tie that would pull.
    """
    forces = np.zeros(len(rises))
    for _ in range(3 * len(rises)):
        shortfall = np.where(forces > 0, 0.0, -(rises + coupling @ forces))
        if shortfall.max() <= 1e-11:
            break
        tied = np.append(np.flatnonzero(forces), shortfall.argmax())
        while len(tied):
            wanted = -Cholesky(coupling[np.ix_(tied, tied)]).solve(rises[tied])
            if (wanted > 0).all():
                forces[tied] = wanted
                break
            # Go towards the wanted forces until the first of them reaches zero.
            pulling = np.flatnonzero(wanted <= 0)
            shares = forces[tied[pulling]] / (forces[tied[pulling]] - wanted[pulling] + 1e-300)
            forces[tied] += shares.min() * (wanted - forces[tied])
            forces[tied[pulling[shares.argmin()]]] = 0.0
            tied = np.delete(tied, pulling[shares.argmin()])
    return forces
