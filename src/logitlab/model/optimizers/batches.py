"""The stochastic optimisers take their gradients from mini-batches of the rows."""

from collections.abc import Callable, Iterator
from functools import partial
from math import ceil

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
    """Shuffle the rows, and yield for each batch a function from theta to its gradient."""
    rows = objective.rows
    batch_count = ceil(rows.count / (training.batch_size or rows.count))
    if batch_count == 1:
        yield lambda theta: objective.at(theta).gradient
    elif isinstance(rows, Rows):
        order = np.random.default_rng([training.seed, epoch]).permutation(rows.count)
        for positions in np.array_split(order, batch_count):
            yield partial(_batch_gradient, objective, rows.take(positions))
    else:
        raise UserError("Mini-batches need the rows in memory. Set optimizer.batch_size=null.")


def _batch_gradient(objective: Objective, batch: Rows, theta: Floats) -> Floats:
    """Estimate the objective's gradient from one batch."""
    scaling = objective.scaling
    _, slope = loss_and_gradient(objective.strategy, scaling.to_units(theta), batch.blocks)
    # Dividing by the batch's actual weight would bias the estimate when the weights differ.
    expected_weight = objective.total_weight * batch.count / objective.rows.count
    return scaling.gradient(slope).reshape(theta.shape) / expected_weight + objective.l2 * theta
