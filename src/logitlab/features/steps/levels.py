"""A category whose terms are those of an effect still needs its levels, for flags and drift."""

from collections.abc import Iterator
from typing import Self

from logitlab.features.flags import BLANK
from logitlab.features.step import StepInputs, Term
from logitlab.features.steps.category import Category


class Levels(Category):
    """These are the levels of one column, with rare values pooled. They make no terms."""

    makes_terms = False
    forms = ("additive", "scorecard")
    gap_flag = BLANK

    kind: str = "levels"

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        for column in inputs.columns(cls.column_kinds):
            yield cls._from_counts(column, *inputs.table.level_counts(column.name), inputs)

    @property
    def terms(self) -> list[Term]:
        return []


STEP = Levels
