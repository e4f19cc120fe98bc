"""Table 1 describes each predictor, over all rows and in each class of the outcome."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints, significant
from logitlab.features.quantiles import quantiles
from logitlab.features.recipe import Recipe
from logitlab.features.step import NUMERIC_KINDS
from logitlab.table.labels import MISSING
from logitlab.table.table import Table

ALL_CLASSES = "(all)"
LABELS = ["column", "kind", "level", "class"]
STATISTICS = ["count", "share", "missing", "mean", "sd", "median", "q1", "q3"]
QUARTILES = np.array([0.25, 0.5, 0.75])
DIGITS = 9  # these are the same on every processor

Line = dict[str, Any]


@dataclass(frozen=True)
class Group:
    """A group is all the rows, or those of one class."""

    label: str
    rows: Ints | slice
    weight: Floats  # for means, quartiles and shares
    count: Floats  # the observations in each row, which is 1 under sampling weights


def table_one(table: Table, recipe: Recipe) -> pd.DataFrame:
    """Return a line for each number or level in each group, after the groups' own sizes.

    A line's `kind` is "total", "number", "date", "flag" or "level". Gaps are counted in `missing`,
    and take no part in any other statistic. Words and pixels are not described.
    """
    groups = _groups(table)
    lines = list(_total_lines(table, groups))
    for column in table.schema.columns:
        if column.kind in NUMERIC_KINDS:
            values = table.numbers[column.name]
            lines += _numeric_lines(column.name, column.kind, values, groups)
        elif levels := recipe.levels(column.name):
            codes = recipe.level_codes(column.name, table.features)
            is_gap = table.features[column.name].isna().to_numpy()
            lines += _category_lines(column.name, levels, codes, is_gap, groups)
    frame = pd.DataFrame(lines, columns=[*LABELS, *STATISTICS])
    frame[STATISTICS] = significant(frame[STATISTICS].to_numpy(float), DIGITS)
    return frame


def _groups(table: Table) -> list[Group]:
    counts = table.observations
    groups = [Group(ALL_CLASSES, slice(None), table.weight, counts)]
    for k, label in enumerate(table.schema.classes):
        rows = np.flatnonzero(table.y == k)
        groups.append(Group(label, rows, table.weight[rows], counts[rows]))
    return groups


def _labels(column: str, kind: str, level: str, group: Group) -> Line:
    return dict(zip(LABELS, [column, kind, level, group.label], strict=True))


def _total_lines(table: Table, groups: list[Group]) -> Iterator[Line]:
    for group in groups:
        size = {"count": group.count.sum(), "share": group.weight.sum() / table.weight.sum()}
        yield _labels(table.schema.target, "total", "", group) | size


def _numeric_lines(name: str, kind: str, values: Floats, groups: list[Group]) -> Iterator[Line]:
    """Describe a column of 0s and 1s by its 1s, and any other by its mean and quartiles."""
    is_gap = np.isnan(values)
    if (is_gap | (values == 0) | (values == 1)).all():
        counts = _level_counts((values == 1).astype(np.intp), is_gap, 2, groups)
        for group, by_level in zip(groups, counts, strict=True):
            yield _labels(name, "flag", "1", group) | by_level[1]
    else:
        for group in groups:
            yield _labels(name, kind, "", group) | _distribution(values[group.rows], group)


def _distribution(values: Floats, group: Group) -> Line:
    is_gap = np.isnan(values)
    weight = group.weight
    missing = 0.0
    count = group.count.sum()
    if is_gap.any():
        missing = group.count[is_gap].sum()
        count = group.count[~is_gap].sum()
        values = values[~is_gap]
        weight = weight[~is_gap]
    line = {"count": count, "missing": missing}
    if len(values) == 0:
        return line
    line["mean"] = values @ weight / weight.sum()
    if count > 1:
        mean_square = np.square(values - line["mean"]) @ weight / weight.sum()
        line["sd"] = np.sqrt(mean_square * count / (count - 1))
    line["q1"], line["median"], line["q3"] = quantiles(values, weight, QUARTILES)
    return line


def _category_lines(
    name: str, levels: list[str], codes: Ints, is_gap: Any, groups: list[Group]
) -> Iterator[Line]:
    counts = _level_counts(codes, is_gap, len(levels), groups)
    for position, level in enumerate(levels):
        if level == MISSING and counts[0][position]["count"] == 0 and len(levels) > 1:
            continue  # its rows are the gaps, which every line counts
        for group, by_level in zip(groups, counts, strict=True):
            yield _labels(name, "level", level, group) | by_level[position]


def _level_counts(
    codes: Ints, is_gap: Any, level_count: int, groups: list[Group]
) -> list[list[Line]]:
    """Return each level's count and its share of the known values, by group and then by level."""
    gap_code = level_count + 1  # the code before it is for values that are in no level
    codes = np.where(is_gap, gap_code, codes)
    by_group = []
    for group in groups:
        group_codes = codes[group.rows]
        counts = np.bincount(group_codes, group.count, gap_code + 1)
        weights = np.bincount(group_codes, group.weight, gap_code + 1)[:gap_code]
        with np.errstate(invalid="ignore"):  # a group may have nothing but gaps
            shares = weights / weights.sum()
        by_group.append(
            [
                {"count": counts[k], "share": shares[k], "missing": counts[gap_code]}
                for k in range(level_count)
            ]
        )
    return by_group
