"""Adam (Kingma and Ba, 2015): each parameter's step is its mean gradient over its typical size."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from logitlab.arrays import Floats
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.base import Optimizer, Training
from logitlab.model.optimizers.batches import batches


def adam(objective: Objective, theta: Floats, training: Training) -> Iterator[Point]:
    beta1, beta2, step = training.momentum, 0.999, 0
    mean = square = 0.0 * theta
    for epoch in count():
        yield objective.at(theta)
        for gradient in batches(objective, training, epoch):
            g, step = gradient(theta), step + 1
            mean = beta1 * mean + (1 - beta1) * g
            square = beta2 * square + (1 - beta2) * g**2
            # Both averages start at zero, and the divisions undo that bias.
            direction = mean / (1 - beta1**step) / (np.sqrt(square / (1 - beta2**step)) + 1e-8)
            theta = theta - training.rate(epoch) * direction


OPTIMIZER = Optimizer("adam", adam, ("none", "ridge"), lr=0.03, noisy=True)
