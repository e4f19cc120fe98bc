"""A likelihood turns logits into probabilities and a loss. Each kind is one file."""

from typing import Protocol

from logitlab.arrays import Floats, Ints


class Grams(Protocol):
    """This gives X' diag(w) X for some rows, with a column of ones before X."""

    def __call__(self, w: Floats) -> Floats: ...

    def of_pairs(self, left: Floats, right: Floats) -> Floats:
        """Give it for the weights left[i] * right[j], for each i < j in order."""


class Likelihood(Protocol):
    """This is all that training and inference ask of a likelihood."""

    @property
    def by_class(self) -> Floats:
        """This (classes, logits) matrix turns the logits into a score for each class."""

    def log_probabilities(self, z: Floats) -> Floats:
        """Give the logarithm of each class's probability, as (classes, rows)."""

    def loss_and_slope(self, z: Floats, y: Ints) -> tuple[Floats, Floats]:
        """Give each row's log-loss, and its derivative by each logit."""

    def variances(self, z: Floats) -> Floats:
        """Give the second derivative by each logit, which is p (1 - p)."""

    def add_hessian(self, H: Floats, z: Floats, weight: Floats | float, gram: Grams) -> None:
        """Add the rows' second derivatives by the coefficients to H."""
