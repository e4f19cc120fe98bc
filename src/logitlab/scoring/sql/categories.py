"""In a query, a category's indicators are never made. Their weighted sum is looked up by code.

The stored step is run on one row for each code, so pooling and unseen levels follow its rules.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Matrix
from logitlab.data.schema import Column
from logitlab.features.columns import Columns
from logitlab.features.steps.category import Category
from logitlab.scoring.sql.flags import flag
from logitlab.scoring.sql.formula import Formula, case, lookup, total
from logitlab.scoring.sql.labels import read_labels
from logitlab.scoring.sql.query import Query


class CodedCategory:
    """This holds a category's code in the query, and one example row for each code."""

    def __init__(self, query: Query, column: Column, step: Category) -> None:
        self.step = step
        labels = list(dict.fromkeys([*column.levels, *step.levels, *(step.pooled or [])]))
        self.cells = read_labels(query, column, labels)
        self.is_gap = self.cells.code.equals(len(labels) + 1)
        new_label = max(labels, key=len) + "+"  # It is longer than any label, and so none of them.
        examples = pd.Categorical([*labels, new_label, None], categories=[*labels, new_label])
        self.examples = Columns(pd.DataFrame({column.name: examples}), is_sparse=True)

    def look_up(self, by_example: Floats) -> Formula:
        """Give each row the value of the example that has its code."""
        return lookup(self.cells.code, by_example)

    def flags(self) -> list[Formula]:
        flags = []
        for example_flag in self.step.flags(self.examples):
            applies = self.cells.code.is_in(np.flatnonzero(example_flag.rows).tolist())
            cell = None if example_flag.cells is None else self.cells.label
            flags.append(flag(applies, example_flag.problem, example_flag.column, cell))
        return flags

    @cached_property
    def _indicators(self) -> Matrix:
        """These are the examples' terms, with the average level in the gap."""
        return self.step.model_copy(update={"regression": None}).transform(self.examples)

    def weighted(self, coefficients: Floats, estimates: Sequence[Formula]) -> Formula:
        """Sum the indicators times their coefficients. `estimates` are a gap's chances, if any."""
        effect = self.look_up(self._indicators @ coefficients)
        if not estimates:
            return effect
        by_level = np.append(0.0, coefficients)  # The reference level has no term.
        positions, _ = self.step.average_level
        fixed_chances = self.step.fixed_chances
        estimated = zip(estimates, by_level[self.step.estimated_levels], strict=True)
        products = [chance * float(weight) for chance, weight in estimated if weight != 0]
        weighted_sum = total([float(fixed_chances @ by_level[positions]), *products])
        all_chances = total([float(fixed_chances.sum()), *estimates])
        is_estimated = self.is_gap & (all_chances > 0)
        return case((is_estimated, weighted_sum / all_chances), otherwise=effect)
