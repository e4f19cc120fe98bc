"""A strategy says how classes become models, and how their logits become one answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from typing import ClassVar

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.errors import UserError, suggestion
from logitlab.model.fast.coupling import coupled
from logitlab.model.likelihoods import Likelihood, ordinal
from logitlab.model.likelihoods.binomial import Binomial
from logitlab.model.likelihoods.multinomial import Multinomial
from logitlab.model.losses import log_sigmoid, log_softmax

LEFT_OUT = -1  # the outcome of a class whose rows a model does not see


@dataclass(frozen=True)
class Strategy:
    """Unless a strategy says otherwise, one model learns all classes."""

    classes: int
    name: ClassVar[str]

    @cached_property
    def likelihood(self) -> Likelihood:
        """This is the likelihood of each of the strategy's models."""
        return Binomial()

    def outcomes(self) -> Iterator[Ints]:
        """Yield, for each model, the y that it gives to each class."""
        yield np.arange(self.classes)

    def log_probabilities(self, z: Floats) -> Floats:
        """Turn the logits of all models into log-probabilities, as (classes, rows)."""
        return self.likelihood.log_probabilities(z)

    def labels(self, names: list[str]) -> list[str]:
        """Say what each logit is the log-odds of, given the names of the classes."""
        return names[-self.logits :]

    @cached_property
    def models(self) -> int:
        return sum(1 for _ in self.outcomes())

    @cached_property
    def logits(self) -> int:
        return self.models * self.likelihood.by_class.shape[1]

    @cached_property
    def differences(self) -> Floats:
        """This matrix states the logits as an unpenalised fit reports them.

        One model of all classes sets each class against the first. Other logits stay as they are.
        """
        if self.models > 1:
            return np.eye(self.logits)
        by_class = self.likelihood.by_class
        return by_class[1:] - by_class[0]


class Binary(Strategy):
    """Two classes need one logit: the log-odds of class 1."""

    name = "binary"


class Softmax(Strategy):
    """One model has a logit for each class. This is multinomial logistic regression."""

    name = "softmax"

    @cached_property
    def likelihood(self) -> Likelihood:
        return Multinomial(self.classes)


class OneVsRest(Strategy):
    """Each class has a model against all others. The probabilities are scaled to sum to 1."""

    name = "ovr"

    def outcomes(self) -> Iterator[Ints]:
        for event in range(self.classes):
            y = np.zeros(self.classes, int)
            y[event] = 1
            yield y

    def log_probabilities(self, z: Floats) -> Floats:
        return log_softmax(log_sigmoid(z))


class OneVsOne(Strategy):
    """Each pair of classes has a model of the later against the earlier, on their rows alone."""

    name = "ovo"
    SMALLEST_PROBABILITY = 1e-12  # below this, the coupling's solution is rounding error

    def outcomes(self) -> Iterator[Ints]:
        for earlier, later in combinations(range(self.classes), 2):
            y = np.full(self.classes, LEFT_OUT)
            y[earlier], y[later] = 0, 1
            yield y

    def log_probabilities(self, z: Floats) -> Floats:
        p = np.maximum(coupled(z, self.classes), self.SMALLEST_PROBABILITY)
        return np.log(p / p.sum(axis=0))

    def labels(self, names: list[str]) -> list[str]:
        return [f"{later} vs {earlier}" for earlier, later in combinations(names, 2)]

    @property
    def pairs(self) -> tuple[Ints, ...]:
        """Give the earlier class of every pair, and the later class of every pair."""
        return np.triu_indices(self.classes, 1)


class Ordinal(Strategy):
    """Each cut between two ordered classes has a logit. `ordinal.py` ties their slopes."""

    name = "ordinal"
    OUTCOME = "higher"  # what a slope raises the odds of

    @cached_property
    def likelihood(self) -> Likelihood:
        raise TypeError("The logits share their slopes, so only ProportionalOdds can fit them.")

    @cached_property
    def logits(self) -> int:
        return self.classes - 1

    def log_probabilities(self, z: Floats) -> Floats:
        return ordinal.log_probabilities(z)

    def labels(self, names: list[str]) -> list[str]:
        return [f"{below}|{above}" for below, above in pairwise(names)]


STRATEGIES: dict[str, type[Strategy]] = {
    strategy.name: strategy for strategy in (Softmax, OneVsRest, OneVsOne, Ordinal)
}


def strategy_for(name: str, classes: int) -> Strategy:
    """With two classes, every strategy is the binary model."""
    if name not in STRATEGIES:
        raise UserError(f'There is no strategy "{name}". {suggestion(str(name), list(STRATEGIES))}')
    return Binary(2) if classes == 2 else STRATEGIES[name](classes)


def decide(probabilities: Floats, threshold: float | Floats) -> Ints:
    """Return each row's predicted class, from probabilities shaped (classes, rows).

    Of two classes it is the event from the threshold up. Of more, it is the likeliest.
    """
    if len(probabilities) == 2:
        return (probabilities[1] >= threshold).astype(int)
    return probabilities.argmax(axis=0)
