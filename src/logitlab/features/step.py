"""Every step follows the protocol in this file.

To add a step, write one file in `steps/` with a subclass of `Step` or `ColumnStep`, and name the
class as `STEP` at the end of that file. Its fields are its stored form in `model.json`.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, cast

import numpy as np

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.data.formats.names import match_names
from logitlab.data.read_log import Notice
from logitlab.data.schema import Column
from logitlab.data.table import Table
from logitlab.errors import UserError, suggestion
from logitlab.features.columns import Columns
from logitlab.features.flags import Flag
from logitlab.features.number_summaries import NumberSummary, summarise_numbers
from logitlab.features.stored import Stored, require
from logitlab.features.terms import Term

if TYPE_CHECKING:  # a served model has no settings
    from logitlab.config import FeatureSettings

NUMERIC_KINDS = ("number", "date")  # a typed date is a number of days

StepsByColumn = Mapping[str, Sequence["Step"]]
Shared = TypeVar("Shared")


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
