"""Adopt a file that is new to the project, and write a config for it in `conf/data/`."""

import re
import unicodedata
from itertools import count
from pathlib import Path
from typing import Any

from logitlab.config import Settings
from logitlab.data.table import Table
from logitlab.files import write_text
from logitlab.pipeline.adoption.copying import copy_into_data, describe_copy, path_setting
from logitlab.pipeline.stages.prepare import prepared
from logitlab.pipeline.workspace.conf_files import as_yaml, columns_file
from logitlab.pipeline.workspace.project import Project
from logitlab.report.formats import labelled

# These are written even when they are empty, so that the user sees that they can be set.
ALWAYS_WRITTEN = ("features", "weight", "weight_kind", "trials", "group", "time")


def adopt(project: Project, settings: Settings) -> str:
    """Copy the data in, write its config, and return the config's name."""
    source = project.data_file(settings.data.path)
    table = prepared(source, settings)  # this comes first, so that a bad file changes nothing
    copy = copy_into_data(project, source)
    path = path_setting(project, copy)
    text = _comments(table) + as_yaml(_values(settings, table, path))
    config_file = _place_for(text, project.conf / "data", _config_name(copy))
    write_text(config_file, text)

    lines = describe_copy(path, table)
    lines.append(("Settings", "This data is new to the project, so it has a config of its own."))
    print(labelled(lines) + "\n")
    return config_file.stem


def _config_name(copy: Path) -> str:
    """Make a name that Hydra reads without quotes: "Café 2024.csv" gives `cafe_2024`."""
    stem = copy.name.partition(".")[0]
    without_accents = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = re.sub(r"[^a-z0-9]+", "_", without_accents.lower()).strip("_")
    if name[:1].isalpha():
        return name
    return f"data_{name}".rstrip("_")


def _place_for(text: str, folder: Path, name: str) -> Path:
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
