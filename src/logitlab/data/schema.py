"""The type of each column, and how it is written. Training decides, and the model stores it."""

from collections.abc import Container
from itertools import pairwise
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from logitlab.data.formats.raw_table import Decimal


class Record(BaseModel):
    """A value that is stored as JSON and checked when it is read back."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Column(Record):
    """One predictor. The fields after `kind` each apply to the kind that is named above them."""

    name: str
    kind: Literal["number", "pixel", "date", "category", "text"]
    missing: list[str] = []  # the codes that `data.missing_in` gives for this column

    # A category
    levels: list[str] = []
    reference: str | None = None
    exact: bool = False  # whether letter case and final zeros tell its levels apart

    # A number or a pixel: the fields of `NumberFormat`. Version 1 models stored no decimal mark.
    decimal: Decimal | None = None
    groups_thousands: bool = True
    unit: str = ""
    needs_unit: bool = False
    is_flag: bool = False
    below: float | None = None
    above: float | None = None
    zeros: tuple[str, ...] = Field(default=(), exclude_if=lambda zeros: not zeros)
    training_quantiles: tuple[float, ...] | None = Field(
        default=None, min_length=3, exclude_if=lambda quantiles: quantiles is None
    )

    # A number: the codes of `data.special`, which are no amounts
    special: tuple[float, ...] = Field(default=(), exclude_if=lambda special: not special)

    # A date: the fields of `DateFormat`. Version 1 models read two-digit years from about 1977.
    dayfirst: bool | None = None
    first_year: int | None = 1977


class SourceSummary(Record):
    """What training saw of a column that the user's functions read."""

    gap_share: float = Field(ge=0, le=1)
    range: tuple[float, float] | None = None  # of numbers or dates
    # This is the flag of a value that is no level. A column that names subjects has none.
    unknown_level: Literal["unseen level", "rare or unseen level"] | None = None
    # If codes such as 02134 have leading zeros, these are the lengths of the codes of digits.
    code_lengths: list[int] = []


class Derivation(Record):
    """The user's code as it was at training, and the columns of the file that it needs."""

    file: str  # for messages
    code: str
    names: list[str]  # of the functions, in the order in which they run
    sources: list[Column]  # without any level that is rare or names a subject
    # By source. Models before version 3 have none, and give their functions times in UTC.
    summaries: dict[str, SourceSummary] = {}


class Schema(Record):
    """The outcome, the predictors, and the columns that weight and group the rows."""

    target: str
    classes: list[str]  # of two classes, the event is the second
    others: list[str] = []  # the labels that make up the first class, if there are several
    # This says that `data.order` gave the classes, from the lowest to the highest.
    ordered: bool = Field(default=False, exclude_if=lambda ordered: not ordered)
    columns: list[Column]
    missing: list[str]
    weight: str | None = None
    weight_kind: Literal["counts", "sampling"] = "counts"  # Version 1 models knew only counts.
    trials: str | None = None  # the column out of which the target counts the events
    group: str | None = None
    # Training keeps the offset apart from `columns`. A model lists it there too, and scores it so.
    offset: Column | None = Field(default=None, exclude_if=lambda offset: offset is None)
    strata: str | None = Field(default=None, exclude_if=lambda strata: strata is None)
    matched: str | None = Field(default=None, exclude_if=lambda matched: matched is None)
    width: int | None = None  # the number of columns in the training file, if it had no header
    target_missing: list[str] = []  # the codes that `data.missing_in` gives for the target
    # The file of a model without derived columns does not have this key.
    derived: Derivation | None = Field(default=None, exclude_if=lambda derived: derived is None)

    def without(self, names: Container[str]) -> Self:
        """Drop these predictors. The user's functions and their sources stay while one is used."""
        columns = [column for column in self.columns if column.name not in names]
        is_derived = self.derived and any(column.name in self.derived.names for column in columns)
        derived = self.derived if is_derived else None
        return self.model_copy(update={"columns": columns, "derived": derived})

    def with_offset_as_column(self) -> Self:
        if self.offset is None or self.offset in self.columns:
            return self
        return self.model_copy(update={"columns": [*self.columns, self.offset]})

    @property
    def plain_columns(self) -> list[Column]:
        """Return the predictors that are read from the file, and not derived."""
        if not self.derived:
            return self.columns
        return [column for column in self.columns if column.name not in self.derived.names]

    @property
    def inputs(self) -> list[Column]:
        """Return the columns that raw rows must have: plain predictors, and then other sources."""
        if not self.derived:
            return self.columns
        columns = {column.name: column for column in self.plain_columns}
        for source in self.derived.sources:
            columns.setdefault(source.name, source)
        return list(columns.values())

    @property
    def summarised_sources(self) -> list[tuple[Column, SourceSummary]]:
        """List the sources that are no predictors. A model of an earlier format describes none."""
        if not self.derived:
            return []
        predictors = {column.name for column in self.columns}
        summaries = self.derived.summaries
        return [
            (column, summaries[column.name])
            for column in self.derived.sources
            if column.name in summaries and column.name not in predictors
        ]

    @property
    def has_order(self) -> bool:
        """Say whether three or more classes rise, as `data.order` says or as numbers do."""
        try:
            numbers = [float(label.replace(",", ".")) for label in self.classes]
        except ValueError:
            numbers = []
        rise = bool(numbers) and all(low < high for low, high in pairwise(numbers))
        return len(self.classes) > 2 and (self.ordered or rise)

    @property
    def has_sampling_weights(self) -> bool:
        return self.weight is not None and self.weight_kind == "sampling"

    @property
    def missing_in(self) -> dict[str, list[str]]:
        """Return the setting `data.missing_in` for the target and the columns in use."""
        codes = {column.name: column.missing for column in [*self.inputs, *self.columns]}
        codes[self.target] = self.target_missing
        return {name: tokens for name, tokens in codes.items() if tokens}
