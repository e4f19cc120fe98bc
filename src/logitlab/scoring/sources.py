"""A column that only serves to derive others gets the flags that a predictor would get."""

from collections.abc import Iterator

import pandas as pd

from logitlab.data.derived import as_days
from logitlab.data.schema import Column, Schema, SourceSummary
from logitlab.features.flags import Flag, imputed
from logitlab.features.training_range import TrainingRange


def summarised_sources(schema: Schema) -> list[tuple[Column, SourceSummary]]:
    """List the sources that are no predictors. A model of an earlier format describes none."""
    if not schema.derived:
        return []
    predictors = {column.name for column in schema.columns}
    summaries = schema.derived.summaries
    return [
        (column, summaries[column.name])
        for column in schema.derived.sources
        if column.name in summaries and column.name not in predictors
    ]


def source_flags(schema: Schema, sources: pd.DataFrame) -> Iterator[Flag]:
    """Flag the gaps, the unknown levels and the values far outside the training range."""
    for column, summary in summarised_sources(schema):
        values = sources[column.name]
        is_gap = values.isna().to_numpy()
        yield imputed(column.name, is_gap)
        if summary.range:
            numbers = as_days(values) if column.kind == "date" else values.to_numpy()
            low, high = summary.range
            yield TrainingRange(low=low, high=high).flag(column.name, numbers)
        elif summary.unknown_level:
            is_unknown = ~is_gap & ~values.isin(column.levels).to_numpy()
            cells = values[is_unknown].to_numpy(object)
            yield Flag(summary.unknown_level, column.name, is_unknown, cells)
