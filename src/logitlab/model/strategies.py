"""How classes become models, and how the models' logits become probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.errors import UserError, suggestion
from logitlab.model.losses import BinaryLoss, Loss, SoftmaxLoss, log_sigmoid, log_softmax, sigmoid


@dataclass(frozen=True)
class Share:
    """Some rows, the models that learn from them, and the target as their loss wants it."""

    rows: slice | Ints
    models: slice | Ints
    target: Ints


EVERY = slice(None)


@dataclass(frozen=True)
class Strategy(ABC):
    classes: int
    name: ClassVar[str]
    loss: ClassVar[Loss] = BinaryLoss()
    joint: ClassVar[bool] = False  # whether all logits belong to one problem

    @property
    def logits(self) -> int:
        return self.classes

    @property
    def logits_a_row(self) -> int:
        return self.logits

    @property
    def problems(self) -> int:
        return 1 if self.joint else self.logits

    def problem_weights(self, class_weights: Floats) -> Floats:
        """The total weight of the rows that each problem learns from."""
        return np.full(self.problems, class_weights.sum())

    @abstractmethod
    def shares(self, y: Ints) -> Iterator[Share]: ...

    @abstractmethod
    def log_probabilities(self, z: Floats) -> Floats:
        """(classes, rows) from (logits, rows)."""

    def labels(self, names: list[str]) -> list[str]:
        """What each logit is the log-odds of."""
        return names


def _signs(is_event: np.ndarray) -> Ints:
    return 1 - 2 * is_event.view(np.int8)


class Binary(Strategy):
    """Two classes need one logit: the log-odds of class 1."""

    name = "binary"

    @property
    def logits(self) -> int:
        return 1

    def shares(self, y: Ints) -> Iterator[Share]:
        yield Share(EVERY, EVERY, _signs(y[None] == 1))

    def log_probabilities(self, z: Floats) -> Floats:
        return log_sigmoid(np.vstack([-z, z]))

    def labels(self, names: list[str]) -> list[str]:
        return names[1:]


class Softmax(Strategy):
    name = "softmax"
    loss = SoftmaxLoss()
    joint = True

    def shares(self, y: Ints) -> Iterator[Share]:
        yield Share(EVERY, EVERY, y[None])

    def log_probabilities(self, z: Floats) -> Floats:
        return log_softmax(z)


class OneVsRest(Strategy):
    """K models, each of one class against all others, with probabilities scaled to sum to 1."""

    name = "ovr"

    def shares(self, y: Ints) -> Iterator[Share]:
        yield Share(EVERY, EVERY, _signs(y == np.arange(self.classes)[:, None]))

    def log_probabilities(self, z: Floats) -> Floats:
        return log_softmax(log_sigmoid(z))


class OneVsOne(Strategy):
    """K (K - 1) / 2 models, each of a later class against an earlier one, on their rows alone."""

    name = "ovo"
    SMALLEST_PROBABILITY = 1e-12  # below this, the coupling's solution is rounding error

    @property
    def logits(self) -> int:
        return self.classes * (self.classes - 1) // 2

    @property
    def logits_a_row(self) -> int:
        return self.classes - 1

    @property
    def pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(self.classes, 1)

    def problem_weights(self, class_weights: Floats) -> Floats:
        earlier, later = self.pairs
        return class_weights[earlier] + class_weights[later]

    def shares(self, y: Ints) -> Iterator[Share]:
        earlier, later = self.pairs
        for k in range(self.classes):
            rows, models = np.flatnonzero(y == k), np.flatnonzero((earlier == k) | (later == k))
            yield Share(rows, models, _signs(later[models, None] == y[rows]))

    def log_probabilities(self, z: Floats) -> Floats:
        at_once = max(1, 2**20 // self.classes**2)
        parts = [self._couple(z[:, i : i + at_once]) for i in range(0, z.shape[1] or 1, at_once)]
        p = np.maximum(np.hstack(parts), self.SMALLEST_PROBABILITY)
        return np.log(p / p.sum(axis=0))

    def _couple(self, z: Floats) -> Floats:
        """Pairwise coupling, the second method of Wu, Lin and Weng (2004).

        With r_ij the probability of i against j, p minimises sum((r_ji p_i - r_ij p_j) ** 2) =
        2 p'Qp subject to sum(p) = 1. So Qp is constant, and (Q + 1) p is too.
        """
        earlier, later = self.pairs
        r = np.zeros((z.shape[1], self.classes, self.classes))
        r[:, later, earlier], r[:, earlier, later] = sigmoid(z).T, sigmoid(-z).T
        Q = -r * r.transpose(0, 2, 1)
        diagonal = np.arange(self.classes)
        Q[:, diagonal, diagonal] = np.einsum("nji,nji->ni", r, r)
        p = np.linalg.solve(Q + 1.0, np.ones(self.classes)).T
        return p / p.sum(axis=0)

    def labels(self, names: list[str]) -> list[str]:
        return [f"{names[j]} vs {names[i]}" for i, j in zip(*self.pairs, strict=True)]


STRATEGIES: dict[str, type[Strategy]] = {"softmax": Softmax, "ovr": OneVsRest, "ovo": OneVsOne}


def strategy_for(name: str, classes: int) -> Strategy:
    """With two classes, every strategy is the binary model."""
    if name not in STRATEGIES:
        raise UserError(f'There is no strategy "{name}". {suggestion(str(name), list(STRATEGIES))}')
    return Binary(2) if classes == 2 else STRATEGIES[name](classes)
