"""A strategy says how classes become models, and how their logits become probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from logitlab.arrays import Floats, Ints, Mask
from logitlab.errors import UserError, suggestion
from logitlab.model.coupling import coupled
from logitlab.model.families import Binomial, Family, Multinomial
from logitlab.model.losses import Loss, log_sigmoid, log_softmax


@dataclass(frozen=True)
class Share:
    """A share names some rows, the models that learn from them, and their loss's target."""

    rows: slice | Ints
    models: slice | Ints
    target: Ints


EVERY = slice(None)


@dataclass(frozen=True)
class Strategy(ABC):
    """A strategy chooses a family, and gives each of its models rows and a target."""

    classes: int
    name: ClassVar[str]
    family_type: ClassVar[type[Family]] = Binomial

    @cached_property
    def family(self) -> Family:
        return self.family_type(self.logits)

    @property
    def loss(self) -> Loss:
        return self.family.loss

    @property
    def logits(self) -> int:
        return self.classes

    @property
    def logits_a_row(self) -> int:
        """Count the logits that learn from any one row."""
        return self.logits

    @property
    def problems(self) -> int:
        return self.family.problems

    def problem_weights(self, class_weights: Floats) -> Floats:
        """Give the total weight of the rows that each problem learns from."""
        return np.full(self.problems, class_weights.sum())

    @abstractmethod
    def shares(self, y: Ints) -> Iterator[Share]:
        """Divide the rows into sets from which the same models learn."""

    @abstractmethod
    def log_probabilities(self, z: Floats) -> Floats:
        """Turn logits, (logits, rows), into log-probabilities, (classes, rows)."""

    def labels(self, names: list[str]) -> list[str]:
        """Say what each logit is the log-odds of, given the names of the classes."""
        return names

    def against_first_class(self, beta: Floats, labels: list[str]) -> tuple[Floats, list[str]]:
        """Restate the logits' coefficients and labels as they are reported without a penalty."""
        return self.family.against_first_class(beta, labels)


def _signs(is_event: Mask) -> Ints:
    """Give the binary loss its target: -1 for an event, and +1 for any other row."""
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
        """This is `log_sigmoid` of -z and of z, which share their costly term."""
        return np.minimum(np.vstack([-z, z]), 0.0) - np.log1p(np.exp(-np.abs(z)))

    def labels(self, names: list[str]) -> list[str]:
        return names[1:]


class Softmax(Strategy):
    """One model has a logit for each class. This is multinomial logistic regression."""

    name = "softmax"
    family_type = Multinomial

    def shares(self, y: Ints) -> Iterator[Share]:
        yield Share(EVERY, EVERY, y[None])

    def log_probabilities(self, z: Floats) -> Floats:
        return log_softmax(z)


class OneVsRest(Strategy):
    """Each class has a model against all others. The probabilities are scaled to sum to 1."""

    name = "ovr"

    def shares(self, y: Ints) -> Iterator[Share]:
        yield Share(EVERY, EVERY, _signs(y == np.arange(self.classes)[:, None]))

    def log_probabilities(self, z: Floats) -> Floats:
        return log_softmax(log_sigmoid(z))


class OneVsOne(Strategy):
    """Each pair of classes has a model of the later against the earlier, on their rows alone."""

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
        """Give the earlier class of every pair, and the later class of every pair."""
        return np.triu_indices(self.classes, 1)

    def problem_weights(self, class_weights: Floats) -> Floats:
        earlier, later = self.pairs
        return class_weights[earlier] + class_weights[later]

    def shares(self, y: Ints) -> Iterator[Share]:
        earlier, later = self.pairs
        for k in range(self.classes):
            rows = np.flatnonzero(y == k)
            models = np.flatnonzero((earlier == k) | (later == k))
            yield Share(rows, models, _signs(later[models, None] == y[rows]))

    def log_probabilities(self, z: Floats) -> Floats:
        p = np.maximum(coupled(z, self.classes), self.SMALLEST_PROBABILITY)
        return np.log(p / p.sum(axis=0))

    def labels(self, names: list[str]) -> list[str]:
        return [f"{names[j]} vs {names[i]}" for i, j in zip(*self.pairs, strict=True)]


STRATEGIES: dict[str, type[Strategy]] = {"softmax": Softmax, "ovr": OneVsRest, "ovo": OneVsOne}


def strategy_for(name: str, classes: int) -> Strategy:
    """With two classes, every strategy is the binary model."""
    if name not in STRATEGIES:
        raise UserError(f'There is no strategy "{name}". {suggestion(str(name), list(STRATEGIES))}')
    return Binary(2) if classes == 2 else STRATEGIES[name](classes)
