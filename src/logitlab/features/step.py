"""The protocol of every step: what it learns from, what it reads, and the terms that it makes.

A term is one column of the design matrix, and has one coefficient in each logit.

To add a step, write one file in `steps/` with a subclass of `Step` or `ColumnStep`, and name the
class as `STEP` at the end of that file. Its fields are its stored form in `model.json`.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.data.formats.raw_table import match_names
from logitlab.data.read_log import Notice
from logitlab.data.schema import Column
from logitlab.data.table import Table, float_columns
from logitlab.errors import UserError, suggestion
from logitlab.features.flags import Flag
from logitlab.features.quantiles import NumberSummary, is_flag, summarise_numbers
from logitlab.features.stored import Stored, require

if TYPE_CHECKING:
    from logitlab.config import FeatureSettings


MOST_VALUES_TO_LIST = 20  # Listing so few is quicker than picking some of them.

NUMERIC_KINDS = ("number", "date")  # a typed date is a number of days

StepsByColumn = Mapping[str, Sequence["Step"]]
Shared = TypeVar("Shared")


@dataclass(frozen=True)
class Term:
    """A term's name, the table's columns from which it is made, and its kind.

    The step that makes a term names its kind: "number", "spline", "indicator", "interaction",
    "effect", "pixel" or "word". An interaction has two columns, and so may an effect.
    """

    name: str
    columns: tuple[str, ...]
    kind: str


class Columns:
    """The typed rows as the steps so far have left them. The caller's frame is never changed."""

    def __init__(self, features: pd.DataFrame, is_sparse: bool = False) -> None:
        self.original = features
        self.is_sparse = is_sparse  # whether terms that are mostly zeros should be made as CSR
        self._changed_numbers: dict[str, Floats] = {}
        self._categories: dict[str, pd.Categorical] = {}
        self._codes: dict[tuple[str, str], int] = {}
        self._main_effects: dict[str, Callable[[Columns], Matrix]] = {}

    @cached_property
    def _original_numbers(self) -> dict[str, Floats]:
        return float_columns(self.original)

    def __len__(self) -> int:
        return len(self.original)

    def numbers(self, name: str) -> Floats:
        """Return a column of numbers or dates. A gap that is not yet filled is NaN."""
        if name in self._changed_numbers:
            return self._changed_numbers[name]
        return self.original_numbers(name)

    def original_numbers(self, name: str) -> Floats:
        """Return a column of numbers or dates as the caller gave it, with NaN in every gap."""
        if name not in self._original_numbers:
            self._original_numbers[name] = self.original[name].to_numpy(float)
        return self._original_numbers[name]

    def category(self, name: str) -> pd.Categorical:
        """Return a column of labels. A gap has the code -1."""
        if name not in self._categories:
            self._categories[name] = cast(pd.Categorical, self.original[name].array)
        return self._categories[name]

    def code_of(self, name: str, label: str) -> int:
        """Return the code of one label of a category, or a code that no row has."""
        if (name, label) not in self._codes:
            labels = self.category(name).categories
            code = labels.get_loc(label) if label in labels else len(labels)
            self._codes[name, label] = cast(int, code)
        return self._codes[name, label]

    def labels(self, name: str) -> tuple[list[str], Ints]:
        """Return a category's values, and each row's position among them, which is -1 in a gap.

        A few rows give only the values that they hold, which may be far fewer than the levels.
        """
        cells = self.category(name)
        categories = pa.array(cells.categories.array)  # Arrow lists them far sooner than pandas.
        if len(categories) <= max(len(cells), MOST_VALUES_TO_LIST):
            return categories.to_pylist(), cells.codes
        values = categories.take(np.maximum(cells.codes, 0)).to_pylist()
        return values, np.where(cells.codes < 0, -1, np.arange(len(cells)))

    def update(self, numbers: Mapping[str, Floats]) -> None:
        """Replace or add columns of numbers, for the steps that follow."""
        self._changed_numbers.update(numbers)

    def main_effect(self, name: str) -> Matrix:
        """Return the first terms that were made from a column: its value, or its indicators."""
        return self._main_effects[name](self)

    def offer_main_effect(self, name: str, transform: Callable[["Columns"], Matrix]) -> None:
        """Remember how to make a column's terms, unless an earlier step has done so.

        The terms themselves are not kept, because that would double the design's memory.
        """
        self._main_effects.setdefault(name, transform)


@dataclass(frozen=True)
class StepInputs:
    """What a step may learn from: the training rows, the settings and the steps before it."""

    table: Table
    settings: "FeatureSettings"
    earlier: StepsByColumn
    _shared: dict[object, Any] = field(default_factory=dict)

    def shared(self, make: Callable[["StepInputs"], Shared]) -> Shared:
        """Return `make(self)`, which is made once for all the kinds of step that ask for it."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return cast(Shared, self._shared[make])

    @cached_property
    def number_summaries(self) -> dict[str, NumberSummary]:
        """These are the extremes and the median of each column of numbers or dates."""
        names = [column.name for column in self.columns(NUMERIC_KINDS)]
        return summarise_numbers(self.table, names)

    def centre_of(self, name: str) -> float:
        """Return the median of a number or a date, or 0 for a column of 0s and 1s."""
        return 0.0 if is_flag(self.table, name) else self.number_summaries[name].median

    def columns(self, kinds: Sequence[str]) -> list[Column]:
        """Return the table's columns of these kinds."""
        return [column for column in self.table.schema.columns if column.kind in kinds]

    def column_named(self, name: str, kinds: Sequence[str], setting: str) -> Column:
        """Return the column that the user names in a setting. It must be of one of these kinds."""
        columns = {column.name: column for column in self.columns(kinds)}
        matches = match_names([name], columns)
        if name not in matches:
            raise UserError(f'{setting} cannot use "{name}". {suggestion(name, list(columns))}')
        return columns[matches[name]]

    def is_excluded(self, name: str) -> bool:
        """Say whether `data.exclude` has this column. Other settings then have no effect on it."""
        return bool(match_names([name], self.table.read_log.excluded))

    def columns_with_gap_term(self) -> set[str]:
        """Name the columns whose gaps the user has made a predictor."""
        kinds = (*NUMERIC_KINDS, "category")
        return {
            self.column_named(name, kinds, "features.missing_indicators").name
            for name in self.settings.missing_indicators
            if not self.is_excluded(name)
        }


class Step(Stored):
    """A step learns from the training rows once, and then treats every row in the same way.

    A step may change columns (`prepare`), make terms (`terms` and `transform`), or do both.
    Each method that a step need not have does nothing here.
    """

    order: ClassVar[int]  # steps with a lower order are fitted and applied first
    column_kinds: ClassVar[tuple[str, ...]]  # the kinds of column that the step can read
    makes_terms: ClassVar[bool] = True  # false for a step that only prepares columns
    is_sparse: ClassVar[bool] = False  # whether `transform` always returns a sparse matrix
    forms: ClassVar[tuple[str, ...]] = ("linear",)  # the values of `features.form` that it serves

    kind: str  # the step's name in model.json, which each subclass gives as the default

    @classmethod
    @abstractmethod
    def fit(cls, inputs: StepInputs) -> Iterable[Self]:
        """Learn as many steps of this kind as the table and the settings call for."""

    @property
    @abstractmethod
    def column_names(self) -> Sequence[str]:
        """The columns that the step is about."""

    @property
    def terms(self) -> list[Term]:
        """The terms that `transform` makes, in the order of its columns."""
        return []

    def size(self) -> tuple[int, int]:
        """Return the number of terms, and how many of them a usual row stores if it is sparse."""
        return len(self.terms), len(self.terms)

    def is_far_from_zero(self) -> bool:
        """Tell whether a term varies so little for its size that a fit must centre it."""
        return False

    def prepare(self, columns: Columns) -> dict[str, Floats]:
        """Return the columns that the step replaces or adds, for the steps after it."""
        return {}

    def transform(self, columns: Columns) -> Matrix:
        """Return the values of the step's terms, shaped (rows, terms)."""
        return np.empty((len(columns), 0))

    def flags(self, columns: Columns) -> Iterable[Flag]:
        """Mark the rows about which the step has to guess."""
        return []

    def notices(self, table: Table) -> Iterable[Notice]:
        """Say what the step did to the training rows, if the user should know."""
        return []

    def known_levels(self) -> list[str] | None:
        """Return the levels into which the step sorts its column, the reference first."""
        return None

    def level_codes(self, columns: Columns) -> Ints:
        """Return each row's position in `known_levels`. Only a step with levels has this."""
        raise TypeError(f'A step of kind "{self.kind}" has no levels.')

    def known_knots(self) -> list[float]:
        """Return the values of its column at which the step lets the effect bend."""
        return []

    def place(self, positions: Mapping[str, int]) -> tuple[int, int]:
        """Return the key that sorts the recipe, given each column's position in the table.

        A step about several columns comes after all the steps about one column.
        """
        return len(positions), self.order

    def check(self, columns: Mapping[str, Column], earlier: StepsByColumn) -> None:
        """Raise a ValueError if the step disagrees with the columns or the steps before it."""
        for name in self.column_names:
            is_readable = name in columns and columns[name].kind in self.column_kinds
            require(is_readable, f'the {self.kind} step has no column "{name}" that it can read')


class ColumnStep(Step):
    """A step about one column. Such steps follow the table's order, and so do their terms."""

    follows: ClassVar[tuple[str, ...]] = ()  # the kinds of step that the column must pass first

    column: str

    @property
    def column_names(self) -> Sequence[str]:
        return [self.column]

    def place(self, positions: Mapping[str, int]) -> tuple[int, int]:
        return positions[self.column], self.order

    def check(self, columns: Mapping[str, Column], earlier: StepsByColumn) -> None:
        super().check(columns, earlier)
        kinds = {step.kind for step in earlier.get(self.column, [])}
        require(self.kind not in kinds, f'column "{self.column}" has two {self.kind} steps')
        for kind in self.follows:
            require(kind in kinds, f'column "{self.column}" lacks its {kind} step')
