"""Data are separated if some direction predicts some rows ever better and no row worse.

Then no maximum-likelihood estimate exists (Albert and Anderson, 1984). The test starts from an
unpenalised fit that has gone as far as it can, and has three steps.

1. If the fit puts every row on the right side, the separation is complete.
2. A row that the fit still doubts cannot be separated. So a separating direction must leave all
   such rows as they are. Few directions do, if any: they are the candidates.
3. All mixtures of the candidates are searched. If one helps some of the other rows and harms
   none, there is quasi-separation.

A rival is a wrong answer for a row. The fit has ruled a rival out if it gives it next to no
probability. A row is doubted if it has a rival that is not ruled out.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from logitlab.arrays import Floats, Ints, Mask
from logitlab.model.fast.gram import gram_of
from logitlab.model.linalg import Cholesky
from logitlab.model.objective import LogLoss
from logitlab.model.rows import Block, Sums, in_pieces
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Strategy

# A row is surely on the right side if its rivals have less than half of the probability. The
# limit is a little lower, so that rounding cannot put a tie on the right side.
NEARLY_HALF = 0.499
# A separated row's rival ends far below this log-probability. A row that is merely easy may do
# so too, which costs step 3 time and does not change its answer.
RULED_OUT = np.log(1e-4)
# This log-probability is two in a billion, which a finite estimate seldom gives to any rival.
IMPOSSIBLE = -20.0
MARGIN_ROUNDING = 1e-8  # a margin below this share of its row's length is rounding error
NEVER = -1e4  # a score that gives a class a probability of exactly 0

# These limits tell zero from rounding error. Float64 has sixteen digits, and sums lose a few.
CONSTANT_VARIANCE = 1e-13  # as a share of a column's squared mean
FLAT_CURVATURE = 1e-12  # as a share of the Hessian's largest eigenvalue
ZERO_EIGENVALUE = 1e-13  # as a share of the largest eigenvalue of the margins
LEAST_MARGIN = 1e-7  # between vectors of unit length
LEAST_MOVEMENT = 1e-6  # of a coefficient, along a direction of unit length
LEAST_SHARE = 1e-5  # of a line in a mixture; a smaller one may only make up for rounding error
PRICE_OF_SHARES = 1e-6  # It keeps huge shares from magnifying rounding error into a line.
DISTINCT_DIGITS = 9  # lines of margins that agree this far are searched as one


@dataclass(frozen=True)
class Separation:
    """`probable` is for a model too large to test, whose fit rules classes out altogether."""

    kind: Literal["complete", "quasi", "probable"]
    rows: int = 0  # those whose true class is predicted perfectly
    columns: tuple[int, ...] = ()  # under quasi-separation, those with no finite estimate


def find_separation(objective: LogLoss, theta: Floats) -> Separation | None:
    """Test for separation, given the end of an unpenalised fit."""
    maybe_wrong, ruled_out, impossible, doubted, doubted_sums = objective.total(_survey, theta)
    if not maybe_wrong:
        return Separation("complete", objective.rows.count)
    if not ruled_out:
        return None
    if not objective.has_room_for_hessian:
        return Separation("probable") if impossible else None
    return _quasi_separation(objective, theta, doubted_sums / doubted)


def _quasi_separation(objective: LogLoss, theta: Floats, doubted_mean: Floats) -> Separation | None:
    """Take steps 2 and 3."""
    (hessian,) = objective.total(_doubted_hessian, theta, doubted_mean)
    scaling, candidates = _candidate_directions(objective, hessian, doubted_mean)
    if not candidates.size:
        return None

    margins_by_block, rows_by_block = objective.total(
        _ruled_out_margins, theta, scaling, candidates
    )
    margins = np.vstack(margins_by_block)
    if not len(margins):
        return None

    # The fit has been running along a separating direction, if there is one.
    fitted = scaling.from_units(objective.inner.to_units(theta)).ravel()
    is_separated = _separable(margins, guess=candidates.T @ fitted)
    if not is_separated.any():
        return None

    separated_rows = np.concatenate(rows_by_block)[is_separated]
    directions = candidates @ _separating_span(margins, is_separated)
    return Separation(
        "quasi",
        rows=_count_perfect_rows(separated_rows, rivals_a_row=objective.strategy.classes - 1),
        columns=_moved_columns(directions, objective.width),
    )


def _candidate_directions(
    objective: LogLoss, hessian: Floats, doubted_mean: Floats
) -> tuple[Scaling, Floats]:
    """Find the directions in which the doubted rows' Hessian is flat, and the scaling they use.

    The columns are scaled by the doubted rows alone, so that an outlier elsewhere hides nothing.
    A column that is constant among those rows keeps the scale that it had in the fit.
    """
    diagonal = hessian.diagonal().reshape(-1, objective.width).mean(axis=0)
    weight = diagonal[0]
    variances = diagonal[1:] / weight
    is_constant = variances <= CONSTANT_VARIANCE * doubted_mean**2
    scale = np.where(is_constant, objective.scaling.scale, np.sqrt(variances))
    scaling = Scaling(doubted_mean, scale)

    divisors = np.tile(scaling.divisors, objective.strategy.logits)
    return scaling, _flat_directions(hessian / np.outer(divisors, divisors) / weight)


def _flat_directions(hessian: Floats) -> Floats:
    """Give orthonormal columns that span the directions without curvature.

    A rare level that separates is flat by itself. Often nothing else is, and a Cholesky factor
    shows that at a tenth of the cost of eigenvectors.
    """
    diagonal = hessian.diagonal()
    is_flat_alone = diagonal < FLAT_CURVATURE
    others = np.flatnonzero(~is_flat_alone)
    least_curvature = Cholesky(hessian[np.ix_(others, others)]).least_eigenvalue()
    # The trace is at least the largest eigenvalue.
    if least_curvature * diagonal[others].min() > FLAT_CURVATURE * max(1.0, diagonal.sum()):
        return np.eye(len(hessian))[:, is_flat_alone]
    curvatures, directions = np.linalg.eigh(hessian)
    return directions[:, curvatures < FLAT_CURVATURE * max(1.0, curvatures[-1])]


def _separable(margins: Floats, guess: Floats) -> Mask:
    """Find the most lines of `margins @ u` that some u makes positive, with none negative."""
    margins = margins / np.linalg.norm(margins, axis=1, keepdims=True)
    if (margins @ guess > LEAST_MARGIN * np.linalg.norm(guess)).all():
        return np.ones(len(margins), bool)
    _, firsts, positions = np.unique(
        margins.round(DISTINCT_DIGITS), axis=0, return_index=True, return_inverse=True
    )
    return _never_cancelled(margins[firsts])[positions]


def _never_cancelled(lines: Floats) -> Mask:
    """Mark the lines that are in no mixture which comes to zero.

    If lines cancel, a u that raises one of them lowers another, so u may move none. That leaves
    fewer directions, in which the search is repeated. Where none cancel, one u raises them all.
    A linear programme could say the same, but fails on lines that cancel only up to rounding.
    """
    is_separable = np.zeros(len(lines), bool)
    positions = np.arange(len(lines))  # of the lines that are still undecided
    while len(lines):
        is_raised, is_cancelled = _raised_or_cancelled(lines)
        is_separable[positions[is_raised]] = True
        _, lengths, directions = np.linalg.svd(lines[is_cancelled], full_matrices=False)
        barred = directions[lengths > LEAST_MOVEMENT]
        lines = lines - lines @ barred.T @ barred
        is_left = ~is_raised & ~is_cancelled & (np.linalg.norm(lines, axis=1) > LEAST_MOVEMENT)
        lines, positions = lines[is_left], positions[is_left]
    return is_separable


def _raised_or_cancelled(lines: Floats) -> tuple[Mask, Mask]:
    """Mark some lines that one u raises while it lowers none, or else some lines that cancel.

    The mixture that is nearest to zero is such a u, unless it is zero. If it lowered a line, more
    of that line would bring it nearer. With some of every line in it, it decides many at once.
    """
    from scipy.optimize import nnls  # slow to import, and seldom needed

    ones, no_line = np.ones(len(lines)), np.zeros(len(lines), bool)
    system = np.vstack([lines.T, PRICE_OF_SHARES * ones])
    shares = 1 + nnls(system, np.append(-lines.sum(axis=0), 0.0))[0]
    u = shares @ lines
    if np.linalg.norm(u) < LEAST_MARGIN * shares.max():
        return no_line, shares > LEAST_SHARE * shares.max()
    margins = lines @ u
    is_raised = margins > max(LEAST_MARGIN * np.linalg.norm(u), -margins.min() / LEAST_SHARE)
    if is_raised.any():
        return is_raised, no_line

    # Rounding has blurred that answer. Shares that add up to 1 are surer, but decide fewer lines.
    shares, distance = nnls(np.vstack([lines.T, ones]), np.append(np.zeros_like(u), 1.0))
    return (~no_line, no_line) if distance > LEAST_MARGIN else (no_line, shares > LEAST_SHARE)


def _separating_span(margins: Floats, is_separated: Mask) -> Floats:
    """Span, in columns, the mixtures of candidates that move separated lines and no others.

    Starting from those that move any line leaves out aliased columns, which move none at all.
    """
    move_any = _row_space(margins).T
    move_unseparated = _row_space(margins[~is_separated])
    return move_any - move_unseparated.T @ (move_unseparated @ move_any)


def _row_space(matrix: Floats) -> Floats:
    """Give orthonormal rows that span the rows of the matrix."""
    values, vectors = np.linalg.eigh(matrix.T @ matrix)
    return vectors[:, values > ZERO_EIGENVALUE * values.max(initial=0.0)].T


def _count_perfect_rows(separated_rows: Ints, rivals_a_row: int) -> int:
    """A row is listed once for each rival that it escapes, and is perfect if it escapes all."""
    _, escaped = np.unique(separated_rows, return_counts=True)
    return int((escaped == rivals_a_row).sum())


def _moved_columns(directions: Floats, width: int) -> tuple[int, ...]:
    """Number the columns of X whose coefficient any direction moves, in any logit."""
    by_logit = np.abs(directions).reshape(-1, width, directions.shape[1])
    movement = by_logit.max(axis=(0, 2))[1:]
    return tuple(np.flatnonzero(movement > LEAST_MOVEMENT).tolist())


def _rivals(strategy: Strategy, beta: Floats, block: Block) -> Floats:
    """Give the log-probability of each wrong answer, as (classes, rows).

    A true answer and a row without weight get NaN, which passes no comparison.
    """
    log_p = strategy.log_probabilities(block.logits(beta))
    log_p[block.y, np.arange(len(block.y))] = np.nan
    return np.where(block.weights > 0, log_p, np.nan)


def _survey(strategy: Strategy, beta: Floats, blocks: Iterable[Block]) -> Sums:
    """Count four kinds of row, and sum the doubted rows of X.

    The kinds may be on the wrong side, have a ruled-out rival, have an impossible one, and are
    doubted.
    """
    counts = np.zeros(4)
    doubted_sums = np.zeros(beta.shape[1] - 1)
    for block in blocks:
        rivals = _rivals(strategy, beta, block)
        doubted = (rivals >= RULED_OUT).any(axis=0)
        kinds_of_row = [
            np.nansum(np.exp(rivals), axis=0) > NEARLY_HALF,
            (rivals < RULED_OUT).any(axis=0),
            (rivals < IMPOSSIBLE).any(axis=0),
            doubted,
        ]
        counts += np.sum(kinds_of_row, axis=1)
        doubted_sums += doubted.astype(float) @ block.X
    return (*counts, doubted_sums)


def _doubted_hessian(
    strategy: Strategy, beta: Floats, centre: Floats, blocks: Iterable[Block]
) -> Sums:
    """Sum the Hessian as if ruled-out rivals were impossible and all other answers were tied.

    It is zero in just those directions that change no doubted row's odds against such a rival.
    """
    likelihood = strategy.likelihood
    H = np.zeros((beta.size, beta.size))
    for block in blocks:
        scores = np.where(_rivals(strategy, beta, block) < RULED_OUT, NEVER, 0.0)
        z = likelihood.by_class.T @ (scores - scores[0])
        likelihood.add_hessian(H, z, block.weights, gram_of(block, centre))
    return (H,)


def _ruled_out_margins(
    strategy: Strategy, beta: Floats, scaling: Scaling, directions: Floats, blocks: Iterable[Block]
) -> tuple[list[Floats], list[Ints]]:
    """List how far each direction moves a true answer ahead of a rival that is ruled out.

    There is a line of margins for each pair of a row and a rival that some direction moves. The
    second list holds the number of each line's row.
    """
    margins: list[Floats] = [np.empty((0, directions.shape[1]))]
    row_numbers: list[Ints] = [np.empty(0, int)]
    by_class = np.tensordot(strategy.likelihood.by_class, directions.reshape(*beta.shape, -1), 1)
    for block in in_pieces(blocks, beta.shape[1]):
        is_ruled_out = _rivals(strategy, beta, block) < RULED_OUT
        rows = np.flatnonzero(is_ruled_out.any(axis=0))
        if not len(rows):
            continue
        A = scaling.standardised(block.X[rows])
        moves = A @ by_class  # (classes, rows, directions)
        rivals, places = np.nonzero(is_ruled_out[:, rows])
        lines = moves[block.y[rows[places]], places] - moves[rivals, places]
        row_lengths = np.linalg.norm(A, axis=1, keepdims=True)[places]
        lines[np.abs(lines) < MARGIN_ROUNDING * row_lengths] = 0.0
        is_moved = lines.any(axis=1)
        margins.append(lines[is_moved])
        row_numbers.append(block.row_numbers()[rows[places[is_moved]]])
    return margins, row_numbers
