"""Data are separated if some direction predicts some rows ever better and no row worse.

Then no maximum-likelihood estimate exists (Albert and Anderson, 1984). The test starts from an
unpenalised fit that has gone as far as it can, and has three steps.

1. If the fit puts every row on the right side, the separation is complete.
2. A row that the fit still doubts cannot be separated. So a separating direction must leave all
   such rows as they are. Few directions do, if any: they are the candidates.
3. A linear programme searches the candidates exactly. If it finds one that helps some of the
   other rows and harms none, there is quasi-separation.

`kernels/rivals.py` makes the passes over the rows, and explains "rival" and "doubted".
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints, Mask
from logitlab.model.curvature import fits_exactly
from logitlab.model.kernels.rivals import Survey, doubted_hessian, ruled_out_margins, survey
from logitlab.model.linalg import Cholesky
from logitlab.model.objective import Objective
from logitlab.model.scaling import Scaling

# These limits tell zero from rounding error. Float64 has sixteen digits, and sums lose a few.
CONSTANT_VARIANCE = 1e-13  # as a share of a column's squared mean
FLAT_CURVATURE = 1e-12  # as a share of the Hessian's largest eigenvalue
ZERO_EIGENVALUE = 1e-13  # as a share of the largest eigenvalue of the margins
LEAST_MARGIN = 1e-7  # between vectors of unit length
LEAST_MOVEMENT = 1e-6  # of a coefficient, along a direction of unit length
DISTINCT_DIGITS = 9  # margins that agree this far are one constraint of the linear programme

LONGEST_DIRECTION = 1e6  # so that the programme cannot magnify rounding error into a margin


@dataclass(frozen=True)
class Separation:
    """`probable` is for a model too large to test, whose fit rules classes out altogether."""

    kind: Literal["complete", "quasi", "probable"]
    rows: int = 0  # those whose true class is predicted perfectly
    columns: tuple[int, ...] = ()  # under quasi-separation, those with no finite estimate


def find_separation(objective: Objective, theta: Floats) -> Separation | None:
    """Test for separation, given the end of an unpenalised fit."""
    rows = Survey(*objective.total(survey, theta))
    if not rows.maybe_wrong.all():
        return Separation("complete", objective.rows.count)
    if not rows.with_ruled_out_rival.any():
        return None
    if not fits_exactly(objective):
        return Separation("probable") if rows.with_impossible_rival.any() else None
    for problem in np.flatnonzero(rows.with_ruled_out_rival).tolist():
        doubted_mean = rows.doubted_sums[problem] / rows.doubted[problem]
        separation = _quasi_separation(objective, theta, problem, doubted_mean)
        if separation:
            return separation
    return None


def _quasi_separation(
    objective: Objective, theta: Floats, problem: int, doubted_mean: Floats
) -> Separation | None:
    """Take steps 2 and 3 for one problem."""
    (hessians,) = objective.total(doubted_hessian, theta, doubted_mean)
    scaling, candidates = _candidate_directions(objective, hessians[problem], doubted_mean)
    if not candidates.size:
        return None

    margins_by_block, rows_by_block = objective.total(
        ruled_out_margins, theta, problem, scaling, candidates
    )
    margins = np.vstack(margins_by_block)
    if not len(margins):
        return None

    # The fit has been running along a separating direction, if there is one.
    fitted = scaling.from_units(objective.inner.to_units(theta[problem])).ravel()
    is_separated = _separable(margins, guess=candidates.T @ fitted)
    if not is_separated.any():
        return None

    separated_rows = np.concatenate(rows_by_block)[is_separated]
    directions = candidates @ _separating_span(margins, is_separated)
    return Separation(
        "quasi",
        rows=_count_perfect_rows(separated_rows, rivals_a_row=objective.family.outcomes - 1),
        columns=_moved_columns(directions, objective.width),
    )


def _candidate_directions(
    objective: Objective, hessian: Floats, doubted_mean: Floats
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

    divisors = np.tile(scaling.divisors, objective.family.logits_a_problem)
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
    distinct, positions = np.unique(margins.round(DISTINCT_DIGITS), axis=0, return_inverse=True)
    return _separable_by_linear_programme(distinct)[positions]


def _separable_by_linear_programme(margins: Floats) -> Mask:
    """Maximise sum(t) over u and t, where margins @ u >= t and 0 <= t <= 1.

    A longer u raises any positive margin to 1, so each t ends as either 0 or 1.
    """
    from scipy.optimize import linprog  # slow to import, and seldom needed

    lines, directions = margins.shape
    solution = linprog(
        c=np.r_[np.zeros(directions), -np.ones(lines)],
        A_ub=sparse.hstack([sparse.csr_array(-margins), sparse.eye_array(lines)]),
        b_ub=np.zeros(lines),
        bounds=[(-LONGEST_DIRECTION, LONGEST_DIRECTION)] * directions + [(0, 1)] * lines,
    )
    t = solution.x[directions:]
    return t > 0.5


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
