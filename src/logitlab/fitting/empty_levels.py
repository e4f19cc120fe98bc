"""A level in which some class never occurs separates the data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitlab.fitting.design import Design


def columns_hiding_separation(design: Design) -> list[str]:
    """List the categories that have such a level and also have gaps.

    A filled gap counts a little towards every level. That keeps the level's estimate finite, though
    it rests on nothing, so the fit itself does not show the separation.
    """
    features = design.table.features.select_dtypes("category")
    with_gaps = [name for name in features if features[name].hasnans]
    levels = levels_lacking_a_class(design, with_gaps)
    return list(dict.fromkeys(level["column"] for level in levels))


def levels_lacking_a_class(design: Design, columns: list[str]) -> Iterator[dict[str, Any]]:
    """Yield each level of these columns in which some class never occurs."""
    table = design.table
    classes = table.schema.classes
    for column in columns:
        levels = design.recipe.levels(column)
        if levels is None:
            continue
        # The last row counts the observations that are in no level.
        counts = np.zeros((len(levels) + 1, len(classes)))
        level_codes = design.recipe.level_codes(column, table.features)
        np.add.at(counts, (level_codes, table.y), table.observations)
        for level, class_counts in zip(levels, counts[:-1], strict=True):
            if class_counts.any() and not class_counts.all():
                yield {
                    "column": column,
                    "level": level,
                    "rows": class_counts.sum(),
                    "class": classes[class_counts.argmin()],
                }
