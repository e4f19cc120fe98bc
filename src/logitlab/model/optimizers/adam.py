"""Adam (Kingma and Ba, 2015) divides each parameter's mean gradient by its typical size."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.objective import LogLoss, Point
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.optimizers.sgd import batches

# Both values are the paper's.
BETA2 = 0.999  # Each step keeps this share of the mean squared gradient.
EPSILON = 1e-8  # This prevents a division by zero.


def adam(objective: LogLoss, theta: Floats, training: Training) -> Iterator[Point]:
    beta1 = training.momentum
    mean: Floats = np.zeros_like(theta)
    mean_square: Floats = np.zeros_like(theta)
    step = 0
    for epoch in count():
        yield objective.at(theta)
        for batch_gradient in batches(objective, training, epoch):
            step += 1
            gradient = batch_gradient(theta)
            mean = beta1 * mean + (1 - beta1) * gradient
            mean_square = BETA2 * mean_square + (1 - BETA2) * gradient**2
            # Both averages start at zero, and these divisions undo that bias.
            unbiased_mean = mean / (1 - beta1**step)
            typical_size = np.sqrt(mean_square / (1 - BETA2**step))
            direction = unbiased_mean / (typical_size + EPSILON)
            theta = theta - training.rate(epoch) * direction


OPTIMIZER = Optimizer(
    "adam",
    adam,
    needs_smooth=True,
    needs_sum_over_rows=True,
    noisy=True,
    lr=0.03,
    schedule="cosine",
)
