"""This is all that training, inference and the test for separation ask of a likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from logitlab.arrays import Floats, Ints, Mask
from logitlab.model.blocks import Block
from logitlab.model.losses import Loss
from logitlab.model.products import logits

ArrayFunction = Callable[[Floats], Floats]


class Grams(Protocol):
    """This gives a block's X' diag(w) X. `kernels/gram.py` implements it."""

    def __call__(self, w: Floats) -> Floats: ...

    def of_pairs(self, left: Floats, right: Floats) -> Floats: ...


@dataclass(frozen=True)
class Family(ABC):
    """A family owns its loss, the layout of its parameters, its Hessian and its contrasts.

    A problem is a set of logits that must be fitted together. Its parameters are those of each
    logit in turn, and each logit has `width` of them: the intercept, then one for each column.
    """

    logits: int
    loss: ClassVar[Loss]

    # The layout of the parameters

    @property
    @abstractmethod
    def problems(self) -> int:
        """Count the problems, each of which has a minimum of its own."""

    @property
    def logits_a_problem(self) -> int:
        return self.logits // self.problems

    @property
    @abstractmethod
    def outcomes(self) -> int:
        """Count the answers among which one problem chooses."""

    @property
    def loss_at_zero(self) -> float:
        """Give the mean log-loss at zero parameters, where all answers are equally likely."""
        return float(np.log(self.outcomes))

    def block_logits(self, beta: Floats, block: Block) -> Floats:
        """Compute the logits that learn from a block, as (logits, rows)."""
        return logits(block.X, beta[block.models])

    @abstractmethod
    def free_parameters(self, width: int) -> slice:
        """Select the parameters of a problem that the likelihood identifies."""

    @abstractmethod
    def centre_classes(self, by_logit: Floats, movable: Mask | bool = True) -> Floats:
        """Choose, among parameters that give the same probabilities, those that are reported.

        The first axis runs over the logits. Only the `movable` columns may change.
        """

    # What is reported of an unpenalised fit

    @abstractmethod
    def contrasts(self, of_one_logit: Floats) -> Floats:
        """Give a row for each reported coefficient, as a combination of a problem's parameters.

        `of_one_logit` gives a logit's coefficients as combinations of its own parameters.
        """

    @abstractmethod
    def against_first_class(self, beta: Floats, labels: list[str]) -> tuple[Floats, list[str]]:
        """State the coefficients as the contrasts do, with the labels of the logits that remain."""

    # The exact Hessian

    @property
    @abstractmethod
    def grams_a_logit(self) -> float:
        """Count the products X'WX that the Hessian costs for each logit of a row."""

    def zero_hessian(self, width: int) -> Floats:
        size = width * self.logits_a_problem
        return np.zeros((self.problems, size, size))

    @abstractmethod
    def add_hessian(self, H: Floats, block: Block, z: Floats, gram: Grams) -> None:
        """Add a block's Hessian at the logits `z` to H. `gram(w)` is its X' diag(w) X."""

    @abstractmethod
    def curvature_floor(self, z: Floats, base_class: int) -> Floats:
        """Give weights, shaped like `z`, whose Gram matrices are a floor under the Hessian.

        The floor has one block for each logit, and nothing between them. Where only differences
        of logits matter, it holds for the directions that leave `base_class` still.
        """

    @abstractmethod
    def curve_flat_directions(self, H: Floats) -> None:
        """Give H some curvature in the directions that change no probability."""

    # The rough Hessian, in which all logits share one covariance of the columns

    @abstractmethod
    def zero_logit_hessian(self) -> Floats:
        """Make room for the second derivatives by the logits, summed over the rows."""

    @abstractmethod
    def add_logit_hessian(self, total: Floats, block: Block, z: Floats) -> Floats:
        """Add a block to those sums, and return the weighted p (1 - p) of its logits."""

    def by_problem(self, by_logit: Floats) -> Floats:
        """Sum (logits, n) over the logits of each problem."""
        return by_logit.reshape(-1, self.logits_a_problem, by_logit.shape[1]).sum(axis=1)

    @abstractmethod
    def logit_variances(self, logit_hessian: Floats) -> Floats:
        """Give the diagonal of those sums, as a column with one number for each logit."""

    @abstractmethod
    def logit_solver(
        self, logit_hessian: Floats, variances: Floats, invert: ArrayFunction
    ) -> ArrayFunction:
        """Make a function that divides a (logits, width) gradient by the mean logit Hessian.

        `variances` is its diagonal, as a column. `invert` inverts a positive definite matrix.
        """

    # The test for separation

    @abstractmethod
    def rival_log_probabilities(self, z: Floats, target: Ints) -> Floats:
        """Give the log-probability of each wrong answer, shaped like `z`, with NaN elsewhere."""

    @abstractmethod
    def chance_of_error_exceeds(self, rivals: Floats, chance: float) -> Mask:
        """Say where those wrong answers together have more than this chance: (problems, rows)."""

    @abstractmethod
    def margins(self, A: Floats, target: Ints, logit: int, directions: Floats) -> Floats:
        """Say how far each direction moves each row's true answer ahead of a logit's rival.

        A is (rows, width) and `target` is (rows,). Each column of `directions` is a change to
        the parameters of the logit's problem. The result is (rows, directions).
        """
