"""Bring a file into the project, as new data or as a later version of data that it has.

`earlier_version` tells which of the two a file is. `adopt` writes a config for new data. `refresh`
keeps the config of the earlier data, and says what has changed. Both copy the file into `data/`.
"""

import re
import shutil
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from logitlab.config import Settings
from logitlab.data.formats.raw_table import match_names, name_key
from logitlab.data.formats.reading import stream_cells
from logitlab.data.loading import reading_for
from logitlab.data.table import Table
from logitlab.errors import UserError, counted, override, quoted
from logitlab.files import md5, write_text
from logitlab.pipeline.stages.prepare import prepared
from logitlab.pipeline.workspace.conf_files import as_yaml, chosen_files, columns_file
from logitlab.pipeline.workspace.data_folder import require_stage_runs_first
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.settings import Request, load_settings
from logitlab.report.formats import Lines, data_lines, labelled, note_lines

# A later export gains or loses a few columns. Other data shares only a few, such as age and sex.
SHARE_OF_COLUMNS_KEPT = 0.5

# These are written even when they are empty, so that the user sees that they can be set.
ALWAYS_WRITTEN = ("features", "weight", "weight_kind", "trials", "group", "time")

# A column can leave these settings without changing how any other column is used.
SETTINGS_OF_COLUMNS = (
    "exclude",
    "categorical",
    "numeric",
    "text",
    "reference",
    "missing_in",
    "zero_in",
    "special",
)

MOST_COLUMNS_NAMED = 20  # more than in other messages, because a new column may be a leak


@dataclass(frozen=True)
class EarlierData:
    """This is a config in `conf/data/`, with its settings and the columns of its file."""

    name: str
    settings: Settings
    columns: list[str] | None  # None if this clone does not have the file


def earlier_version(project: Project, file: Path, target: str | None) -> EarlierData | None:
    """Find the config whose data this file continues, trying the selected one first.

    The file continues it if it has the same target and more than half of the same columns.
    """
    selected = chosen_files(project.conf)["data"]
    for earlier in _configs(project, selected):
        earlier_target = earlier.settings.data.target
        if target is not None and name_key(target) != name_key(earlier_target):
            continue
        columns = column_names(file, earlier.settings)
        if columns is None or not match_names([earlier_target], columns):
            continue
        if earlier.columns is None:
            is_continued = earlier.name == selected
        else:
            kept = match_names(earlier.columns, columns)
            is_continued = len(kept) > SHARE_OF_COLUMNS_KEPT * len(earlier.columns)
        if is_continued:
            return earlier
    return None


def adopt(project: Project, settings: Settings) -> str:
    """Copy the data in, write its config, and return the config's name."""
    source = project.data_file(settings.data.path)
    table = prepared(source, settings)  # this comes first, so that a bad file changes nothing
    copy = _copy_into_data(project, source)
    path = _path_setting(project, copy)
    text = _comments(table) + as_yaml(_values(settings, table, path))
    config_file = _place_for_config(text, project.conf / "data", _config_name(copy))
    write_text(config_file, text)

    lines = _describe_copy(path, table)
    lines.append(("Settings", "This data is new to the project, so it has a config of its own."))
    print(labelled(lines) + "\n")
    return config_file.stem


def refresh(
    project: Project, earlier: EarlierData, settings: Settings, given_keys: set[str]
) -> dict[str, Any]:
    """Copy the data in, and return the settings that change, by dotted key.

    The keys in `given_keys` were set on the command line, and stay as the user gave them.
    """
    source = project.data_file(settings.data.path)
    updates = _without_lost_columns(earlier, settings, source, given_keys)
    data_settings = settings.data.model_copy(update=updates)
    settings = settings.model_copy(update={"data": data_settings})
    table = prepared(source, settings)  # this comes first, so that a bad file changes nothing
    copy = _copy_into_data(project, source)
    path = _path_setting(project, copy)

    lines = _describe_copy(path, table)
    lines.append(("Settings", f"Those in conf/data/{earlier.name}.yaml are kept."))
    lines += [
        ("Changed", sentence) for sentence in _describe_changes(project, earlier, copy, table)
    ]
    print(labelled(lines) + "\n")
    updates["path"] = path
    return {f"data.{key}": value for key, value in updates.items()}


def column_names(file: Path, settings: Settings) -> list[str] | None:
    """Read a file's header by these settings. Return None if they cannot read it."""
    try:
        first_piece = next(stream_cells(file, reading_for(settings.data)))
    except UserError:
        return None
    return list(first_piece.frame)


def _absent_from(known: list[str], names: list[str]) -> list[str]:
    """Return the names that match none of the known ones."""
    present = match_names(names, known)
    return [name for name in names if name not in present]


def _configs(project: Project, selected: str) -> Iterator[EarlierData]:
    """Yield the selected config, and then the others from the newest to the oldest."""
    paths = (project.conf / "data").glob("*.yaml")
    for path in sorted(paths, key=lambda path: (path.stem != selected, -path.stat().st_mtime)):
        try:
            settings = load_settings(project, Request().with_data_config(path.stem))
        except UserError:
            # Only a mistake in the selected config matters. `blank` is incomplete on purpose.
            if path.stem == selected and selected != "blank":
                raise
            continue
        try:
            columns = column_names(project.data_file(settings.data.path), settings)
        except UserError:
            columns = None
        yield EarlierData(path.stem, settings, columns)


def _config_name(copy: Path) -> str:
    """Make a name that Hydra reads without quotes: "Café 2024.csv" gives `cafe_2024`."""
    stem = copy.name.partition(".")[0]
    without_accents = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = re.sub(r"[^a-z0-9]+", "_", without_accents.lower()).strip("_")
    if name[:1].isalpha():
        return name
    return f"data_{name}".rstrip("_")


def _place_for_config(text: str, folder: Path, name: str) -> Path:
    """Pass over any config with other content, because it may hold the user's edits."""
    numbers = count(2)
    place = folder / f"{name}.yaml"
    while columns_file(folder.parent, place.stem).exists() or (
        place.exists() and place.read_text(encoding="utf-8") != text
    ):
        place = folder / f"{name}_{next(numbers)}.yaml"
    return place


def _values(settings: Settings, table: Table, path: str) -> dict[str, Any]:
    """List what was guessed from the file, followed by the other settings of the data."""
    schema = table.schema
    values: dict[str, Any] = {
        "path": path,
        "target": schema.target,
        "positive": schema.classes[1] if len(schema.classes) == 2 else None,
        "categorical": [
            column.name for column in schema.plain_columns if column.kind == "category"
        ],
        "text": [column.name for column in schema.plain_columns if column.kind == "text"],
    }
    for key, value in settings.data.model_dump().items():
        if value is not None:
            values.setdefault(key, value)
    for key in ALWAYS_WRITTEN:
        values.setdefault(key, None)
    return values


def _comments(table: Table) -> str:
    lines = ["Guesses from the file, for you to edit. conf/base.yaml explains each key."]
    if set_aside := table.read_log.set_aside:
        lines.append("Set aside. To use one, list it under categorical, numeric or text:")
        lines += [f"  {name}: {reason}" for name, reason in set_aside.items()]
    return "".join(f"# {line}\n" for line in lines)


def _without_lost_columns(
    earlier: EarlierData, settings: Settings, file: Path, given_keys: set[str]
) -> dict[str, Any]:
    """Return the `data` settings that name a column which the new file lacks, without it."""
    columns = column_names(file, settings)
    if columns is None:
        return {}
    updates: dict[str, Any] = {}
    for key in SETTINGS_OF_COLUMNS:
        stored = getattr(settings.data, key)
        present = match_names(stored, [*columns, *settings.features.derived])
        if len(present) == len(stored) or f"data.{key}" in given_keys:
            continue
        if isinstance(stored, dict):
            updates[key] = {name: stored[name] for name in present}
        else:
            updates[key] = list(present)

    # An excluded column that was only renamed would slip into the model.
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


def _describe_changes(
    project: Project, earlier: EarlierData, file: Path, table: Table
) -> list[str]:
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
    if added := _absent_from(old_columns, new_columns):
        sentences.append(f"New columns: {quoted(added, MOST_COLUMNS_NAMED)}.")
        if used := list(match_names(added, after.features)):
            sentences.append(
                f"The model will use {quoted(used, MOST_COLUMNS_NAMED)}, unless you exclude them."
            )
    if lost := _absent_from(new_columns, old_columns):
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


def _copy_into_data(project: Project, source: Path) -> Path:
    """Copy the source into `data/` and return the copy. No other file is ever replaced.

    What a stage of the user's writes stays where it is, since a copy would go stale.
    """
    if project.is_generated(source):
        return project.generated / source.resolve().relative_to(project.generated.resolve())
    require_stage_runs_first(project, source)
    folder = project.root / "data"
    if folder.is_relative_to(source):
        raise UserError(f"{source} holds the project's data/ folder. Name a file or folder in it.")
    copy = _place_for(source, folder)
    if copy.exists():
        return copy
    # The copy is made outside data/, so that a kill cannot leave half a file there.
    draft = project.root / "build" / "incoming" / copy.name
    shutil.rmtree(draft.parent, ignore_errors=True)
    draft.parent.mkdir(parents=True)
    if source.is_dir():
        shutil.copytree(source, draft, copy_function=shutil.copyfile)
    else:
        shutil.copyfile(source, draft)
    shutil.move(draft, copy)
    return copy


def _path_setting(project: Project, copy: Path) -> str:
    """Give the copy's `data.path`, which is the same in every clone."""
    return copy.relative_to(project.root).as_posix()


def _describe_copy(path: str, table: Table) -> Lines:
    """Give the lines that say what the copy holds, and what was decided while it was read."""
    rows = table.read_log.rows_used
    lines = data_lines(path, rows, table.schema.target, table.schema.classes)
    return lines + note_lines([notice.message for notice in table.read_log.notices])


def _place_for(source: Path, folder: Path) -> Path:
    """Take the first of `name.csv`, `name_2.csv`, ... that is free or has the same content."""
    stem, dot, suffixes = source.name.partition(".")
    numbers = count(2)
    place = folder / source.name
    while place.exists() and md5(place) != md5(source):
        place = folder / f"{stem}_{next(numbers)}{dot}{suffixes}"
    return place
