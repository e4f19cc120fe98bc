"""Table 1 describes each predictor, over all rows and in each class or other group."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints, Mask, significant
from logitlab.data.labels import MISSING, OTHER
from logitlab.data.schema import Column
from logitlab.data.table import Table, without_codes
from logitlab.features.quantiles import in_batches, quantiles
from logitlab.features.recipe import Recipe
from logitlab.features.step import NUMERIC_KINDS

ALL_CLASSES = "(all)"
LABELS = ["column", "kind", "level", "class"]
STATISTICS = ["count", "share", "missing", "mean", "sd", "median", "q1", "q3", "smd"]
DISTRIBUTION = ["count", "missing", "mean", "sd", "q1", "median", "q3"]  # of a number
QUARTILES = np.array([0.25, 0.5, 0.75])
DIGITS = 9  # these are the same on every processor

Line = dict[str, Any]


@dataclass(frozen=True)
class Group:
    """A group is all the rows, or those of one class or level."""

    label: str
    rows: Ints | slice
    weight: Floats  # for means, quartiles and shares
    count: Floats  # the observations in each row, which is 1 under sampling weights
    is_compared: bool  # whether it takes part in the standardised differences

    def only(self, is_wanted: Mask) -> "Group":
        """Keep those of the group's rows that are marked among all rows."""
        kept = is_wanted[self.rows]
        rows = np.arange(len(is_wanted))[self.rows][kept]
        return Group(self.label, rows, self.weight[kept], self.count[kept], self.is_compared)


def table_one(table: Table, recipe: Recipe, by: pd.Series | None = None) -> pd.DataFrame:
    """Return a line for each number or level in each group, after the groups' own sizes.

    A line's `kind` is "total", "number", "date", "flag" or "level". Gaps are counted in `missing`,
    and take no part in any other statistic. Words and pixels are not described.
    The groups are the classes, unless `by` gives a level for each row's number in the file.
    """
    groups = _groups(table, by)
    split_by = table.schema.target if by is None else str(by.name)
    lines = list(_total_lines(split_by, table, groups))
    columns = {column.name: column for column in table.schema.columns if column.name != split_by}
    numbers = [name for name, c in columns.items() if c.kind in NUMERIC_KINDS and not c.special]
    of_numbers: dict[str, list[Line]] = {}
    for names, values in in_batches(table, numbers):
        batch = [columns[name] for name in names]
        of_numbers |= zip(names, _numeric_lines(batch, values, groups), strict=True)
    for column in columns.values():
        if column.special:
            lines += _lines_with_codes(column, table.numbers[column.name], groups)
        elif column.kind in NUMERIC_KINDS:
            lines += of_numbers[column.name]
        elif levels := recipe.levels(column.name):
            codes = recipe.level_codes(column.name, table.features)
            is_gap = table.features[column.name].isna().to_numpy()
            lines += _category_lines(column.name, levels, codes, is_gap, groups)
    frame = pd.DataFrame(lines, columns=[*LABELS, *STATISTICS])
    frame[STATISTICS] = significant(frame[STATISTICS].to_numpy(float), DIGITS)
    return frame


def _groups(table: Table, by: pd.Series | None) -> list[Group]:
    counts = table.observations
    labels, codes = table.schema.classes, table.y
    if by is not None:
        labels = by.cat.categories.tolist()
        codes = by.cat.codes.loc[table.rows.index].to_numpy()
    groups = [Group(ALL_CLASSES, slice(None), table.weight, counts, is_compared=False)]
    for k, label in enumerate(labels):
        rows = np.flatnonzero(codes == k)
        # A few gaps or stray values must not outweigh the comparison of a trial's two arms.
        is_compared = by is None or label not in (MISSING, OTHER)
        groups.append(Group(label, rows, table.weight[rows], counts[rows], is_compared))
    return groups


def _labels(column: str, kind: str, level: str, group: Group) -> Line:
    return {"column": column, "kind": kind, "level": level, "class": group.label}


def _total_lines(name: str, table: Table, groups: list[Group]) -> Iterator[Line]:
    for group in groups:
        size = {"count": group.count.sum(), "share": group.weight.sum() / table.weight.sum()}
        yield _labels(name, "total", "", group) | size


def _numeric_lines(
    columns: list[Column], values: Floats, groups: list[Group]
) -> Iterator[list[Line]]:
    """Describe a column of 0s and 1s by its 1s, and any other by its mean and quartiles.

    `values` is (columns, rows), and all columns have their gaps in the same rows.
    """
    is_gap = np.isnan(values[0])
    is_flag = (is_gap | (values == 0) | (values == 1)).all(axis=1)
    distributions = _distributions(values[~is_flag] if is_flag.any() else values, is_gap, groups)
    for i, column in enumerate(columns):
        if is_flag[i]:
            counts = _level_counts((values[i] == 1).astype(np.intp), is_gap, 2, groups)
            kind, level, lines = "flag", "1", [by_level[1] for by_level in counts]
        else:
            kind, level, lines = column.kind, "", next(distributions)
        yield [
            _labels(column.name, kind, level, group) | line
            for group, line in zip(groups, lines, strict=True)
        ]


def _lines_with_codes(column: Column, values: Floats, groups: list[Group]) -> Iterator[Line]:
    """Describe the amounts alone, and then each special code as a level."""
    codes = (values[:, None] == column.special) @ np.arange(1, len(column.special) + 1)
    of_amounts = [group.only(codes == 0) for group in groups]
    (lines,) = _numeric_lines([column], without_codes(values, column.special)[None], of_amounts)
    yield from lines
    counts = _level_counts(codes, np.isnan(values), 1 + len(column.special), groups)
    for position, code in enumerate(column.special, 1):
        for group, by_level in zip(groups, counts, strict=True):
            yield _labels(column.name, "level", f"{code:.15g}", group) | by_level[position]


def _distributions(values: Floats, is_gap: Mask, groups: list[Group]) -> Iterator[list[Line]]:
    """Yield each column's line in each group."""
    by_group = np.array([_distribution(values, is_gap, group) for group in groups])
    moments = by_group[..., [DISTRIBUTION.index("mean"), DISTRIBUTION.index("sd")]]
    smds = np.broadcast_to(_mean_over_pairs(_difference_of_means, moments, groups), len(values))
    for of_column, smd in zip(by_group.swapaxes(0, 1).tolist(), smds.tolist(), strict=True):
        lines = [dict(zip(DISTRIBUTION, in_group, strict=True)) for in_group in of_column]
        lines[0]["smd"] = smd
        yield lines


def _distribution(values: Floats, is_gap: Mask, group: Group) -> Floats:
    """Return the statistics of `DISTRIBUTION` in one group, as (columns, statistics)."""
    missing = group.count[is_gap[group.rows]].sum()
    if missing:
        group = group.only(~is_gap)
    if not isinstance(group.rows, slice):
        values = values.take(group.rows, axis=1)
    weight, count = group.weight, group.count.sum()
    mean, sd, *quartiles = np.full((2 + len(QUARTILES), len(values)), np.nan)
    if values.size:
        # Measured from one of its values, a constant has an exact mean and no spread at all.
        mean = values[:, 0] + (values - values[:, :1]) @ weight / weight.sum()
        if count > 1:
            mean_square = np.square(values - mean[:, None]) @ weight / weight.sum()
            sd = np.sqrt(mean_square * count / (count - 1))
        quartiles = list(quantiles(values, weight, QUARTILES).T)
    return np.column_stack(np.broadcast_arrays(count, missing, mean, sd, *quartiles))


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
    all_shares = []
    for group in groups:
        group_codes = codes[group.rows]
        counts = np.bincount(group_codes, group.count, gap_code + 1)
        weights = np.bincount(group_codes, group.weight, gap_code + 1)[:gap_code]
        with np.errstate(invalid="ignore"):  # a group may have nothing but gaps
            shares = weights / weights.sum()
        all_shares.append(shares)
        by_group.append(
            [
                {"count": counts[k], "share": shares[k], "missing": counts[gap_code]}
                for k in range(level_count)
            ]
        )
    smd = _mean_over_pairs(_difference_of_shares, np.array(all_shares), groups)
    for line in by_group[0]:
        line["smd"] = smd
    return by_group


def _mean_over_pairs(
    difference: Callable[[Floats, Floats], Floats], summaries: Floats, groups: list[Group]
) -> Floats | float:
    """Average a standardised difference over all pairs of groups, as R's tableone does.

    `summaries` is (groups, statistics), or (groups, columns, statistics) for several columns.
    A group with too few known values is left out.
    """
    is_compared = np.array([group.is_compared for group in groups])
    is_unknown = np.isnan(summaries).reshape(len(groups), -1).any(axis=1)
    summaries = summaries[is_compared & ~is_unknown]
    if len(summaries) < 2:
        return np.nan
    with np.errstate(divide="ignore", invalid="ignore"):  # groups may have no spread or no overlap
        pairs = [difference(summaries[k], summaries[:k]) for k in range(1, len(summaries))]
    return np.concatenate(pairs).mean(axis=0)


def _difference_of_means(one: Floats, others: Floats) -> Floats:
    """Compare one group's mean and standard deviation with those in each row of `others`."""
    mean, sd = np.moveaxis(one, -1, 0)
    other_means, other_sds = np.moveaxis(others, -1, 0)
    distance = np.abs(mean - other_means)
    return np.where(distance == 0, 0.0, distance / np.sqrt((sd**2 + other_sds**2) / 2))


def _difference_of_shares(p: Floats, q: Floats) -> Floats:
    """Compare one group's shares of the levels with those in each row of `q`.

    Yang and Dalton (2012) take the Mahalanobis distance under the mean of the two multinomial
    covariances. The Sherman-Morrison formula turns it into these sums, with no matrix to invert.
    """
    # A level that neither group has gives 0 / 0, and adds nothing.
    distance = np.nansum((p - q) ** 2 / (p + q), axis=1)
    overlap = np.nansum(p * q / (p + q), axis=1)
    return np.sqrt(distance / overlap)
