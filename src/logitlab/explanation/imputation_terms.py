"""These are the terms from which multiple imputation predicts a gap."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Floats, Ints, Matrix, dense
from logitlab.fitting.design import Design
from logitlab.model.blocks import Block, Sums
from logitlab.model.kernels.gram import gram_of
from logitlab.model.penalties import Penalty
from logitlab.model.products import column_sums, logits
from logitlab.model.strategies import Strategy

# Of more terms than this, the rarest levels are left out. They say little about a gap.
MOST_TERMS = 200


class ImputationTerms:
    """The terms are a constant, the design's own on its standard scale, and the outcome.

    A term's index among these is called its place.
    """

    def __init__(self, design: Design, imputed: list[str]) -> None:
        self.design = design
        levels = np.flatnonzero(
            [term.kind in ("indicator", "interaction") for term in design.terms]
        )
        rarest_first = levels[np.argsort(np.abs(design.scaling.centre[levels]), kind="stable")]
        left_out = rarest_first[: max(0, len(design.terms) - MOST_TERMS)]
        self.kept = np.delete(np.arange(len(design.terms)), left_out)
        self.later_classes = np.arange(1, len(design.table.schema.classes))
        self.outcome_places = len(self.kept) + self.later_classes
        self.count = 1 + len(self.kept) + len(self.later_classes)
        self.changing = self.places(*imputed)

    def places(self, *columns: str) -> Ints:
        """Return where the terms stand that are made from any of these columns."""
        names = set(columns)
        terms = (self.design.terms[position] for position in self.kept)
        return 1 + np.flatnonzero([not names.isdisjoint(term.columns) for term in terms])

    def sources(self, places: Ints) -> Ints:
        """Return the positions in the design of the terms at these places."""
        return self.kept[places - 1]

    def standardised(self, values: Floats, places: Ints) -> Floats:
        sources = self.sources(places)
        return (values - self.design.scaling.centre[sources]) / self.design.scaling.scale[sources]

    def in_units(self, values: Floats, place: int) -> Floats:
        source = self.kept[place - 1]
        return values * self.design.scaling.scale[source] + self.design.scaling.centre[source]

    def as_filled(self, positions: Ints) -> Floats:
        """Return the terms of these rows as the design has them, (rows, terms)."""
        X = self.design.X[positions]
        if len(self.kept) < X.shape[1]:
            X = X[:, self.kept]
        scaling = self.design.scaling
        rows = np.empty((len(positions), self.count))
        rows[:, 0] = 1.0
        predictors = rows[:, 1 : 1 + len(self.kept)]
        np.subtract(dense(X), scaling.centre[self.kept], out=predictors)
        predictors /= scaling.scale[self.kept]
        rows[:, self.outcome_places] = self.design.table.y[positions, None] == self.later_classes
        return rows

    def gram_as_filled(self) -> Floats:
        """Return the weighted Gram matrix of all rows' terms, as the design has them."""
        objective = self.design.objective("softmax", Penalty())
        scaling = objective.inner
        gram, by_class = objective.total(
            _gram_and_class_sums, objective.zero(), scaling.centre, self.design.table.y
        )
        kept = np.append(0, 1 + self.kept)
        gram = (gram / np.outer(scaling.divisors, scaling.divisors))[np.ix_(kept, kept)]
        by_class = scaling.gradient(by_class)[:, kept]
        return np.block([[gram, by_class.T], [by_class, np.diag(by_class[:, 0])]])


def _gram_and_class_sums(
    strategy: Strategy, beta: Floats, centre: Floats, y: Ints, blocks: Iterable[Block]
) -> Sums:
    """Sum the Gram matrix of the centred rows, and the rows of each class after the first."""
    width = beta.shape[1]
    later_classes = np.arange(1, strategy.classes)
    gram = np.zeros((width, width))
    by_class = np.zeros((len(later_classes), width))
    for block in blocks:
        gram += gram_of(block, centre)(block.weighted(np.ones(block.X.shape[0])))
        is_member = y[block.rows] == later_classes[:, None]
        by_class += _sums_with_constant(block.weighted(is_member.astype(float)), block.X)
    return gram, by_class


def _sums_with_constant(weights: Floats, X: Matrix) -> Floats:
    return np.hstack([weights.sum(axis=1, keepdims=True), column_sums(weights, X)])


@dataclass(frozen=True)
class IncompleteRows:
    """These rows multiply like the matrix of their terms, though a sparse design stays sparse."""

    terms: ImputationTerms
    X: Matrix  # as the design has it
    y: Ints
    changing: Floats  # the present values of the terms that imputation changes

    def times(self, slopes: Floats) -> Floats:
        """Multiply each row of slopes by each of these rows, which gives (slopes, rows)."""
        terms = self.terms
        on_design = np.zeros((len(slopes), 1 + self.X.shape[1]))
        on_design[:, np.append(0, 1 + terms.kept)] = slopes[:, : 1 + len(terms.kept)]
        on_design[:, 1 + terms.sources(terms.changing)] = 0.0
        by_class = np.hstack([np.zeros((len(slopes), 1)), slopes[:, terms.outcome_places]])
        products = logits(self.X, terms.design.scaling.to_units(on_design))
        return products + slopes[:, terms.changing] @ self.changing.T + by_class[:, self.y]

    def sums(self, weights: Floats) -> Floats:
        """Sum the terms with each row of weights, which gives (weights, terms)."""
        terms = self.terms
        in_units = _sums_with_constant(weights, self.X)
        of_design = terms.design.scaling.gradient(in_units)[:, np.append(0, 1 + terms.kept)]
        sums = np.hstack([of_design, weights @ (self.y[:, None] == terms.later_classes)])
        sums[:, terms.changing] = weights @ self.changing
        return sums
