"""Gradient descent: step against the gradient, by the learning rate."""

from collections.abc import Iterator

from logitlab.arrays import Floats
from logitlab.model.objective import Objective, Point
from logitlab.model.optimizers.base import Training


def gradient_descent(objective: Objective, theta: Floats, training: Training) -> Iterator[Point]:
    assert training.lr is not None
    while True:
        point = objective.at(theta)
        yield point
        theta = theta - training.lr * point.gradient
