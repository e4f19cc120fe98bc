"""Each code in `data.special` gets a term that is 1 in its rows, and 0 elsewhere."""

from collections.abc import Iterator
from typing import Self

from logitlab.arrays import Floats
from logitlab.features.step import Columns, ColumnStep, StepInputs, Term


class SpecialCodes(ColumnStep):
    """A code's coefficient compares its rows with those at the stand-in of the number's step."""

    order = 33
    column_kinds = ("number",)
    follows = ("number",)

    kind: str = "special_codes"
    codes: list[float]

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        for name, codes in inputs.table.special.items():
            yield cls(column=name, codes=list(codes))

    @property
    def terms(self) -> list[Term]:
        names = [f"{self.column}={code:.15g}" for code in self.codes]
        return [Term(name, (self.column,), "indicator") for name in names]

    def transform(self, columns: Columns) -> Floats:
        return (columns.original_numbers(self.column)[:, None] == self.codes).astype(float)


STEP = SpecialCodes
