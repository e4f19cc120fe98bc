"""Multiple imputation fills the gaps several times, each time with another plausible draw.

Inference then sees how little the gaps are known. The outcome helps to predict each gap, which is
why these values never reach the model that scores.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Floats, Ints, Matrix
from logitlab.explanation.chained_equations import ChainedEquations
from logitlab.features.steps.category import MISSING
from logitlab.fitting.design import Design
from logitlab.model.threads import one_blas_thread

# With two imputations for each percent of incomplete rows, their own randomness is a small part of
# a standard error (White, Royston and Wood, 2011, ask for one).
IMPUTATIONS_A_PERCENT = 2
USUAL_COUNTS = (10, 60)
# Large data get fewer imputations. The degrees of freedom allow for that, so intervals stay valid.
MOST_CELLS_IN_ALL = 1e8
FEWEST_IMPUTATIONS = 5
# Where several columns have gaps, the chain needs some rounds to forget the values it starts from.
FIRST_ROUNDS = 4
ROUNDS_BETWEEN_DRAWS = 2
# The people whom one row counts are imputed apart, in at most this many parts.
MOST_PARTS_OF_A_ROW = 100


@dataclass(frozen=True)
class Completion:
    """These rows take the place of the design's incomplete ones.

    A row that counts several people comes once for each, so a position may repeat.
    """

    positions: Ints  # in the design, in rising order
    X: Matrix
    weight: Floats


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


def has_gaps(design: Design) -> bool:
    """Say whether there is anything to impute."""
    return bool(columns_to_impute(design))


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

    with one_blas_thread():
        chain = ChainedEquations(design, columns, positions, weight, np.random.default_rng(seed))
    for draw in range(count or _usual_count(design, weight)):
        rounds = ROUNDS_BETWEEN_DRAWS if draw else FIRST_ROUNDS
        with one_blas_thread():
            for _ in range(rounds if len(columns) > 1 else 1):
                chain.advance()
        yield Completion(positions, design.recipe.matrix(chain.features()), weight)


def _usual_count(design: Design, incomplete_weight: Floats) -> int:
    percent = 100 * incomplete_weight.sum() / design.table.weight.sum()
    wanted = np.clip(IMPUTATIONS_A_PERCENT * percent, *USUAL_COUNTS)
    cells = len(design.table) * len(design.terms)  # the chain makes a sparse design's rows dense
    affordable = MOST_CELLS_IN_ALL / (cells * (len(design.table.schema.classes) - 1) ** 2)
    return int(max(FEWEST_IMPUTATIONS, min(wanted, affordable)))
