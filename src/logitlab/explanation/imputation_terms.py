"""These are the terms from which multiple imputation predicts a gap."""

import numpy as np

from logitlab.arrays import Floats, Ints, dense
from logitlab.fitting.design import Design

# Of more terms than this, the rarest levels are left out. They say little about a gap.
MOST_TERMS = 200


class ImputationTerms:
    """The terms are a constant, the design's own on its standard scale, and the outcome.

    A term that changes with an imputed value, such as its spline, is not among them. Where an
    imputed column has an interaction, its partner also enters times the outcome, so that the
    imputations keep the interaction.
    """

    def __init__(self, design: Design, imputed: list[str]) -> None:
        self.design = design
        usable = [
            position
            for position, term in enumerate(design.terms)
            if term.kind in ("number", "indicator") or not set(term.columns) & set(imputed)
        ]
        levels = [position for position in usable if design.terms[position].kind == "indicator"]
        levels.sort(key=lambda position: design.scaling.centre[position])  # the rarest first
        left_out = set(levels[: max(0, len(usable) - MOST_TERMS)])
        self.kept = np.array([position for position in usable if position not in left_out], int)

        partners = {
            name
            for term in design.terms
            if term.kind == "interaction" and set(term.columns) & set(imputed)
            for name in term.columns
            if name not in imputed
        }
        self.partner_places = [place for name in sorted(partners) for place in self.places(name)]

    def of_rows(self, positions: Ints) -> Floats:
        """Return the terms of these rows of the design, (rows, terms)."""
        table = self.design.table
        classes = np.arange(1, len(table.schema.classes))
        outcome = table.y[positions, None] == classes
        X = self.design.X[positions]
        if len(self.kept) < X.shape[1]:
            X = X[:, self.kept]
        predictors = dense(X)
        predictors -= self.design.scaling.centre[self.kept]
        predictors /= self.design.scaling.scale[self.kept]
        parts = [np.ones((len(positions), 1)), predictors, outcome]
        parts += [outcome * predictors[:, [place - 1]] for place in self.partner_places]
        return np.hstack(parts)

    def places(self, column: str) -> Ints:
        """Return where a column's own terms stand."""
        terms = (self.design.terms[position] for position in self.kept)
        return 1 + np.flatnonzero([term.columns == (column,) for term in terms])

    def sources(self, places: Ints) -> Ints:
        """Return the positions in the design of the terms at these places."""
        return self.kept[places - 1]

    def standardised(self, values: Floats, places: Ints) -> Floats:
        sources = self.sources(places)
        return (values - self.design.scaling.centre[sources]) / self.design.scaling.scale[sources]

    def in_units(self, values: Floats, place: int) -> Floats:
        source = self.kept[place - 1]
        return values * self.design.scaling.scale[source] + self.design.scaling.centre[source]
