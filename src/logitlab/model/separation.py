"""Separation: a direction in which some rows are predicted ever better and none worse.

Then no maximum-likelihood estimate exists (Albert and Anderson, 1984). The test starts from an
unpenalised fit that has gone as far as it can. A row that the fit still doubts cannot be
separated, so a separating direction must leave all such rows' logits unchanged. Few directions
do, if any, and a linear programme searches them exactly.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints, Mask, dense
from logitlab.model.curvature import fits_exactly
from logitlab.model.kernels import Gram
from logitlab.model.losses import log_sigmoid, log_softmax
from logitlab.model.objective import Objective
from logitlab.model.products import column_sums, logits
from logitlab.model.rows import Block, Sums
from logitlab.model.strategies import Strategy

DOUBT = np.log(1e-4)  # a wrong class with this log-probability, or more, is not ruled out


@dataclass(frozen=True)
class Separation:
    """`probable` is for a model too large to test, whose fit rules classes out altogether."""

    kind: Literal["complete", "quasi", "probable"]
    rows: int = 0  # those whose own class is predicted perfectly
    columns: tuple[int, ...] = ()  # under quasi-separation, those with no finite estimate


def find_separation(objective: Objective, theta: Floats) -> Separation | None:
    unsure, sure, certain, weight, sums = objective.total(_survey, theta)
    if not unsure.all():
        return Separation("complete", objective.rows.count)
    if not sure.any():
        return None
    if not fits_exactly(objective):
        return Separation("probable") if certain.any() else None
    found = (_quasi(objective, theta, k, sums[k] / weight[k]) for k in map(int, sure.nonzero()[0]))
    return next(filter(None, found), None)


def _rivals(strategy: Strategy, beta: Floats, block: Block) -> Floats:
    """The log-probability of each wrong answer, and NaN where there is none."""
    z = logits(block.X, beta[block.models])
    if strategy.joint:
        log_p = log_softmax(z)
        log_p[block.target[0], np.arange(z.shape[1])] = np.nan
    else:
        log_p = log_sigmoid(z * block.target)
    return log_p if block.weight is None else np.where(block.weight > 0, log_p, np.nan)


def _survey(strategy: Strategy, beta: Floats, blocks: Iterable[Block]) -> Sums:
    """For each problem: rows by how sure the fit is, and the sum of the doubted ones."""
    counts, sums = np.zeros((4, strategy.problems)), np.zeros((strategy.problems, len(beta.T) - 1))
    for block in blocks:
        log_p = _rivals(strategy, beta, block)
        tests = np.array([log_p > -np.log(2.001), log_p < DOUBT, log_p < -20, log_p >= DOUBT])
        if strategy.joint:  # the own class must have over half, whatever the rivals' shares
            tests[0, 0] = np.nansum(np.exp(log_p), axis=0) > 0.499
            tests = tests.max(axis=1, keepdims=True)
        counts[:, block.models] += tests.sum(axis=2)
        sums[block.models] += column_sums(tests[3].astype(float), block.X)
    return (*counts, sums)


def _quasi(objective: Objective, theta: Floats, problem: int, centre: Floats) -> Separation | None:
    # Centred and scaled by the doubted rows alone, so that an outlier elsewhere hides nothing.
    gram = objective.total(_doubted_gram, theta, centre)[0][problem]
    squares = gram.diagonal().reshape(-1, objective.width).mean(axis=0)
    constant = squares <= 1e-13 * squares[0] * np.append(0, centre) ** 2
    spread = np.where(constant, objective.scaling.divisors**2, squares / squares[0])
    scale = np.tile(np.sqrt(spread), objective.size // objective.width)
    values, vectors = np.linalg.eigh(gram / np.outer(scale, scale) / squares[0])
    null = vectors[:, values < 1e-12 * max(1.0, values[-1])]
    if not null.size:
        return None

    margins, rows = objective.total(_margins, theta, problem, centre, scale, null)
    M, rows = np.vstack(margins), np.concatenate(rows)
    if not len(M):
        return None
    beta = objective.inner.to_units(theta[problem])
    beta[:, 0] += beta[:, 1:] @ centre
    separated = _separable(M, guess=null.T @ (beta.ravel() * scale))
    if not separated.any():
        return None
    # Directions that move separated rows and no others. An aliased column moves none at all.
    free = _row_space(M).T
    free = free - _row_space(M[~separated]).T @ (_row_space(M[~separated]) @ free)
    moved = np.abs(null @ free).reshape(-1, objective.width, free.shape[1]).max(axis=(0, 2))
    rivals = objective.strategy.classes - 1 if objective.strategy.joint else 1
    perfect = (np.unique(rows[separated], return_counts=True)[1] == rivals).sum()
    return Separation("quasi", int(perfect), tuple(np.flatnonzero(moved[1:] > 1e-6).tolist()))


def _doubted_gram(
    strategy: Strategy, beta: Floats, centre: Floats, blocks: Iterable[Block]
) -> Sums:
    """The Hessian, had the fit ruled out the sure classes and been undecided on the rest."""
    H = strategy.family.zero_hessian(beta.shape[1])
    for block in blocks:
        z = np.where(_rivals(strategy, beta, block) < DOUBT, -np.inf, 0.0)
        strategy.family.add_hessian(H, block, z, Gram(block.X, centre))
    return (H,)


def _margins(
    strategy: Strategy,
    beta: Floats,
    problem: int,
    centre: Floats,
    scale: Floats,
    null: Floats,
    blocks: Iterable[Block],
) -> Sums:
    """How each null direction moves a row's own class away from a sure rival, if any does."""
    width = beta.shape[1]
    by_logit = null.reshape(-1, width, null.shape[1])
    margins, rows = [np.empty((0, null.shape[1]))], [np.empty(0, int)]
    for block in blocks:
        sure = _rivals(strategy, beta, block) < DOUBT
        for i, model in enumerate(np.arange(len(beta))[block.models]):
            if not strategy.joint and model != problem:
                continue
            chosen = np.flatnonzero(sure[i])
            A = np.c_[np.ones(len(chosen)), dense(block.X[chosen]) - centre] / scale[:width]
            if strategy.joint:
                M, own = -A @ by_logit[i], block.target[0, chosen]
                for k in range(len(beta)):
                    M[own == k] += A[own == k] @ by_logit[k]
            else:
                M = -block.target[i, chosen, None] * (A @ null)
            M[np.abs(M) < 1e-8 * np.linalg.norm(A, axis=1, keepdims=True)] = 0.0
            margins.append(M[M.any(axis=1)])
            rows.append(_numbers(block)[chosen][M.any(axis=1)])
    return margins, rows


def _numbers(block: Block) -> Ints:
    rows = block.rows
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def _separable(M: Floats, guess: Floats) -> Mask:
    """The most rows for which some u makes M u positive, with none negative."""
    M = M / np.linalg.norm(M, axis=1, keepdims=True)
    if (M @ guess > 1e-7 * np.linalg.norm(guess)).all():
        return np.ones(len(M), bool)
    from scipy.optimize import linprog

    M, where = np.unique(M.round(9), axis=0, return_inverse=True)
    rows, directions = M.shape
    solution = linprog(  # maximise sum(t), where M u >= t and 0 <= t <= 1
        np.r_[np.zeros(directions), -np.ones(rows)],
        A_ub=sparse.hstack([sparse.csr_array(-M), sparse.eye_array(rows)]),
        b_ub=np.zeros(rows),
        bounds=[(-1e6, 1e6)] * directions + [(0, 1)] * rows,
    )
    return (solution.x[directions:] > 0.5)[where]


def _row_space(M: Floats) -> Floats:
    values, vectors = np.linalg.eigh(M.T @ M)
    return vectors[:, values > 1e-13 * values.max(initial=0.0)].T
