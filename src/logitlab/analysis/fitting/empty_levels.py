"""A level in which some class never occurs separates the data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitlab.analysis.fitting.design import Design


def counts_show_separation(design: Design) -> bool:
    """Say whether a table of counts already proves separation, so that no fit is needed.

    A reference level is left to the fit, since rows that are in no level may share its estimate.
    In a column with gaps, the fit would not show it: see `columns_hiding_separation`.
    """
    features = design.table.features
    categories = [name for name, dtype in features.dtypes.items() if dtype == "category"]
    for lacking in levels_lacking_a_class(design, categories):
        column = lacking["column"]
        reference_level = (design.recipe.levels(column) or [])[:1]
        if lacking["level"] not in reference_level or features[column].hasnans:
            return True
    return False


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
        level_codes = design.recipe.level_codes(column, table.features).astype(np.intp)
        cells = level_codes * len(classes) + table.y
        # The last row counts the observations that are in no level, and is left out.
        size = (len(levels) + 1) * len(classes)
        counts = np.bincount(cells, table.observations, size).reshape(-1, len(classes))[:-1]
        for position in np.flatnonzero(counts.any(axis=1) & ~counts.all(axis=1)):
            yield {
                "column": column,
                "level": levels[position],
                "rows": counts[position].sum(),
                "class": classes[counts[position].argmin()],
            }
