"""A column of `evaluation.by` or `report.table_one_by` puts each row in a group.

It may be any column of the file, whether or not it is a predictor. A number or a date with many
values is cut into bands, each with about a quarter of the rows.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints
from logitlab.config import DataSettings, Settings
from logitlab.data.formats.raw_table import RawTable, find_column, match_names
from logitlab.data.identifiers import IDENTIFIER
from logitlab.data.infer import infer_grouping
from logitlab.data.labels import MISSING, OTHER
from logitlab.data.parse import parse_columns
from logitlab.data.read_log import ReadLog
from logitlab.data.schema import Column
from logitlab.data.table import Table, has_enough_subjects
from logitlab.data.training_file import TrainingFile
from logitlab.errors import UserError
from logitlab.files import replacing

MOST_VALUES = 12  # Up to this many values, such as months or grades, are each a group.
QUARTILES = (0.25, 0.5, 0.75)
EDGE_NOISE_DECIMALS = 6  # Without this rounding, 0.7 / 0.1 might be rounded up to 8.


@dataclass(frozen=True)
class Grouping:
    """`levels` has a category for each column, and is indexed by the row's number in the file."""

    FILE: ClassVar[str] = "levels.parquet"
    levels: pd.DataFrame = field(default_factory=pd.DataFrame)

    def save(self, folder: Path) -> None:
        with replacing(folder / self.FILE) as draft:
            self.levels.to_parquet(draft, index=True)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(pd.read_parquet(folder / cls.FILE))


class TableOneGrouping(Grouping):
    """This grouping has one column, or none if Table 1 is split by the outcome."""

    FILE = "table_one_levels.parquet"


def group_rows(table: Table, settings: Settings, read_file: Callable[[], RawTable]) -> Grouping:
    """Group the table's rows by each column of `evaluation.by`."""
    return Grouping(_levels(table, "evaluation.by", settings.evaluation.by, settings, read_file))


def group_for_table_one(
    table: Table, settings: Settings, read_file: Callable[[], RawTable]
) -> TableOneGrouping:
    """Group the table's rows by the column of `report.table_one_by`."""
    name = settings.report.table_one_by
    if name is None or match_names([name], [table.schema.target]):
        return TableOneGrouping()
    return TableOneGrouping(_levels(table, "report.table_one_by", [name], settings, read_file))


def _levels(
    table: Table, key: str, names: list[str], settings: Settings, read_file: Callable[[], RawTable]
) -> pd.DataFrame:
    """Label the rows for the setting `key`. Only a column that is no predictor needs the file."""
    if not names:
        return pd.DataFrame()
    observations = pd.Series(table.observations, table.rows.index).groupby(level=0).sum()
    subjects = None
    if table.subjects is not None:
        subjects = table.rows["subject"].groupby(level=0).first().to_numpy()
    fewest = settings.features.min_level_rows
    levels = {}
    for name in names:
        predictor = _predictor(table, key, name)
        column, values = predictor or _other_column(table, key, name, read_file(), settings.data)
        values = values.loc[observations.index]
        if column.kind == "category":
            labels = pd.Categorical(values)
        else:
            labels = as_bands(values.to_numpy(), observations.to_numpy(), column.kind == "date")
        levels[column.name] = _pooled(labels, observations.to_numpy(), subjects, fewest)
    return pd.DataFrame(levels, observations.index)


def _predictor(table: Table, key: str, name: str) -> tuple[Column, pd.Series] | None:
    """Return the predictor of this name with its values, if there is one."""
    columns = {column.name: column for column in table.schema.columns}
    spellings = match_names([name], list(columns))
    if not spellings:
        return None
    column = columns[spellings[name]]
    if column.kind == "text":
        raise _unsuitable(table, key, column.name, "free text")
    return column, table.file_features[column.name]


def _other_column(
    table: Table, key: str, name: str, cells: RawTable, data: DataSettings
) -> tuple[Column, pd.Series]:
    """Type a column that the model does not use, in the way that a predictor would be typed."""
    names = list(dict.fromkeys([*cells.frame, *table.features]))
    try:
        name = find_column(name, names, table.source)
    except UserError as error:
        raise UserError(f"{key}: {error}") from None
    if match_names([table.schema.target], [name]):
        raise _unsuitable(table, key, name, "the target")
    cells = _rows_of_table(cells, table)
    # The notes of this reading are not kept, since they would pass for decisions about the model.
    file = TrainingFile(cells, _for_column(data, name, table, cells), ReadLog())
    column = infer_grouping(file, name)
    if isinstance(column, str):
        raise _unsuitable(table, key, name, column)
    values, _ = parse_columns([column], table.schema.missing, cells, None)
    return column, pd.Series(values[name], cells.frame.index)


def _for_column(data: DataSettings, name: str, table: Table, cells: RawTable) -> DataSettings:
    """Keep the settings that say how this column is read, under the file's spelling of its name."""

    def if_listed(names: Iterable[str]) -> list[str]:
        return [name] if match_names(names, [name]) else []

    def of_column(lists: dict[str, list[str]]) -> dict[str, list[str]]:
        return {name: [code for key in lists if if_listed([key]) for code in lists[key]]}

    changes = {
        "target": find_column(table.schema.target, list(cells.frame), cells.source),
        "categorical": if_listed(data.categorical),
        "numeric": if_listed(data.numeric),
        "missing": table.schema.missing,
        "missing_in": of_column(data.missing_in),
        "zero_in": of_column(data.zero_in),
        "special": {},
    }
    return data.model_copy(update=changes)


def _rows_of_table(cells: RawTable, table: Table) -> RawTable:
    is_used = cells.frame.index.isin(table.rows.index)
    return cells if is_used.all() else replace(cells, frame=cells.frame[is_used])


def _unsuitable(table: Table, key: str, name: str, what_it_is: str) -> UserError:
    advice = "Name a column that puts the rows in groups, such as sex, site or age."
    if what_it_is == IDENTIFIER:
        advice += (
            " If it names sites and not people, list it in data.categorical and, for training, "
            "in data.exclude."
        )
    return UserError(f'{table.source}: {key} cannot use "{name}", which is {what_it_is}. {advice}')


def _pooled(
    labels: pd.Categorical, observations: Floats, subjects: Ints | None, fewest: int
) -> pd.Categorical:
    """Pool the rare levels, since they may name a person, and make the gaps a level."""
    counts = pd.Series(observations).groupby(labels, observed=True).sum()
    common = counts.index[counts >= fewest].tolist()
    if subjects is not None:
        is_shared = has_enough_subjects(labels.codes, len(labels.categories), subjects, fewest)
        shared = set(labels.categories[is_shared])
        common = [level for level in common if level in shared]
    levels = pd.Index(dict.fromkeys([*common, OTHER, MISSING]).keys(), dtype=str)
    positions = levels.get_indexer(labels.categories)
    positions[positions < 0] = levels.get_loc(OTHER)
    # pandas gives a gap the code -1, which picks MISSING from the end.
    codes = np.append(positions, levels.get_loc(MISSING))[labels.codes]
    return pd.Categorical.from_codes(codes, levels).remove_unused_categories()


def as_bands(values: Floats, weight: Floats, are_dates: bool) -> pd.Categorical:
    """Label each value with its band, or with itself if there are few. A gap stays a gap."""
    if are_dates:
        values = np.floor(values)  # to the day
    spell = _as_date if are_dates else _as_number
    is_known = np.isfinite(values)
    distinct = np.unique(values[is_known])
    if len(distinct) <= MOST_VALUES:
        edges = distinct
        labels = [spell(value) for value in distinct]
    else:
        edges = _edges(values[is_known], weight[is_known], distinct)
        texts = [spell(edge) for edge in edges]
        inner = [f"over {low} up to {high}" for low, high in pairwise(texts)]
        labels = [f"up to {texts[0]}", *inner, f"over {texts[-1]}"]
    codes = np.where(is_known, edges.searchsorted(values), -1)
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=str))


def _edges(values: Floats, weight: Floats, distinct: Floats) -> Floats:
    """Return the upper ends of all bands but the last, rounded up so that they are easy to read."""
    quartiles = np.quantile(values, QUARTILES, weights=weight, method="inverted_cdf")
    # If many rows share the highest value, an edge there would leave nothing above it.
    edges = np.unique(np.minimum(quartiles, distinct[-2]))
    narrowest_band = np.diff(np.unique([distinct[0], *edges, distinct[-1]])).min()
    decimals = 1 - int(np.floor(np.log10(narrowest_band)))
    step = 10.0**-decimals
    steps = np.ceil(np.round(edges / step, EDGE_NOISE_DECIMALS))
    return np.round(steps * step, decimals)


def _as_number(value: float) -> str:
    return np.format_float_positional(value + 0.0, trim="-")  # Adding 0.0 turns -0.0 into 0.0.


def _as_date(days: float) -> str:
    return str(np.datetime64(int(days), "D"))
