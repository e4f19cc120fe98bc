"""A predictor is a column of the table, with the terms that move when its value changes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from logitlab.analysis.fitting.design import Design
from logitlab.arrays import Floats, Ints, Matrix, dense
from logitlab.data.formats.raw_table import match_names
from logitlab.data.labels import MISSING
from logitlab.data.table import Table
from logitlab.errors import UserError, suggestion
from logitlab.features.quantiles import is_flag, known_values, median
from logitlab.features.recipe import Recipe
from logitlab.features.step import NUMERIC_KINDS

Values = dict[str, Floats]  # by column: its numbers, or the positions of its levels

# A direction whose variance is below this share of the largest does not vary at all.
NO_VARIANCE = 1e-10
# A change with more than this share of its length in such directions cannot be estimated.
LEAST_UNSUPPORTED_SHARE = 1e-6


@dataclass(frozen=True)
class StudiedColumn:
    design: Design
    name: str
    chosen_per: float | None
    _terms_by_kinds: dict[tuple[str, ...], Ints] = field(default_factory=dict, init=False)

    @cached_property
    def levels(self) -> list[str] | None:
        return self.design.recipe.levels(self.name)

    @property
    def special(self) -> tuple[float, ...]:
        return self.design.table.special.get(self.name, ())

    def as_amounts(self, values: Floats) -> Floats:
        """Move a computed value that happens to equal a special code to the next float."""
        if not self.special:
            return values
        return np.where(np.isin(values, self.special), np.nextafter(values, np.inf), values)

    def after_step(self, values: Floats) -> Floats:
        """Raise each amount by the column's step. A special code stays as it is."""
        return np.where(np.isin(values, self.special), values, self.as_amounts(values + self.per))

    @cached_property
    def is_flag(self) -> bool:
        return not self.levels and is_flag(self.design.table, self.name)

    @cached_property
    def per(self) -> float:
        """The step is the user's, or else the power of ten nearest to the standard deviation."""
        if self.levels or self.is_flag:
            return 1.0
        if self.chosen_per:
            return self.chosen_per
        values, weight = known_values(self.design.table, self.name)
        spread = np.sqrt(np.cov(values, aweights=weight, ddof=0))
        step = 10.0 ** round(float(np.log10(spread))) if spread > 0 else 1.0
        if (values == values.round()).all():
            return max(step, 1.0)
        return step

    @cached_property
    def typical(self) -> float:
        """A column that must be held fixed is held at its reference level, or at its median."""
        if self.levels or self.is_flag:
            return 0.0
        return median(*known_values(self.design.table, self.name))

    @cached_property
    def terms(self) -> Ints:
        """These are the positions in the design of all terms that are made from the column."""
        return np.flatnonzero([self.name in term.columns for term in self.design.terms])

    def terms_of_kind(self, *kinds: str) -> Ints:
        if kinds not in self._terms_by_kinds:
            is_wanted = [self.design.terms[term].kind in kinds for term in self.terms]
            self._terms_by_kinds[kinds] = self.terms[is_wanted]
        return self._terms_by_kinds[kinds]

    @cached_property
    def partners(self) -> list[str]:
        """These are the other columns in the column's interactions."""
        terms = [term for term in self.design.recipe.all_terms if self.name in term.columns]
        names = dict.fromkeys(name for term in terms for name in term.columns)
        return [name for name in names if name != self.name]

    def level_of(self, term: int) -> int:
        """Return the position in `levels` of the level that an indicator stands for."""
        return self._level_positions[self.design.terms[term].name.removeprefix(f"{self.name}=")]

    @cached_property
    def _level_positions(self) -> dict[str, int]:
        return {level: position for position, level in enumerate(self.levels or [])}

    def observed(self, features: pd.DataFrame) -> Floats:
        """Return the column's numbers, or the positions of its levels, with NaN in its gaps."""
        if not self.levels:
            return features[self.name].to_numpy(float)
        codes = self.design.recipe.level_codes(self.name, features)
        if MISSING in self.levels:  # The blanks of a tick box are a level.
            return codes.astype(float)
        return np.where(features[self.name].array.isna(), np.nan, codes)

    @cached_property
    def in_design(self) -> Floats:
        """These are the observed values in all rows, which every completion needs again."""
        return self.observed(self.design.table.features)

    def values_in(self, features: pd.DataFrame, X: Matrix) -> Floats:
        """Return the column in some rows of the design. Its gaps are read back from their X."""
        values = self.observed(features)
        gaps = np.flatnonzero(np.isnan(values))
        if not len(gaps):
            return values
        if self.levels:
            terms = self.terms_of_kind("indicator")
            worth = np.array([self.level_of(term) for term in terms])
        else:
            terms = self.terms_of_kind("number")
            worth = np.ones(len(terms))
        values = values.copy()
        values[gaps] = X[gaps][:, terms] @ worth
        return values

    def encode(self, values: Values) -> Floats:
        """Return the column's terms, given its values and those of its partners."""
        if len(self.terms) == len(self.terms_of_kind("number")) == 1 and not self.partners:
            return values[self.name][:, None]
        return self._local_matrix(values)[:, self._local_positions]

    def effects(self, values: Floats, partners: Values, slopes: Floats) -> Floats:
        """Return what these values add to each row of slopes, which start with an intercept."""
        own_slopes = slopes[:, 1 + self.terms]
        if self.levels and not self.partners:
            return (own_slopes @ self.terms_of_levels.T)[:, values.astype(int)]
        return own_slopes @ self.encode({**partners, self.name: values}).T

    def filled(self, cells: pd.Series, values: Floats) -> pd.Series:
        """Put values into the gaps of the column's cells. This undoes `observed`."""
        if not self.levels:
            return pd.Series(values, cells.index)
        codes = cells.array.codes.copy()
        is_filled = (codes < 0) & ~np.isnan(values)
        codes[is_filled] = self._cell_codes[values[is_filled].astype(int)]
        return pd.Series(pd.Categorical.from_codes(codes, dtype=cells.dtype), cells.index)

    @cached_property
    def _cell_codes(self) -> Ints:
        """Give for each level the code of a label that belongs to it, as rare labels share one."""
        cells = self.design.table.features[[self.name]].drop_duplicates().dropna()
        cell_codes = np.zeros(len(self.levels or ()) + 1, int)
        cell_codes[self.observed(cells).astype(int)] = cells[self.name].cat.codes
        return cell_codes

    @cached_property
    def terms_of_levels(self) -> Floats:
        """These are the terms of each level, for a category that has no partners."""
        return self.encode({self.name: np.arange(len(self.levels or []), dtype=float)})

    @cached_property
    def lacks_products(self) -> bool:
        """Say whether a product was dropped, as it is when a pair of levels has no rows."""
        kept = set(self.design.terms)
        terms = [term for term in self._local_recipe.terms if self.name in term.columns]
        return any(term.kind == "interaction" and term not in kept for term in terms)

    def can_estimate(self, before: Values, after: Values) -> np.ndarray:
        """Mark the changes that the data support. One into a pair of levels with no rows is not."""
        changes = self._local_matrix(after) - self._local_matrix(before)
        if not self.lacks_products:
            return np.ones(len(changes), bool)
        features = self.design.table.features[[self.name, *self.partners]]
        seen = dense(self._local_recipe.matrix(features.dropna().drop_duplicates()))
        scale = np.where(seen.std(axis=0) > 0, seen.std(axis=0), 1.0)
        variances, directions = np.linalg.eigh(np.cov(seen / scale, rowvar=False, ddof=0))
        unseen_directions = directions[:, variances <= NO_VARIANCE * variances.max()]
        unsupported = np.linalg.norm(changes / scale @ unseen_directions, axis=1)
        return unsupported <= LEAST_UNSUPPORTED_SHARE * np.linalg.norm(changes / scale, axis=1)

    def _local_matrix(self, values: Values) -> Floats:
        columns = {}
        for name, column in zip(values, np.broadcast_arrays(*values.values()), strict=True):
            levels = self.design.recipe.levels(name)
            if levels:
                columns[name] = pd.Categorical.from_codes(column.round().astype(int), levels)
            else:
                columns[name] = column
        return dense(self._local_recipe.matrix(pd.DataFrame(columns)))

    @cached_property
    def _local_recipe(self) -> Recipe:
        """This is the part of the recipe that makes terms from the column and its partners."""
        names = {self.name, *self.partners}
        recipe = self.design.recipe
        steps = [step for step in recipe.steps if step.makes_terms]
        steps = [step for step in steps if names.issuperset(step.column_names)]
        return recipe.model_copy(update={"steps": steps, "dropped": []})

    @cached_property
    def _local_positions(self) -> list[int]:
        positions = {term: i for i, term in enumerate(self._local_recipe.terms)}
        return [positions[self.design.terms[term]] for term in self.terms]


def predictors_of(design: Design, steps: dict[str, float]) -> dict[str, StudiedColumn]:
    """Return every column's predictor, by name."""
    names = [column.name for column in design.table.schema.columns]
    return {name: StudiedColumn(design, name, steps.get(name)) for name in names}


def chosen_steps(table: Table, per: dict[str, float]) -> dict[str, float]:
    """Check `report.per`, and return it with the names as the table spells them."""
    numbers = [column.name for column in table.schema.columns if column.kind in NUMERIC_KINDS]
    matches = match_names(per, numbers)
    for name, step in per.items():
        if name not in matches:
            raise UserError(
                f'report.per cannot use "{name}", which is not a numeric predictor of '
                f"{table.source}. {suggestion(name, numbers)}"
            )
        if step != 1 and is_flag(table, matches[name]):
            raise UserError(
                f'report.per cannot use "{name}", which holds only 0 and 1, so that its odds '
                "ratio is always from 0 to 1. Remove that setting."
            )
    return {matches[name]: step for name, step in per.items()}
