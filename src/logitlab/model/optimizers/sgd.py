"""Stochastic gradient descent takes a step for each mini-batch, with momentum."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.optimizers.batches import batches


def sgd(objective: Objective, theta: Floats, training: Training) -> Iterator[Point]:
    velocity: Floats = np.zeros_like(theta)
    for epoch in count():
        yield objective.at(theta)
        for batch_gradient in batches(objective, training, epoch):
            velocity = training.momentum * velocity + batch_gradient(theta)
            theta = theta - training.rate(epoch) * velocity


OPTIMIZER = Optimizer(
    "sgd",
    sgd,
    needs_smooth=True,
    needs_sum_over_rows=True,
    noisy=True,
    lr=0.03,
    schedule="cosine",
)
