"""A pair in `features.interactions` adds the products of its two columns' terms."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Self

from scipy import sparse

from logitlab.arrays import Matrix
from logitlab.data.schema import Column
from logitlab.errors import UserError
from logitlab.features.step import NUMERIC_KINDS, Columns, Step, StepInputs, StepsByColumn, Term
from logitlab.features.stored import Stored, require

SETTING = "features.interactions"


def named_pairs(inputs: StepInputs) -> Iterator[tuple[str, str]]:
    """Give the two names of each pair in the setting, unless one of them is excluded."""
    for pair in inputs.settings.interactions:
        first, colon, second = pair.partition(":")
        if not colon:
            raise UserError(f'{SETTING} has "{pair}". Write a pair of columns as a:b.')
        if not (inputs.is_excluded(first) or inputs.is_excluded(second)):
            yield first, second


class Factor(Stored):
    """One side of a product: a number's value, or a category's indicators."""

    column: str
    terms: list[str]
    # A number enters less its median, so that the origin of its scale cannot matter.
    # For a category, and for a column of 0s and 1s, this is 0.
    centre: float

    @property
    def labels(self) -> list[str]:
        """The terms as they are written in the product's name, such as (age-52)."""
        if self.centre == 0:
            return self.terms
        return [f"({name}{-self.centre:+.15g})" for name in self.terms]

    def values(self, columns: Columns) -> Matrix:
        values = columns.main_effect(self.column)
        return values - self.centre if self.centre else values


class Interaction(Step):
    """Each term of the first factor is multiplied by each term of the second."""

    order = 50
    column_kinds = (*NUMERIC_KINDS, "category")

    kind: str = "interaction"
    first: Factor
    second: Factor

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        for first, second in named_pairs(inputs):
            yield cls(first=cls._factor(first, inputs), second=cls._factor(second, inputs))

    @classmethod
    def _factor(cls, name: str, inputs: StepInputs) -> Factor:
        column = inputs.column_named(name, cls.column_kinds, SETTING)
        centre = inputs.centre_of(column.name) if column.kind in NUMERIC_KINDS else 0.0
        terms = _main_effect_terms(column.name, inputs.earlier)
        return Factor(column=column.name, terms=terms, centre=centre)

    @property
    def column_names(self) -> Sequence[str]:
        return [self.first.column, self.second.column]

    @property
    def terms(self) -> list[Term]:
        pairs = product(self.first.labels, self.second.labels)
        return [Term(":".join(pair), tuple(self.column_names), "interaction") for pair in pairs]

    def size(self) -> tuple[int, int]:
        terms = len(self.first.terms) * len(self.second.terms)
        return terms, min(terms, 1)

    def transform(self, columns: Columns) -> Matrix:
        first = self.first.values(columns)
        second = self.second.values(columns)
        if sparse.issparse(first) or sparse.issparse(second):
            return _sparse_products(sparse.csr_array(first), sparse.csr_array(second))
        products = first[:, :, None] * second[:, None, :]
        return products.reshape(len(columns), first.shape[1] * second.shape[1])

    def check(self, columns: Mapping[str, Column], earlier: StepsByColumn) -> None:
        super().check(columns, earlier)
        for factor in (self.first, self.second):
            name = factor.column
            has_its_terms = factor.terms == _main_effect_terms(name, earlier)
            require(has_its_terms, f'an interaction does not have the terms of column "{name}"')
            is_number = columns[name].kind in NUMERIC_KINDS
            require(is_number or factor.centre == 0, f'category "{name}" cannot have a centre')


def _sparse_products(first: sparse.csr_array, second: sparse.csr_array) -> sparse.csr_array:
    """Multiply each stored value of `first` by each one in the same row of `second`."""
    left = first.tocoo()
    right = second[left.row].tocoo()  # Its row k goes with stored value k of `left`.
    shape = first.shape[0], first.shape[1] * second.shape[1]
    index_type = sparse.get_index_dtype(maxval=max(shape))
    terms = left.col[right.row].astype(index_type) * second.shape[1] + right.col
    values = left.data[right.row] * right.data
    return sparse.csr_array((values, (left.row[right.row], terms)), shape=shape)


def _main_effect_terms(column: str, earlier: StepsByColumn) -> list[str]:
    """Name the first terms that were made from a column. A spline's terms come after those."""
    for step in earlier.get(column, []):
        if step.makes_terms:
            return [term.name for term in step.terms]
    return []


STEP = Interaction
