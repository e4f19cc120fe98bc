"""The conditional likelihood asks which rows of a matched set are its cases, given their number.

A choice of m rows has a probability in proportion to exp(the sum of their logits). Whatever the
rows of a set share cancels, so there is no intercept. With one case this is a softmax. With
several, the sum over all choices is built up row by row (Gail, Lubin and Rubinstein, 1981).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln

from logitlab.arrays import Floats, Ints, Mask
from logitlab.model.objective import Objective, Point
from logitlab.model.penalties import Penalty

MOST_CELLS = 2_000_000  # of the terms, or the recursion's covariances, that are held at a time


@dataclass(frozen=True)
class Sets:
    """These sets all have the same size and the same number of cases, which come first."""

    numbers: Ints  # of the sets
    X: Floats  # (terms, rows of a set, sets)
    cases: int

    @property
    def baseline(self) -> float:
        """With no predictors, a set's loss is the logarithm of the number of choices."""
        size = self.X.shape[1]
        return float(gammaln(size + 1) - gammaln(self.cases + 1) - gammaln(size - self.cases + 1))

    def derivatives(self, theta: Floats, order: int) -> tuple[Floats, Floats, Floats]:
        """Give each set's loss and, up to `order`, the summed gradient and Hessian."""
        z = np.tensordot(theta, self.X, 1)
        if self.cases == 1:
            log_total, mean, covariance = _one_case(self.X, z, order)
        else:
            log_total, mean, covariance = _several_cases(self.X, z, self.cases, order)
        losses = log_total - z[: self.cases].sum(axis=0)
        return losses, mean - self.X[:, : self.cases].sum(axis=(1, 2)), covariance

    def concordances(self, theta: Floats) -> Floats:
        """Give each set's share of case-control pairs in the right order. A tie counts half."""
        z = np.tensordot(theta, self.X, 1)
        # Equal rows may differ in the last bits of a product.
        signs = [np.sign((case - z[self.cases :]).round(10)) for case in z[: self.cases]]
        return (1 + np.mean(signs, axis=(0, 1))) / 2


def _one_case(X: Floats, z: Floats, order: int) -> tuple[Floats, Floats, Floats]:
    """Give each set's log of the sum over choices, and the summed moments of the chosen terms."""
    highest = z.max(axis=0)
    p = np.exp(z - highest)
    total = p.sum(axis=0)
    p /= total
    flat = X.reshape(len(X), p.size)
    covariance = np.zeros((len(X), len(X)))
    if order == 2:
        deviations = X - np.einsum("trs,rs->ts", X, p)[:, None]
        deviations *= np.sqrt(p)
        covariance = deviations.reshape(flat.shape) @ deviations.reshape(flat.shape).T
    return highest + np.log(total), flat @ p.ravel(), covariance


def _several_cases(X: Floats, z: Floats, cases: int, order: int) -> tuple[Floats, Floats, Floats]:
    """Give the same by a recursion, whose entry k is about the choices of k of the rows so far.

    Such a choice has the next row or lacks it, so its moments are those of a mixture of two.
    """
    terms, size, sets = X.shape
    log_total = np.full((cases + 1, sets), -np.inf)
    log_total[0] = 0.0
    mean = np.zeros((terms, cases + 1, sets))
    covariance = np.zeros((terms, terms, cases + 1, sets if order == 2 else 0))
    for row in range(size):
        # Only these entries can be reached by now, and can still lead to all cases.
        first, last = max(1, cases - (size - 1 - row)), min(row + 1, cases)
        k, fewer = slice(first, last + 1), slice(first - 1, last)
        log_with_row = log_total[fewer] + z[row]
        log_total[k] = np.logaddexp(log_total[k], log_with_row)
        share = np.exp(log_with_row - log_total[k])
        gap = mean[:, fewer] + X[:, row, None] - mean[:, k]
        mean[:, k] += share * gap
        if order == 2:
            between = (1 - share) * gap * gap[:, None]
            covariance[:, :, k] += share * (covariance[:, :, fewer] - covariance[:, :, k] + between)
    return log_total[cases], mean[:, cases].sum(axis=1), covariance[:, :, cases].sum(axis=2)


def sets_by_shape(X: Floats, is_case: Mask, set_of_row: Ints) -> list[Sets]:
    """Gather the sets of each shape. One that lacks a case or a control says nothing."""
    order = np.argsort(2 * set_of_row + ~is_case, kind="stable")
    sizes = np.bincount(set_of_row)
    cases = np.bincount(set_of_row[is_case], minlength=len(sizes))
    starts = sizes.cumsum() - sizes
    base = sizes.max() + 1
    shapes = np.where((cases > 0) & (cases < sizes), sizes * base + cases, 0)
    gathered = []
    for shape in np.unique(shapes[shapes > 0]).tolist():
        size, chosen = divmod(shape, int(base))
        numbers = np.flatnonzero(shapes == shape)
        places, sign = np.arange(size), 1.0
        # To choose the controls, by opposite logits, is the same and quicker.
        if 2 * chosen > size:
            places, sign, chosen = places[::-1], -1.0, size - chosen
        cells = len(numbers) * X.shape[1] * (chosen * X.shape[1] if chosen > 1 else size)
        for part in np.array_split(numbers, min(1 + cells // MOST_CELLS, len(numbers))):
            values = X[order[starts[part] + places[:, None]]]
            values -= values[0].copy()  # What the set shares cancels, and would only cost digits.
            values *= sign
            gathered.append(Sets(part, np.ascontiguousarray(values.transpose(2, 0, 1)), chosen))
    return gathered


class ConditionalLoss(Objective):
    """This is the mean over the sets of minus the conditional log-likelihood, plus a penalty."""

    def __init__(self, sets: list[Sets], penalty: Penalty | None = None) -> None:
        self.sets = sets
        self.penalty = penalty or Penalty()
        self.size = len(sets[0].X)
        self.n = self.observations = float(sum(len(alike.numbers) for alike in sets))
        self.shrinks = self.penalty.shrinks
        self.l1 = np.full(self.size, self.penalty.l1) if self.penalty.l1 else None

    def at(self, theta: Floats) -> Point:
        parts = [alike.derivatives(theta, 1) for alike in self.sets]
        value = sum(losses.sum() for losses, _, _ in parts) / self.n + self.penalty_at(theta)
        gradient = np.sum([gradient for _, gradient, _ in parts], axis=0) / self.n
        return Point(theta, float(value), gradient + self.penalty.l2 * theta)

    def penalty_at(self, theta: Floats) -> float:
        return float(self.penalty.l2 * theta @ theta / 2 + self.penalty.l1 * np.abs(theta).sum())

    def hessian(self, theta: Floats) -> Floats:
        summed = np.sum([alike.derivatives(theta, 2)[2] for alike in self.sets], axis=0)
        return summed / self.n + self.penalty.l2 * np.eye(self.size)

    definite_hessian = hessian  # No direction is flat, as one is in a softmax over classes.

    def parameters_of(self, terms: Ints) -> Ints:
        """There is no intercept, so the terms are the parameters."""
        return terms

    def with_penalty(self, penalty: Penalty) -> Self:
        return type(self)(self.sets, penalty)

    def of_terms(self, terms: Ints | Mask) -> Self:
        """Make the objective of a model that has only these terms."""
        sets = [Sets(alike.numbers, alike.X[terms], alike.cases) for alike in self.sets]
        return type(self)(sets, self.penalty)

    def of_sets(self, is_wanted: Mask) -> Self:
        """Make the objective of the sets whose numbers are marked."""
        sets = []
        for alike in self.sets:
            if (kept := is_wanted[alike.numbers]).any():
                sets.append(Sets(alike.numbers[kept], alike.X.compress(kept, 2), alike.cases))
        return type(self)(sets, self.penalty)
