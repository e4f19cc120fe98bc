"""Tell counts from sampling weights where the file shows which they are, and otherwise ask.

The same numbers give the same estimates either way, but counts of 3,000 claim 3,000 times the
evidence. Survey weights are often whole numbers, so being whole proves nothing.
"""

from typing import Literal

import pandas as pd

from logitlab.data.roles import read_weights
from logitlab.data.schema import Schema
from logitlab.data.training_file import TrainingFile
from logitlab.errors import UserError

WeightKind = Literal["counts", "sampling"]

# In a table of counts, at least this share of the rows have a partner with another outcome.
LEAST_SHARE_WITH_PARTNERS = 0.5
# Fewer rows than this could fall into such a pattern by chance.
FEWEST_CELLS = 4
MEANINGS = {"counts": "counts of observations", "sampling": "sampling weights"}


def infer_weight_kind(file: TrainingFile, schema: Schema) -> WeightKind:
    """Return the kind that the user set, or that the file makes plain. Note a guess in the log."""
    name = schema.weight
    if name is None:
        return "counts"
    if file.data.weight_kind:
        return file.data.weight_kind
    weights = read_weights(file.cells, name)
    if (weights % 1).any():
        return _noted(file, name, "sampling", "some are fractions")
    if weights.max() <= 1:
        return "counts"  # Weights of 0 and 1 only select rows.
    if not schema.trials and _is_table_of_counts(file.cells.frame, schema):
        return _noted(file, name, "counts", "each combination of values has one row")
    raise UserError(
        f"{file.where(name)} has whole numbers from {weights.min():,.0f} to {weights.max():,.0f}, "
        "which may be counts or sampling weights. The standard errors depend on which.\n"
        "If a weight says how many such observations you made, set data.weight_kind=counts. "
        "If each row is one respondent of a survey or a sample, set data.weight_kind=sampling."
    )


def _is_table_of_counts(frame: pd.DataFrame, schema: Schema) -> bool:
    """Say whether the rows are the cells of a cross-table, with or without its unused columns."""
    predictors = [column.name for column in schema.inputs]
    all_others = [name for name in frame if name not in (schema.target, schema.weight)]
    for names in predictors, all_others:
        if len(frame) < FEWEST_CELLS or frame.duplicated([*names, schema.target]).any():
            continue
        if frame.duplicated(names, keep=False).mean() > LEAST_SHARE_WITH_PARTNERS:
            return True
    return False


def _noted(file: TrainingFile, name: str, kind: WeightKind, evidence: str) -> WeightKind:
    message = f'The weights in "{name}" are taken for {MEANINGS[kind]}, since {evidence}.'
    other_kind = "counts" if kind == "sampling" else "sampling"
    remedy = f"If they are {MEANINGS[other_kind]}, set data.weight_kind={other_kind}."
    file.read_log.note("data_quality", [name], message, remedy=remedy)
    return kind
