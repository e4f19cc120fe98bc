"""Gradient descent steps against the gradient, as far as the learning rate says."""

from collections.abc import Iterator
from itertools import count

from logitlab.arrays import Floats
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.base import Optimizer, Training


def gradient_descent(objective: Objective, theta: Floats, training: Training) -> Iterator[Point]:
    for epoch in count():
        point = objective.at(theta)
        yield point
        theta = theta - training.rate(epoch) * point.gradient


OPTIMIZER = Optimizer("gd", gradient_descent, needs_smooth=True, lr=0.3, epochs=500)
