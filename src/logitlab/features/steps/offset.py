"""An offset is scored as a number whose coefficient is 1, or the slope of a recalibration."""

from collections.abc import Iterator, Mapping
from typing import Self

from logitlab.features.step import StepInputs, Term
from logitlab.features.steps.number import Number


class Offset(Number):
    """Its term is the last of a model."""

    order = 1000

    kind: str = "offset"

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        """A design has no such term, since nothing is learnt for it. See `Model.with_offset`."""
        return iter(())

    @property
    def terms(self) -> list[Term]:
        return [Term(f"offset({self.column})", (self.column,), "offset")]

    def place(self, positions: Mapping[str, int]) -> tuple[int, int]:
        return len(positions), self.order


STEP = Offset
