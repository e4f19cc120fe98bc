"""These kernels serve the test for separation. They sort rows by how sure the fit is of them.

A rival is a wrong answer for a row. The fit has ruled a rival out if it gives it next to no
probability. A row is doubted if it has a rival that is not ruled out.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from logitlab.arrays import Floats, Ints, Mask
from logitlab.model.blocks import Block, Sums
from logitlab.model.families import Family
from logitlab.model.kernels.gram import gram_of
from logitlab.model.products import column_sums
from logitlab.model.scaling import Scaling
from logitlab.model.split_matrix import CELLS_AT_ONCE
from logitlab.model.strategies import Strategy

# A row is surely on the right side if its rivals have less than half of the probability. The
# limit is a little lower, so that rounding cannot put a tie on the right side.
NEARLY_HALF = 0.499
# A separated row's rival ends far below this log-probability. A row that is merely easy may do
# so too, which costs the linear programme time and does not change its answer.
RULED_OUT = np.log(1e-4)
# This log-probability is two in a billion, which a finite estimate seldom gives to any rival.
IMPOSSIBLE = -20.0
MARGIN_ROUNDING = 1e-8  # a margin below this share of its row's length is rounding error


class Survey(NamedTuple):
    """The first four fields count rows, for each problem."""

    maybe_wrong: Floats  # rows that are not surely on the right side
    with_ruled_out_rival: Floats
    with_impossible_rival: Floats
    doubted: Floats
    doubted_sums: Floats  # the sum of the doubted rows of X, (problems, columns)


def survey(strategy: Strategy, beta: Floats, blocks: Iterable[Block]) -> Sums:
    """Sum the fields of a `Survey`."""
    family = strategy.family
    counts = np.zeros((4, family.problems))
    doubted_sums = np.zeros((family.problems, beta.shape[1] - 1))
    for block in blocks:
        rivals = _rival_log_probabilities(family, beta, block)
        doubted = _for_any_rival(family, rivals >= RULED_OUT)
        kinds_of_row = [
            family.chance_of_error_exceeds(rivals, NEARLY_HALF),
            _for_any_rival(family, rivals < RULED_OUT),
            _for_any_rival(family, rivals < IMPOSSIBLE),
            doubted,
        ]
        counts[:, block.models] += np.sum(kinds_of_row, axis=2)
        doubted_sums[block.models] += column_sums(doubted.astype(float), block.X)
    return (*counts, doubted_sums)


def doubted_hessian(
    strategy: Strategy, beta: Floats, centre: Floats, blocks: Iterable[Block]
) -> tuple[Floats]:
    """Sum the Hessian as if ruled-out rivals were impossible and all other answers were tied.

    It is zero in just those directions that change no doubted row's odds against such a rival.
    """
    family = strategy.family
    H = family.zero_hessian(beta.shape[1])
    for block in blocks:
        ruled_out = _rival_log_probabilities(family, beta, block) < RULED_OUT
        z = np.where(ruled_out, -np.inf, 0.0)
        family.add_hessian(H, block, z, gram_of(block, centre))
    return (H,)


def ruled_out_margins(
    strategy: Strategy,
    beta: Floats,
    problem: int,
    scaling: Scaling,
    directions: Floats,
    blocks: Iterable[Block],
) -> tuple[list[Floats], list[Ints]]:
    """List how far each direction moves a true answer ahead of a rival that is ruled out.

    There is a line of margins for each pair of a row and a rival that some direction moves. The
    second list holds the number of each line's row.
    """
    family = strategy.family
    margins: list[Floats] = [np.empty((0, directions.shape[1]))]
    row_numbers: list[Ints] = [np.empty(0, int)]
    rows_at_once = max(1, CELLS_AT_ONCE // beta.shape[1])
    for block in blocks:
        ruled_out = _rival_log_probabilities(family, beta, block) < RULED_OUT
        for position, logit in enumerate(np.arange(family.logits)[block.models]):
            if logit // family.logits_a_problem != problem:
                continue
            all_rows = np.flatnonzero(ruled_out[position])
            for start in range(0, len(all_rows), rows_at_once):
                rows = all_rows[start : start + rows_at_once]
                A = scaling.standardised(block.X[rows])
                target = block.target[position // family.logits_a_problem, rows]
                lines = family.margins(A, target, logit, directions)
                row_lengths = np.linalg.norm(A, axis=1, keepdims=True)
                lines[np.abs(lines) < MARGIN_ROUNDING * row_lengths] = 0.0
                is_moved = lines.any(axis=1)
                margins.append(lines[is_moved])
                row_numbers.append(block.row_numbers()[rows][is_moved])
    return margins, row_numbers


def _rival_log_probabilities(family: Family, beta: Floats, block: Block) -> Floats:
    """A row without weight gets NaN, as a true answer does, and so passes no comparison."""
    rivals = family.rival_log_probabilities(family.block_logits(beta, block), block.target)
    if block.weight is None:
        return rivals
    return np.where(block.weight > 0, rivals, np.nan)


def _for_any_rival(family: Family, holds: Mask) -> Mask:
    """Reduce (logits, rows) to (problems, rows)."""
    by_problem = holds.reshape(-1, family.logits_a_problem, holds.shape[1])
    return np.logical_or.reduce(by_problem, axis=1)
