"""Bring in a later version of the project's data, and keep the settings that it has."""

from pathlib import Path
from typing import Any

from logitlab.config import Settings
from logitlab.data.formats.raw_table import match_names
from logitlab.errors import UserError, override, quoted
from logitlab.pipeline.adoption.changes import describe_changes
from logitlab.pipeline.adoption.copying import copy_into_data, describe_copy, path_setting
from logitlab.pipeline.adoption.earlier_data import EarlierData, absent_from, column_names
from logitlab.pipeline.stages.prepare import prepared
from logitlab.pipeline.workspace.project import Project
from logitlab.report.formats import labelled

# A column can leave these settings without changing how any other column is used.
SETTINGS_OF_COLUMNS = (
    "exclude",
    "categorical",
    "numeric",
    "text",
    "reference",
    "missing_in",
    "zero_in",
)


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
    copy = copy_into_data(project, source)
    path = path_setting(project, copy)

    lines = describe_copy(path, table)
    lines.append(("Settings", f"Those in conf/data/{earlier.name}.yaml are kept."))
    lines += [("Changed", sentence) for sentence in describe_changes(project, earlier, copy, table)]
    print(labelled(lines) + "\n")
    updates["path"] = path
    return {f"data.{key}": value for key, value in updates.items()}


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
    added = absent_from(earlier.columns or [], columns)
    if "exclude" in updates and added:
        lost = absent_from(columns, settings.data.exclude)
        raise UserError(
            f"{file.name} lacks the excluded column {quoted(lost)}, and has the new column "
            f"{quoted(added)}. If that is a new name for it, add "
            f"{override('data.exclude', [*updates['exclude'], *added])} to this command. "
            f"If it is not, add {override('data.exclude', updates['exclude'])}."
        )
    return updates
