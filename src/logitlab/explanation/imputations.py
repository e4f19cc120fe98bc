"""Multiple imputation fills the gaps several times, each time with another plausible draw.

Inference then sees how little the gaps are known. The outcome helps to predict each gap, which is
why these values never reach the model that scores.
"""

from collections.abc import Iterator

import numpy as np

from logitlab.arrays import Floats
from logitlab.explanation.chained_equations import ChainedEquations
from logitlab.explanation.completed import Completion
from logitlab.fitting.design import Design
from logitlab.table.labels import MISSING

# With two imputations for each percent of incomplete rows, their own randomness is a small part of
# a standard error (White, Royston and Wood, 2011, ask for one).
IMPUTATIONS_A_PERCENT = 2
# A row that lacks one value of many has lost little. So the incomplete rows are counted as no more
# than this many times the gaps of the column that has most.
MOST_ROWS_A_GAP = 2
USUAL_COUNTS = (10, 60)
# Large data get fewer imputations. The degrees of freedom allow for that, so intervals stay valid.
MOST_CELLS_IN_ALL = 1e8
FEWEST_IMPUTATIONS = 5
# The people whom one row counts are imputed apart, in at most this many parts.
MOST_PARTS_OF_A_ROW = 100


def columns_to_impute(design: Design) -> list[str]:
    """List the columns with gaps, but for those whose gaps are a predictor of their own."""
    names = {term.name for term in design.recipe.all_terms}
    columns = dict.fromkeys(
        term.columns[0] for term in design.terms if term.kind in ("number", "indicator")
    )
    features = design.table.features
    return [
        column
        for column in columns
        if features[column].hasnans and f"{column}={MISSING}" not in names
    ]


def imputations(design: Design, seed: int, count: int | None = None) -> Iterator[Completion]:
    """Draw completions of the design. By default, their number suits the gaps and the work."""
    table = design.table
    columns = columns_to_impute(design)
    incomplete = np.flatnonzero(table.features[columns].isna().any(axis=1))
    parts = np.ones(len(incomplete), int)
    if not table.schema.has_sampling_weights:
        parts = np.clip(table.weight[incomplete], 1, MOST_PARTS_OF_A_ROW).astype(int)
    positions = np.repeat(incomplete, parts)
    weight = np.repeat(table.weight[incomplete] / parts, parts)

    chain = ChainedEquations(design, columns, positions, weight, np.random.default_rng(seed))
    return chain.completions(count or _usual_count(design, columns, weight))


def _usual_count(design: Design, columns: list[str], incomplete_weight: Floats) -> int:
    table = design.table
    most_gaps = max(table.weight @ table.features[column].isna() for column in columns)
    incomplete = min(incomplete_weight.sum(), MOST_ROWS_A_GAP * most_gaps)
    percent = 100 * incomplete / table.weight.sum()
    wanted = np.clip(IMPUTATIONS_A_PERCENT * percent, *USUAL_COUNTS)
    cells = len(design.table) * len(design.terms)
    affordable = MOST_CELLS_IN_ALL / (cells * (len(design.table.schema.classes) - 1) ** 2)
    return int(max(FEWEST_IMPUTATIONS, min(wanted, affordable)))
