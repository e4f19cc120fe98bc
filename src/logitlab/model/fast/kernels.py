"""These kernels give the same sums as `objective.loss_and_gradient`, with less work.

They overwrite their working arrays, since fresh memory costs more than their arithmetic. They also
keep the digits of p - y for a row that the model is nearly sure of.
"""

from collections.abc import Iterable
from copy import copy
from functools import partial

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.model.fast.products import column_sums
from logitlab.model.losses import LARGEST_EXPONENT
from logitlab.model.objective import LogLoss, Point
from logitlab.model.penalties import Penalty
from logitlab.model.rows import AnyRows, Block, Sums
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import LEFT_OUT, Strategy


def quickened(objective: LogLoss) -> LogLoss:
    """Return the same objective of one model, with the quick kernel."""
    if objective.shares_slopes:
        return objective
    quick = copy(objective)
    quick.kernel = _loss_and_gradient
    return quick


def _loss_and_gradient(strategy: Strategy, beta: Floats, blocks: Iterable[Block]) -> Sums:
    loss = 0.0
    gradient = np.zeros(beta.shape)
    for block in blocks:
        z = block.logits(beta)
        losses, slopes = _binary(z, block.signs) if len(z) == 1 else _softmax(z, block.y)
        slopes = block.weighted(slopes)
        loss += block.weighted(losses).sum()
        gradient[:, 0] += slopes.sum(axis=1)
        gradient[:, 1:] += column_sums(slopes, block.X)
    return loss, gradient


def _binary(z: Floats, signs: Ints | Floats) -> tuple[Floats, Floats]:
    """`signs` is -1 for an event and +1 otherwise, so that one exponential serves both."""
    z *= signs  # now the log-odds of the wrong answer
    odds = np.exp(np.minimum(z, LARGEST_EXPONENT))
    loss = np.maximum(np.log1p(odds), z)  # past the cap, log(1 + exp(z)) is z itself
    slope = odds
    slope /= 1.0 + odds  # the probability of the wrong answer
    slope *= signs  # p - y
    return loss, slope


def _softmax(z: Floats, y: Ints) -> tuple[Floats, Floats]:
    rows = z.shape[1]
    true_class = y.astype(np.intp) * rows + np.arange(rows)  # places in the flat array
    z -= z.max(axis=0)
    true_logit = z.take(true_class)
    # The slope p - y is built in the memory of z, and is divided by the total last.
    slope = np.exp(z, out=z)
    slope.put(true_class, 0.0)
    rivals = slope.sum(axis=0)
    slope.put(true_class, -rivals)
    total = rivals + np.exp(true_logit)
    slope *= 1.0 / total
    return np.log(total) - true_logit, slope


class SideBySide(LogLoss):
    """This is the sum of the objectives of all models of one-vs-rest or one-vs-one.

    One pass gives all their gradients, so a method that steps by the gradient alone can train them
    together, and takes the same steps as it would for each. It has no Hessian.
    """

    def __init__(self, rows: AnyRows, penalty: Penalty, scaling: Scaling) -> None:
        super().__init__(rows, penalty, scaling)
        outcomes = np.array(list(self.strategy.outcomes()))  # (models, classes)
        own_weights = (outcomes != LEFT_OUT) @ rows.class_weights
        # Each model's loss is a mean over its own rows, and its penalty is scaled to match.
        ratios = self.n / np.where(own_weights > 0, own_weights, 1.0)
        self.is_penalised = self.is_penalised * np.repeat(ratios, self.width)
        self.l2 = penalty.l2 * self.is_penalised
        self.l1 = penalty.l1 * self.is_penalised if penalty.l1 else None
        models = np.array([np.flatnonzero(of_class != LEFT_OUT) for of_class in outcomes.T]).T
        signs = 1 - 2 * np.take_along_axis(outcomes, models, axis=0)
        self.kernel = partial(_of_all_models, models, signs.astype(float), ratios)

    def log_loss(self, point: Point) -> None:
        """The models' losses are not that of their combined probabilities."""


def _of_all_models(
    models: Ints,
    signs: Floats,
    ratios: Floats,
    strategy: Strategy,
    beta: Floats,
    blocks: Iterable[Block],
) -> Sums:
    """`models` and `signs` have a column for each class, with the models that learn from it."""
    loss = 0.0
    gradient = np.zeros(beta.shape)
    for block in blocks:
        z = block.logits(beta)
        own_signs = signs.take(block.y, axis=1)
        if len(models) == len(z):  # Every model learns from every row.
            losses, slopes = map(block.weighted, _binary(z, own_signs))
            loss += losses.sum()
        else:
            own = models.take(block.y, axis=1)
            places = own * len(block.y) + np.arange(len(block.y))  # in the flat array
            losses, own_slopes = map(block.weighted, _binary(z.take(places), own_signs))
            loss += np.vdot(losses, ratios.take(own))
            slopes = np.zeros(z.shape)
            slopes.ravel()[places] = own_slopes
        gradient[:, 0] += slopes.sum(axis=1)
        gradient[:, 1:] += column_sums(slopes, block.X)
    return loss, gradient * ratios[:, None]
