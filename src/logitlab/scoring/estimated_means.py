"""A model that was saved without the means of its terms gets them from what it does store."""

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, dense
from logitlab.features.columns import Columns
from logitlab.features.step import Step
from logitlab.features.steps.category import Category
from logitlab.features.steps.interaction import Interaction
from logitlab.features.steps.pixels import Pixels
from logitlab.features.steps.text import Text
from logitlab.scoring.model import Model
from logitlab.scoring.profiles import Spread
from logitlab.scoring.term_places import factor_places, places_of_steps

# A bin of a profile is stood for by its values at these evenly spaced quantiles.
QUANTILES_OF_A_BIN = (np.arange(50) + 0.5) / 50
TENTH = 0.1  # the share of the rows between two deciles


def estimated_means(model: Model) -> list[float]:
    """Return an estimate of the training mean of each of the recipe's `all_terms`."""
    recipe = model.recipe
    means = np.zeros(len(recipe.all_terms))
    for step, places in places_of_steps(recipe):
        if isinstance(step, Interaction):  # This is right if its columns are uncorrelated.
            first = means[factor_places(recipe, step.first)] - step.first.centre
            second = means[factor_places(recipe, step.second)] - step.second.centre
            means[places] = np.outer(first, second).ravel()
        else:
            means[places] = _means_of_step(model, step)
    return means.tolist()


def columns_with_rough_means(model: Model) -> list[str]:
    """Name the columns whose reasons rest on a mean that is only approximate."""
    if model.term_means:
        return []
    rough: set[str] = set()
    for step in model.recipe.steps:
        # A category's shares are exact, but know nothing of sampling weights or estimated gaps.
        has_exact_shares = (
            isinstance(step, Category)
            and step.regression is None
            and step.averaged_levels is None
            and not model.data.has_sampling_weights
        )
        if not has_exact_shares:
            rough.update(step.column_names)
    return [column.name for column in model.data.columns if column.name in rough]


def word_shares(model: Model, step: Text) -> Floats:
    """Return the share of the training rows that had each word, by undoing its IDF."""
    rows = sum(model.class_counts)
    return ((1 + rows) * np.exp(1 - np.array(step.idf)) - 1).clip(0, rows) / rows


def _means_of_step(model: Model, step: Step) -> Floats:
    if isinstance(step, Category):
        return np.array(step.shares[1:]) / sum(step.shares)
    if isinstance(step, Pixels):
        return np.array(step.fills)
    if isinstance(step, Text):  # Each row was scaled to length 1, so a typical length is used.
        weights = word_shares(model, step) * step.idf
        typical_length = float(np.sqrt(weights @ step.idf))
        return weights / max(typical_length, 1.0)
    return _means_over_profiles(model, step)


def _means_over_profiles(model: Model, step: Step) -> Floats:
    """Run a step on values that are spread as its column was. A gap counts as the median."""
    name = step.column_names[0]
    profile = model.profiles.get(name)
    if len(step.column_names) > 1 or profile is None or profile.spread is None:
        return np.zeros(len(step.terms))  # Nothing is known about a step of the user's own.
    *shares, share_of_gaps = profile.shares
    values = _values_by_bin(profile.spread, np.array(shares), sum(model.class_counts)).ravel()
    weights = np.repeat(shares, len(QUANTILES_OF_A_BIN)) / len(QUANTILES_OF_A_BIN)
    columns = Columns(pd.DataFrame({name: np.append(values, np.nan)}))
    columns.update({name: np.append(values, profile.spread.median)})
    return np.append(weights, share_of_gaps) @ dense(step.transform(columns))


def _values_by_bin(spread: Spread, shares: Floats, rows: float) -> Floats:
    """Return likely values for each bin of a profile, as (bins, values)."""
    deciles = np.array(spread.deciles)
    widths = np.diff(deciles)
    # A bin with more than a tenth of the rows has the rest on its upper edge, as tied values.
    untied_shares = TENTH / np.maximum(shares / (shares.sum() or 1.0), TENTH)
    positions = np.minimum(QUANTILES_OF_A_BIN / untied_shares[:, None], 1.0)
    middle = deciles[:-1, None] + widths[:, None] * positions[1:-1]
    below = _tail(deciles[0] - spread.low, widths[:1], shares[0] * rows, 1 - positions[0])
    above = _tail(spread.high - deciles[-1], widths[-1:], shares[-1] * rows, QUANTILES_OF_A_BIN)
    values = np.vstack([deciles[0] - below, middle, deciles[-1] + above])
    edges = np.array([spread.low, *deciles, spread.high])
    holds_whole_numbers = (edges == edges.round()).all()
    return np.ceil(values) if holds_whole_numbers else values


def _tail(length: float, next_width: Floats, rows: float, quantiles: Floats) -> Floats:
    """Return distances beyond an outer decile, for a tail that thins out exponentially.

    Its scale shows in the extreme value, and in the width of the next bin, if there is one.
    The smaller is taken, since a single outlier can set the extreme.
    """
    scale = min([length / (1 + np.log1p(rows)), *(next_width / np.log(2))])
    return np.minimum(-scale * np.log1p(-quantiles), length)
