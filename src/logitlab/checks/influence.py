"""No single row steers the fit: leverage and Cook's distance, as R computes them."""

from collections.abc import Iterable, Iterator

import numpy as np

from logitlab.arrays import Floats
from logitlab.checks.finding import Finding, does_not_apply
from logitlab.checks.study import Study
from logitlab.errors import listing
from logitlab.model.linalg import Cholesky
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.products import logits
from logitlab.model.rows import Block, Sums
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Strategy
from logitlab.model.training import train

LARGE, SHOWN = 0.5, 5


def check(study: Study) -> Iterator[Finding]:
    if study.too_wide:
        yield does_not_apply(study.too_wide)
        return
    total, separated = study.table.weight.sum(), study.fit.separation
    penalty = Penalty("ridge", 1 / total) if separated else Penalty()
    objective = study.design.objective("softmax", penalty)
    theta = (train(objective, Training()) if separated else study.fit).theta
    free = slice(objective.width if objective.strategy.joint else 0, None)
    covariance = Cholesky(total * objective.hessian(theta)[0][free, free]).inverse()
    (found,) = objective.total(_largest, theta, objective.inner, covariance)
    numbers = study.table.features.index
    top = [
        {"row": int(numbers[row]), "cooks_d": distance, "hat": leverage}
        for distance, leverage, row in sorted(found, key=lambda f: (-f[0], f[2]))[:SHOWN]
    ]
    large = [row for row in top if row["cooks_d"] > LARGE]
    which = listing(
        f"row {row['row']} (distance {row['cooks_d']:.2g}, leverage {row['hat']:.2g})"
        for row in large or top[:1]
    )
    basis = " The data are separated, so these are from a light ridge." if separated else ""
    if large:
        message = f"Cook's distance is above {LARGE} for {which}.{basis}"
        remedy = (
            "Look for a slip in those rows. If they are right, penalty=ridge limits their pull."
        )
        yield Finding("warning", message, remedy, values={"top": top})
    else:
        message = f"No row steers the fit. Cook's distance is largest for {which}.{basis}"
        yield Finding("ok", message, values={"top": top})


def _largest(
    strategy: Strategy, beta: Floats, scaling: Scaling, covariance: Floats, blocks: Iterable[Block]
) -> Sums:
    """For one observation of each row. With several classes, leverage is a matrix's trace."""
    found, width, others = [], beta.shape[1], strategy.classes - 1
    by_class = covariance.reshape(others, width, -1)
    for block in blocks:
        A = np.c_[np.ones(len(block.X)), (block.X - scaling.centre) / scaling.scale]
        z = logits(block.X, beta)
        p = np.exp(strategy.log_probabilities(z))[1:].T
        residual = strategy.loss.value_and_slope(z, block.target)[1][-others:].T[:, :, None]
        M = np.stack(
            [np.vecdot((A @ C).reshape(len(A), others, -1), A[:, None]) for C in by_class], 1
        )
        leverage = (p[:, :, None] * (np.eye(others) - p[:, None, :])) @ M
        rest = (1 + 1e-12) * np.eye(others) - leverage
        deleted = residual / rest if others == 1 else np.linalg.solve(rest, residual)
        distance = (deleted * (M @ deleted)).sum(axis=(1, 2)) / len(covariance)
        assert isinstance(block.rows, slice)
        for i in np.argsort(-distance, kind="stable")[:SHOWN]:
            found.append((distance[i], leverage[i].trace(), block.rows.start + i))
    return (found,)
