"""A row's reasons are the columns that push it most toward a class, from the training average.

A term pushes the log-odds by its coefficient times its distance from its training mean. A column's
push is the sum over its terms, so neither its units nor its reference level matter. The pushes of
all columns add up to the row's log-odds, less the mean log-odds of the training rows.

Where columns share an effect, as with one level in the same rows of both, the fit gives it all to
whichever term was kept. Reasons use the model's `shared_coefficients`, which divide it evenly.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from logitlab.arrays import Floats, Ints, Matrix, dense
from logitlab.errors import UserError
from logitlab.features.recipe import Recipe
from logitlab.features.step import Columns, Step
from logitlab.features.steps.category import Category
from logitlab.features.steps.effect import Effect
from logitlab.features.steps.interaction import Factor, Interaction
from logitlab.features.steps.pixels import Pixels
from logitlab.features.steps.text import Text
from logitlab.model.strategies import OneVsOne, Ordinal, Softmax, Strategy
from logitlab.scoring.model import Model
from logitlab.scoring.profiles import Spread

# A smaller push, in log-odds, may be only the rounding of a stored mean.
SMALLEST_PUSH = 1e-6
# A script may ask any model for this many reasons. More than that, and more than the model has
# columns, is a slip that could fill the memory with empty cells.
REASONS_ALWAYS_ALLOWED = 100
NO_REASONS = 0  # in a request, because MLflow needs a number as a parameter's default


# A bin of a profile is stood for by its values at these evenly spaced quantiles.
QUANTILES_OF_A_BIN = (np.arange(50) + 0.5) / 50
TENTH = 0.1  # the share of the rows between two deciles


class _Slopes(NamedTuple):
    """Each of these terms adds its slope times its distance from its mean to one column's push."""

    column: int
    terms: Ints
    slopes: Floats


class Reasons:
    """This names the first `count` reasons of each row. No row depends on any other."""

    def __init__(self, model: Model, count: int) -> None:
        self.model = model
        self.columns = [column.name for column in model.data.columns]
        most = max(REASONS_ALWAYS_ALLOWED, len(self.columns))
        is_whole = isinstance(count, int | np.integer) and not isinstance(count, bool)
        if not is_whole or not 1 <= count <= most:
            raise UserError(f"Cannot give {count!r} reasons. Ask for a number from 1 to {most}.")
        self.headings = [f"reason_{rank}" for rank in range(1, count + 1)]
        self.terms = TermPushes(
            model.recipe, self.columns, model.term_means or estimated_means(model)
        )
        self.recipe = self.terms.recipe
        self._slopes: dict[tuple[int, bool], sparse.csc_array] = {}

    def of(self, X: Matrix, predicted_classes: Ints) -> dict[str, pa.Array]:
        """Return the columns `reason_1` and so on, for rows that `self.recipe` has encoded."""
        pushes = self.pushes(X, predicted_classes)
        no_reason = len(self.columns)
        names = pa.array([*self.columns, ""], pa.large_string())
        rows = np.arange(len(pushes))
        reasons = {}
        for heading in self.headings:
            # The earlier column wins a tie, whatever the rounding of the fit.
            is_strongest = pushes >= pushes.max(axis=1, keepdims=True) - SMALLEST_PUSH
            strongest = is_strongest.argmax(axis=1)
            is_reason = pushes[rows, strongest] > SMALLEST_PUSH
            reasons[heading] = names.take(np.where(is_reason, strongest, no_reason))
            pushes[rows, strongest] = 0.0
        return reasons

    def pushes(self, X: Matrix, predicted_classes: Ints) -> Floats:
        """Return the pushes toward the event, or else the predicted class, as (rows, columns)."""
        if len(self.model.data.classes) == 2:
            return self._pushes_toward(1, X)
        pushes = np.empty((X.shape[0], len(self.columns)))
        for target in np.unique(predicted_classes).tolist():
            rows = np.flatnonzero(predicted_classes == target)
            pushes[rows] = self._pushes_toward(target, X[rows])
        return pushes

    def _pushes_toward(self, target: int, X: Matrix) -> Floats:
        pushes = self._pushes_by(target, X, is_shared=False)
        if self.model.shared_coefficients is None:
            return pushes
        shared = self._pushes_by(target, X, is_shared=True)
        # A new row may break the tie between the columns. Then only the fit's own terms explain it.
        is_tied = np.abs(shared.sum(axis=1) - pushes.sum(axis=1)) < SMALLEST_PUSH
        return np.where(is_tied[:, None], shared, pushes)

    def slopes(self, target: int, is_shared: bool) -> sparse.csc_array:
        """Return what a unit of each term adds to each push toward a class, as (terms, columns)."""
        model = self.model
        if (target, is_shared) not in self._slopes:
            of_kept = np.array(model.coefficients)[:, 1:]
            of_all = model.shared_coefficients if is_shared else model.recipe.with_dropped(of_kept)
            toward = _coefficients_toward(model.classifier, np.array(of_all), target)
            self._slopes[target, is_shared] = self.terms.slope_matrix(toward)
        return self._slopes[target, is_shared]

    def _pushes_by(self, target: int, X: Matrix, is_shared: bool) -> Floats:
        slopes = self.slopes(target, is_shared)
        pushes = np.subtract(dense(X @ slopes), self.terms.means @ slopes, order="C")
        pushes[np.isnan(pushes)] = 0.0  # An absurd cell can push infinitely far in both directions.
        return pushes


class TermPushes:
    """This says to which columns each of a recipe's `all_terms` adds its push."""

    def __init__(self, recipe: Recipe, columns: list[str], means: list[float]) -> None:
        # A dropped term has no coefficient, but may still be a factor of an interaction.
        self.recipe = recipe.model_copy(update={"dropped": []}) if recipe.dropped else recipe
        self.columns = columns
        self.means = np.array(means)
        self._position_of = {name: position for position, name in enumerate(columns)}

    def slope_matrix(self, coefficients: Floats) -> sparse.csc_array:
        """Return how much a unit of each term adds to each column's push, as (terms, columns)."""
        parts = list(self._slopes(coefficients))
        terms = np.concatenate([part.terms for part in parts])
        columns = np.repeat([part.column for part in parts], [len(part.terms) for part in parts])
        slopes = np.concatenate([part.slopes for part in parts])
        # SciPy adds up the slopes that fall in the same place.
        matrix = sparse.csc_array((slopes, (terms, columns)), (len(self.means), len(self.columns)))
        matrix.eliminate_zeros()
        return matrix

    def _slopes(self, coefficients: Floats) -> Iterator[_Slopes]:
        for step, places in _places_of_steps(self.recipe):
            if isinstance(step, Interaction):
                yield from self._shared_slopes(step, places, coefficients[places])
            elif len(step.column_names) == 1:
                yield _Slopes(self._position_of[step.column_names[0]], places, coefficients[places])
            elif isinstance(step, Effect):
                yield from self._slopes_of_pair(step, places, coefficients[places])
            else:
                for term, place in zip(step.terms, places[:, None], strict=True):
                    for name in term.columns:
                        share = coefficients[place] / len(term.columns)
                        yield _Slopes(self._position_of[name], place, share)

    def _slopes_of_pair(self, step: Effect, cells: Ints, coefficients: Floats) -> Iterator[_Slopes]:
        """Share the effect of a pair between its two columns, by the rule of `_shared_slopes`.

        A column's own effect is the pair's, averaged over the training rows of the other column.
        """
        shape = [axis.width for axis in step.axes]
        table = coefficients.reshape(shape)
        shares = self.means[cells].reshape(shape)
        of_first = table @ shares.sum(axis=0)
        of_second = shares.sum(axis=1) @ table
        lead_of_first = (of_first[:, None] - of_second).ravel()
        first, second = (self._position_of[name] for name in step.column_names)
        yield _Slopes(first, cells, (coefficients + lead_of_first) / 2)
        yield _Slopes(second, cells, (coefficients - lead_of_first) / 2)

    def _shared_slopes(
        self, step: Interaction, products: Ints, coefficients: Floats
    ) -> Iterator[_Slopes]:
        """Share an interaction between its two columns as Shapley values do.

        Each column gets its own effect with the other at its mean, and half of what is left.
        For the product ab, the first gets (ab + a mean(b) - mean(a) b) / 2, less the mean of that.
        Half of ab alone would depend on where a and b have their zeros.
        """
        first_column, second_column = (self._position_of[name] for name in step.column_names)
        first = _factor_places(self.recipe, step.first)
        second = _factor_places(self.recipe, step.second)
        halves = coefficients.reshape(len(first), len(second)) / 2
        slopes_of_first = halves @ (self.means[second] - step.second.centre)
        slopes_of_second = (self.means[first] - step.first.centre) @ halves
        yield _Slopes(first_column, products, halves.ravel())
        yield _Slopes(first_column, first, slopes_of_first)
        yield _Slopes(first_column, second, -slopes_of_second)
        yield _Slopes(second_column, products, halves.ravel())
        yield _Slopes(second_column, first, -slopes_of_first)
        yield _Slopes(second_column, second, slopes_of_second)


def _coefficients_toward(strategy: Strategy, coefficients: Floats, target: int) -> Floats:
    """Return each term's coefficient in the log-odds of a class against the other classes.

    Softmax and one-vs-one have log-odds against each other class, and those are averaged.
    An ordinal model has one direction, which is toward the higher classes.
    """
    if strategy.classes == 2 or isinstance(strategy, Ordinal):
        return coefficients[0]
    if isinstance(strategy, Softmax):
        return coefficients[target] - np.delete(coefficients, target, axis=0).mean(axis=0)
    if isinstance(strategy, OneVsOne):
        earlier, later = strategy.pairs
        toward_target = np.vstack([coefficients[later == target], -coefficients[earlier == target]])
        return toward_target.mean(axis=0)
    return coefficients[target]


def _places_of_steps(recipe: Recipe) -> Iterator[tuple[Step, Ints]]:
    """Give each step that makes terms, with the positions of those terms."""
    start = 0
    for step in recipe.steps:
        if step.makes_terms:
            stop = start + step.size()[0]
            yield step, np.arange(start, stop)
            start = stop


def _factor_places(recipe: Recipe, factor: Factor) -> Ints:
    """Return the positions of the terms on one side of an interaction: its column's first terms."""
    columns = (factor.column,)
    places = [place for place, term in enumerate(recipe.all_terms) if term.columns == columns]
    return np.array(places[: len(factor.terms)], int)


# A model that was saved without the means of its terms gets them from what it does store.


def estimated_means(model: Model) -> list[float]:
    """Return an estimate of the training mean of each of the recipe's `all_terms`."""
    recipe = model.recipe
    means = np.zeros(len(recipe.all_terms))
    for step, places in _places_of_steps(recipe):
        if isinstance(step, Interaction):  # This is right if its columns are uncorrelated.
            first = means[_factor_places(recipe, step.first)] - step.first.centre
            second = means[_factor_places(recipe, step.second)] - step.second.centre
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
