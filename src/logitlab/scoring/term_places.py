"""These functions find where a step's terms stand among a recipe's `all_terms`."""

from collections.abc import Iterator

import numpy as np

from logitlab.arrays import Ints
from logitlab.features.recipe import Recipe
from logitlab.features.step import Step
from logitlab.features.steps.interaction import Factor


def places_of_steps(recipe: Recipe) -> Iterator[tuple[Step, Ints]]:
    """Give each step that makes terms, with the positions of those terms."""
    start = 0
    for step in recipe.steps:
        if step.makes_terms:
            stop = start + len(step.terms)
            yield step, np.arange(start, stop)
            start = stop


def factor_places(recipe: Recipe, factor: Factor) -> Ints:
    """Return the positions of the terms on one side of an interaction: its column's first terms."""
    columns = (factor.column,)
    places = [place for place, term in enumerate(recipe.all_terms) if term.columns == columns]
    return np.array(places[: len(factor.terms)], int)
