"""Recognise a later version of a file that the project has used, and say how it differs."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from logitlab.config import Settings
from logitlab.errors import UserError, counted, override, quoted
from logitlab.files import md5
from logitlab.io.names import match_names, name_key
from logitlab.io.reading import stream_cells
from logitlab.stages.prepare import prepared
from logitlab.table.loading import reading_for
from logitlab.table.table import Table
from logitlab.workspace.conf_files import chosen_files
from logitlab.workspace.project import Project
from logitlab.workspace.settings import Request, composed

# A column can leave these lists without changing how any other column is used.
LISTS_OF_COLUMNS = ("exclude", "categorical", "numeric", "text")


@dataclass(frozen=True)
class EarlierData:
    """A config in `conf/data/`, with its settings and the columns of its file."""

    name: str
    settings: Settings
    columns: list[str] | None  # None if this clone does not have the file


def earlier_version(project: Project, file: Path, target: str | None) -> EarlierData | None:
    """Find the config whose data this file continues, trying the selected one first.

    The file continues it if it has the same target and more than half of the same columns.
    """
    selected = chosen_files(project.conf)["data"]
    for earlier in _configs(project, selected):
        data = earlier.settings.data
        if target is not None and name_key(target) != name_key(data.target):
            continue
        columns = column_names(file, earlier.settings)
        if columns is None or not match_names([data.target], columns):
            continue
        if earlier.columns is None:
            if earlier.name == selected:
                return earlier
        elif 2 * len(match_names(earlier.columns, columns)) > len(earlier.columns):
            return earlier
    return None


def column_names(file: Path, settings: Settings) -> list[str] | None:
    """Read a file's header by these settings. Return None if they cannot read it."""
    try:
        return list(next(stream_cells(file, reading_for(settings.data))).frame)
    except UserError:
        return None


def _configs(project: Project, selected: str) -> Iterator[EarlierData]:
    paths = (project.conf / "data").glob("*.yaml")
    for path in sorted(paths, key=lambda path: (path.stem != selected, -path.stat().st_mtime)):
        try:
            settings = Request().settings(composed(project, Request([f"data='{path.stem}'"])))
        except UserError:
            if path.stem == selected != "blank":
                raise
            continue
        try:
            columns = column_names(project.data_file(settings.data.path), settings)
        except UserError:
            columns = None
        yield EarlierData(path.stem, settings, columns)


def without_lost_columns(
    earlier: EarlierData, settings: Settings, file: Path, given: set[str]
) -> dict[str, Any]:
    """Return the `data` settings that name a column which the new file lacks, without it."""
    columns = column_names(file, settings)
    if columns is None:
        return {}
    updates: dict[str, Any] = {}
    for key in (*LISTS_OF_COLUMNS, "reference"):
        stored = getattr(settings.data, key)
        present = match_names(stored, columns)
        if len(present) < len(stored) and f"data.{key}" not in given:
            is_list = key in LISTS_OF_COLUMNS
            updates[key] = list(present) if is_list else {name: stored[name] for name in present}
    added = _absent_from(earlier.columns or [], columns)
    if "exclude" in updates and added:
        lost = _absent_from(columns, settings.data.exclude)
        raise UserError(
            f"{file.name} lacks the excluded column {quoted(lost)}, and has the new column "
            f"{quoted(added)}. If that is a new name for it, add "
            f"{override('data.exclude', [*updates['exclude'], *added])} to this command. "
            f"If it is not, add {override('data.exclude', updates['exclude'])}."
        )
    return updates


def differences(project: Project, earlier: EarlierData, file: Path, table: Table) -> list[str]:
    """Say, in sentences, how the new file differs from the last one."""
    try:
        last_file = project.data_file(earlier.settings.data.path)
        if md5(last_file) == md5(file):
            return ["Nothing: this is the file that the config names already."]
        last_table = prepared(last_file, earlier.settings)
    except UserError as error:
        return [f"It cannot be compared with the last file. {error}"]
    now = column_names(file, earlier.settings) or []
    sentences = _table_differences(last_table, table, earlier.columns or [], now)
    return sentences or ["Only values differ. The columns, types and levels are as before."]


def _table_differences(
    before: Table, after: Table, columns: list[str], now: list[str]
) -> list[str]:
    sentences = []
    if before.read_log.rows_used != after.read_log.rows_used:
        sentences.append(
            f"It has {counted(after.read_log.rows_used, 'row')}, "
            f"where the last file had {before.read_log.rows_used:,}."
        )
    if added := _absent_from(columns, now):
        sentences.append(f"New columns: {quoted(added, 20)}.")
        if used := list(match_names(added, after.features)):
            sentences.append(f"The model will use {quoted(used, 20)}, unless you exclude them.")
    if lost := _absent_from(now, columns):
        sentences.append(f"Columns that are gone: {quoted(lost, 20)}.")
    if _class_shares(before) != _class_shares(after):
        sentences.append(
            f"The classes are {_class_shares(after)}. They were {_class_shares(before)}."
        )
    for name, new_name in match_names(columns, now).items():
        sentences += _column_differences(before, name, after, new_name)
    return sentences


def _column_differences(before: Table, name: str, after: Table, new_name: str) -> Iterator[str]:
    old_kind, old_levels = _kind_and_levels(before, name)
    kind, levels = _kind_and_levels(after, new_name)
    if kind != old_kind:
        yield f'Column "{new_name}" was {old_kind}, and is now {kind}.'
        return
    if added := _absent_from(old_levels, levels):
        yield f'Column "{new_name}" has new levels: {quoted(added)}.'
    if lost := _absent_from(levels, old_levels):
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


def _absent_from(known: list[str], names: list[str]) -> list[str]:
    present = match_names(names, known)
    return [name for name in names if name not in present]
