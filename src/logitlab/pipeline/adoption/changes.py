"""Say in sentences how a later version of the data differs from the last one."""

from collections.abc import Iterator
from pathlib import Path

from logitlab.data.formats.raw_table import match_names
from logitlab.data.table import Table
from logitlab.errors import UserError, counted, quoted
from logitlab.files import md5
from logitlab.pipeline.adoption.earlier_data import EarlierData, absent_from, column_names
from logitlab.pipeline.stages.prepare import prepared
from logitlab.pipeline.workspace.project import Project

MOST_COLUMNS_NAMED = 20  # more than in other messages, because a new column may be a leak


def describe_changes(project: Project, earlier: EarlierData, file: Path, table: Table) -> list[str]:
    """Compare the new file, and its table, with the file that the config names."""
    try:
        last_file = project.data_file(earlier.settings.data.path)
        if md5(last_file) == md5(file):
            return ["Nothing: this is the file that the config names already."]
        last_table = prepared(last_file, earlier.settings)
    except UserError as error:
        return [f"It cannot be compared with the last file. {error}"]
    new_columns = column_names(file, earlier.settings) or []
    sentences = _table_differences(last_table, table, earlier.columns or [], new_columns)
    return sentences or ["Only values differ. The columns, types and levels are as before."]


def _table_differences(
    before: Table, after: Table, old_columns: list[str], new_columns: list[str]
) -> list[str]:
    sentences = []
    if before.read_log.rows_used != after.read_log.rows_used:
        sentences.append(
            f"It has {counted(after.read_log.rows_used, 'row')}, "
            f"where the last file had {before.read_log.rows_used:,}."
        )
    if added := absent_from(old_columns, new_columns):
        sentences.append(f"New columns: {quoted(added, MOST_COLUMNS_NAMED)}.")
        if used := list(match_names(added, after.features)):
            sentences.append(
                f"The model will use {quoted(used, MOST_COLUMNS_NAMED)}, unless you exclude them."
            )
    if lost := absent_from(new_columns, old_columns):
        sentences.append(f"Columns that are gone: {quoted(lost, MOST_COLUMNS_NAMED)}.")
    if _class_shares(before) != _class_shares(after):
        sentences.append(
            f"The classes are {_class_shares(after)}. They were {_class_shares(before)}."
        )
    for name, new_name in match_names(old_columns, new_columns).items():
        sentences += _column_differences(before, name, after, new_name)
    return sentences


def _column_differences(before: Table, name: str, after: Table, new_name: str) -> Iterator[str]:
    old_kind, old_levels = _kind_and_levels(before, name)
    kind, levels = _kind_and_levels(after, new_name)
    if kind != old_kind:
        yield f'Column "{new_name}" was {old_kind}, and is now {kind}.'
        return
    if added := absent_from(old_levels, levels):
        yield f'Column "{new_name}" has new levels: {quoted(added)}.'
    if lost := absent_from(levels, old_levels):
        yield f'Column "{new_name}" no longer has {quoted(lost)}.'


def _kind_and_levels(table: Table, name: str) -> tuple[str, list[str]]:
    for column in table.schema.columns:
        if column.name == name:
            return f"a {column.kind} column", column.levels
    return table.read_log.set_aside.get(name, "left out"), []


def _class_shares(table: Table) -> str:
    shares = table.totals / table.totals.sum()
    by_class = zip(table.schema.classes, shares, strict=True)
    return ", ".join(f'"{label}" ({share:.0%})' for label, share in by_class)
