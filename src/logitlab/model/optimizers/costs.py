"""Rough prices, in nanoseconds, by which `auto` picks its method. They never alter the answer."""

from logitlab.model.curvature import MOST_PARAMETERS, fits_exactly
from logitlab.model.kernels import SMALL
from logitlab.model.objective import Objective

UNAFFORDABLE = float("inf")


def of_step(objective: Objective) -> float:
    """One pass for the gradient, and L-BFGS's own arithmetic."""
    rows, logits = objective.rows, objective.strategy.logits_a_row
    cell = 1.0 * logits if rows.is_sparse else 0.2 + 0.02 * logits
    return 1e5 + rows.cells * cell + 3.0 * rows.count * logits + 20.0 * objective.l2.size


def of_exact(objective: Objective) -> float:
    if not fits_exactly(objective):
        return UNAFFORDABLE
    strategy = objective.strategy
    grams = strategy.logits_a_row * ((strategy.classes - 1) / 2 if strategy.joint else 1)
    return grams * _of_gram(objective) + strategy.problems * (3e4 + _of_factor(objective.size))


def of_shared(objective: Objective) -> float:
    if objective.width > MOST_PARAMETERS / 2:
        return UNAFFORDABLE
    return of_step(objective) + _of_gram(objective) + 3 * _of_factor(objective.width)


def _of_gram(objective: Objective) -> float:
    rows, width = objective.rows, objective.width
    if rows.is_sparse and rows.count * rows.columns > SMALL:
        return 5e5 + 3.0 * rows.cells**2 / rows.count + 10.0 * width**2
    return 1e4 + rows.count * width * (0.6 + 0.003 * width)


def _of_factor(size: int) -> float:
    return size**2 * (7.0 + 0.006 * size)
