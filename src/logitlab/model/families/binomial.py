"""In the binomial family, each logit is a yes-or-no model of its own."""

import numpy as np

from logitlab.arrays import Floats, Ints, Mask
from logitlab.model.blocks import Block
from logitlab.model.families.base import ArrayFunction, Family, Grams
from logitlab.model.losses import BinaryLoss, log_sigmoid


class Binomial(Family):
    """Two classes need one such model. One-vs-rest and one-vs-one fit several side by side."""

    loss = BinaryLoss()

    @property
    def problems(self) -> int:
        return self.logits

    @property
    def outcomes(self) -> int:
        return 2

    def free_parameters(self, width: int) -> slice:
        return slice(0, None)

    def centre_classes(self, by_logit: Floats, movable: Mask | bool = True) -> Floats:
        return by_logit

    def contrasts(self, of_one_logit: Floats) -> Floats:
        return of_one_logit

    def against_first_class(self, beta: Floats, labels: list[str]) -> tuple[Floats, list[str]]:
        return beta, labels

    @property
    def grams_a_logit(self) -> float:
        return 1.0

    def add_hessian(self, H: Floats, block: Block, z: Floats, gram: Grams) -> None:
        """Each model's Hessian is X'WX, where W holds p (1 - p)."""
        models = np.arange(self.logits)[block.models]
        variances = block.weighted(self.loss.variance(z))
        for model, variance in zip(models, variances, strict=True):
            H[model] += gram(variance)

    def curvature_floor(self, z: Floats, base_class: int) -> Floats:
        return self.loss.variance(z)

    def curve_flat_directions(self, H: Floats) -> None:
        """There are none: any change to a logit changes its probability."""

    def zero_logit_hessian(self) -> Floats:
        """The models are independent, so only the diagonal is kept."""
        return np.zeros((self.logits, 1))

    def add_logit_hessian(self, total: Floats, block: Block, z: Floats) -> Floats:
        variance = block.weighted(self.loss.variance(z))
        total[block.models] += variance.sum(axis=1, keepdims=True)
        return variance

    def logit_variances(self, logit_hessian: Floats) -> Floats:
        return logit_hessian

    def logit_solver(
        self, logit_hessian: Floats, variances: Floats, invert: ArrayFunction
    ) -> ArrayFunction:
        return lambda gradient: gradient / variances

    def rival_log_probabilities(self, z: Floats, target: Ints) -> Floats:
        return log_sigmoid(z * target)

    def chance_of_error_exceeds(self, rivals: Floats, chance: float) -> Mask:
        return rivals > np.log(chance)

    def margins(self, A: Floats, target: Ints, logit: int, directions: Floats) -> Floats:
        """An event, whose target is -1, gains when its logit rises. Any other row loses."""
        return -target[:, None] * (A @ directions)
