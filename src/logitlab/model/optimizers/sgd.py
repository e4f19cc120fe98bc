"""Stochastic gradient descent takes a step for each mini-batch, with momentum."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from math import ceil

import numpy as np

from logitlab.arrays import Floats
from logitlab.errors import UserError
from logitlab.model.objective import LogLoss, Point
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.rows import Rows


def sgd(objective: LogLoss, theta: Floats, training: Training) -> Iterator[Point]:
    velocity: Floats = np.zeros_like(theta)
    for epoch in count():
        yield objective.at(theta)
        for batch_gradient in batches(objective, training, epoch):
            velocity = training.momentum * velocity + batch_gradient(theta)
            theta = theta - training.rate(epoch) * velocity


def batches(
    objective: LogLoss, training: Training, epoch: int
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


def _batch_gradient(objective: LogLoss, batch: Rows, theta: Floats) -> Floats:
    """Estimate the objective's gradient from one batch."""
    scaling = objective.scaling
    _, by_beta = objective.kernel(objective.strategy, objective.coefficients(theta), batch.blocks)
    # Dividing by the batch's actual weight would bias the estimate when the weights differ.
    expected_weight = objective.n * batch.count / objective.rows.count
    gradient = objective.by_theta(theta, scaling.gradient(by_beta))
    return gradient / expected_weight + objective.l2 * theta


OPTIMIZER = Optimizer(
    "sgd",
    sgd,
    needs_smooth=True,
    needs_sum_over_rows=True,
    noisy=True,
    lr=0.03,
    schedule="cosine",
)
