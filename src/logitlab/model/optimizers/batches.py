"""Mini-batches, for the stochastic optimisers."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from logitlab.arrays import Floats
from logitlab.errors import UserError
from logitlab.model.kernels import loss_and_gradient
from logitlab.model.objective import Objective
from logitlab.model.optimizers.base import Training
from logitlab.model.rows import Rows


def batches(
    objective: Objective, training: Training, epoch: int
) -> Iterator[Callable[[Floats], Floats]]:
    """For each batch of one shuffled epoch, its unbiased estimate of the gradient."""
    rows = objective.rows
    count = -(-rows.count // (training.batch_size or rows.count))
    if count == 1:
        yield lambda theta: objective.at(theta).gradient
    elif isinstance(rows, Rows):
        order = np.random.default_rng([training.seed, epoch]).permutation(rows.count)
        for part in np.array_split(order, count):
            yield partial(_gradient, objective, rows.take(part))
    else:
        raise UserError("Mini-batches need the rows in memory. Set optimizer.batch_size=null.")


def _gradient(objective: Objective, batch: Rows, theta: Floats) -> Floats:
    scaling = objective.scaling
    _, slope = loss_and_gradient(objective.strategy, scaling.to_units(theta), batch.blocks)
    expected_weight = objective.total_weight * batch.count / objective.rows.count
    return scaling.gradient(slope).reshape(theta.shape) / expected_weight + objective.l2 * theta
