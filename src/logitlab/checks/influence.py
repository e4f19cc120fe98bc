"""Check that no single row steers the fit, by leverage and Cook's distance as R computes them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.checks.finding import Finding, does_not_apply
from logitlab.checks.study import Study
from logitlab.errors import listing
from logitlab.model.fast.gram import LogitCovariances
from logitlab.model.linalg import Cholesky
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Block, Sums, in_pieces
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Strategy
from logitlab.model.training import train

# R's diagnostic plot draws its first line here. The other usual limit, 4 / rows, flags some rows
# of nearly every sound data set.
LARGE_DISTANCE = 0.5

# The finding lists this many rows, which is few enough to look up by hand.
ROWS_SHOWN = 5

# A row that alone decides a coefficient has a leverage of 1. This keeps its distance finite.
LEVERAGE_MARGIN = 1e-12


@dataclass(frozen=True)
class Influence:
    """This says how strongly one observation of a row pulls on the fit."""

    position: int  # in the table, which may have dropped rows of the file
    distance: float
    leverage: float


def check(study: Study) -> Iterator[Finding]:
    if study.too_wide:
        yield does_not_apply(study.too_wide)
        return
    row_numbers = study.table.features.index
    # With data.trials, a row of the file may appear twice, and its larger distance counts.
    by_row_number: dict[int, Influence] = {}
    for row in _most_influential(study):
        by_row_number.setdefault(int(row_numbers[row.position]), row)
    top_rows = [
        {"row": number, "cooks_d": row.distance, "hat": row.leverage}
        for number, row in by_row_number.items()
    ]
    values = {"top": top_rows}
    caveat = ""
    if study.fit.separation:
        caveat = " The data are separated, so these are from a light ridge."

    large_rows = [row for row in top_rows if row["cooks_d"] > LARGE_DISTANCE]
    if large_rows:
        message = f"Cook's distance is above {LARGE_DISTANCE} for {_described(large_rows)}."
        remedy = (
            "Look for a slip in those rows. If they are right, penalty=ridge limits their pull."
        )
        yield Finding("warning", message + caveat, remedy, values=values)
    else:
        largest = _described(top_rows[:1])
        message = f"No Cook's distance is above {LARGE_DISTANCE}. It is largest for {largest}."
        yield Finding("ok", message + caveat, values=values)


def _described(rows: list[dict[str, float]]) -> str:
    return listing(
        f"row {row['row']} (distance {row['cooks_d']:,.3f}, leverage {row['hat']:.2g})"
        for row in rows
    )


def _most_influential(study: Study) -> list[Influence]:
    """Return the rows with the largest Cook's distances, the largest first."""
    observations = study.table.weight.sum()
    if study.fit.separation:
        # No unpenalised estimate exists, so a light ridge stands in for it.
        objective = study.design.objective("softmax", Penalty("ridge", 1 / observations))
        theta = train(objective, Training()).theta
    else:
        objective = study.design.objective("softmax", Penalty())
        theta = study.fit.theta

    free = objective.free_parameters
    information = observations * objective.hessian(theta)[free, free]
    covariance = Cholesky(information).inverse()
    (candidates,) = objective.total(_largest_of_each_block, theta, objective.inner, covariance)
    return sorted(candidates, key=lambda row: (-row.distance, row.position))[:ROWS_SHOWN]


def _largest_of_each_block(
    strategy: Strategy, beta: Floats, scaling: Scaling, covariance: Floats, blocks: Iterable[Block]
) -> Sums:
    """Collect each block's most influential rows. Adding the threads' lists joins them."""
    candidates = []
    variances = LogitCovariances(covariance, scaling)
    if strategy.classes > 2:
        blocks = in_pieces(blocks, len(covariance))
    for block in blocks:
        positions = block.row_numbers()
        distance, leverage = _distance_and_leverage(strategy, beta, variances, block)
        for i in _largest(distance):
            candidates.append(Influence(int(positions[i]), distance[i], leverage[i].trace()))
    return (candidates,)


def _largest(distance: Floats) -> Ints:
    """Return the positions of the largest distances, without sorting the others."""
    least = -np.partition(-distance, min(ROWS_SHOWN, len(distance)) - 1)[:ROWS_SHOWN].max()
    candidates = np.flatnonzero(distance >= least)
    return candidates[np.argsort(-distance[candidates], kind="stable")[:ROWS_SHOWN]]


def _distance_and_leverage(
    strategy: Strategy, beta: Floats, variances: LogitCovariances, block: Block
) -> tuple[Floats, Floats]:
    """Return Cook's distances, of shape (rows,), and leverages, of shape (rows, K, K).

    K counts the classes after the first. With two classes K is 1, and the formulas are these:

        leverage = p (1 - p) * variance of the row's logit
        distance = (residual / (1 - leverage)) ** 2 * variance of the row's logit / parameters

    With more classes each factor is a matrix, and the leverage that is reported is its trace.
    """
    K = strategy.classes - 1
    identity = np.eye(K)
    z = block.logits(beta)
    p = np.exp(strategy.log_probabilities(z))[1:].T
    _, slope = strategy.likelihood.loss_and_slope(z, block.y)
    residual = slope[-K:].T[:, :, None]

    logit_variance = variances.of(block)
    outcome_variance = p[:, :, None] * (identity - p[:, None, :])
    leverage = outcome_variance @ logit_variance

    one_less_leverage = (1 + LEVERAGE_MARGIN) * identity - leverage
    deleted_residual: np.ndarray
    if K == 1:  # dividing is much quicker than solving systems of one equation
        deleted_residual = residual / one_less_leverage
    else:
        deleted_residual = np.linalg.solve(one_less_leverage, residual)
    squared_shift = (deleted_residual * (logit_variance @ deleted_residual)).sum(axis=(1, 2))
    return squared_shift / len(variances.covariance), leverage
