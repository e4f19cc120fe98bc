"""These are rough prices, in nanoseconds, by which `auto` picks its method.

Only their ratios matter much, and a wrong price costs time but never changes the minimum.
"""

from logitlab.model.curvature import MOST_PARAMETERS, fits_exactly
from logitlab.model.kernels import SMALL
from logitlab.model.objective import Objective

UNAFFORDABLE = float("inf")


def of_step(objective: Objective) -> float:
    """Return the price of one L-BFGS step, which takes one pass for the gradient."""
    rows = objective.rows
    logits = objective.strategy.logits_a_row
    # A dense cell is read once for all logits, and reading it is most of its price.
    price_a_cell = 1.0 * logits if rows.is_sparse else 0.2 + 0.02 * logits
    overhead = 1e5
    products = rows.cells * price_a_cell
    probabilities = 3.0 * rows.count * logits
    two_loops = 20.0 * objective.l2.size
    return overhead + products + probabilities + two_loops


def of_exact(objective: Objective) -> float:
    """Return the price of computing and factorising the exact Hessian of each problem."""
    if not fits_exactly(objective):
        return UNAFFORDABLE
    grams = objective.strategy.logits_a_row * objective.family.grams_a_logit
    overhead = 3e4
    factors = objective.family.problems * (overhead + _of_factor(objective.size))
    return grams * _of_gram(objective) + factors


def of_by_class(objective: Objective) -> float:
    """Return the price of each class's own block of a softmax's Hessian."""
    classes = objective.family.logits_a_problem
    if classes == 1 or classes * objective.width**2 > MOST_PARAMETERS**2:
        return UNAFFORDABLE
    return of_step(objective) + classes * (_of_gram(objective) + 2 * _of_factor(objective.width))


def of_shared(objective: Objective) -> float:
    """Return the price of one covariance of the columns, which all logits share."""
    if objective.width > MOST_PARAMETERS / 2:
        return UNAFFORDABLE
    return of_step(objective) + _of_gram(objective) + 2 * _of_factor(objective.width)


def _of_gram(objective: Objective) -> float:
    """Return the price of one weighted product X'WX."""
    rows = objective.rows
    width = objective.width
    if rows.is_sparse and rows.count * rows.columns > SMALL:
        overhead = 5e5
        full_columns = int(rows.is_full.sum())
        full_cells = full_columns * rows.count
        other_cells = max(rows.cells - full_cells, 0)
        with_full_columns = 2.0 * full_cells + 0.5 * other_cells * full_columns
        pairs_of_cells = 3.0 * other_cells**2 / rows.count
        dense_result = 10.0 * width**2
        return overhead + with_full_columns + pairs_of_cells + dense_result
    overhead = 1e4
    price_a_cell = 0.6 + 0.003 * width
    return overhead + rows.count * width * price_a_cell


def _of_factor(size: int) -> float:
    """Return the price of a Cholesky factorisation."""
    price_an_entry = 7.0 + 0.006 * size
    return size**2 * price_an_entry
