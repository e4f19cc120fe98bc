"""Change the project's settings in `conf/`, and make a file the project's data."""

import re
import shutil
import unicodedata
from itertools import count
from pathlib import Path
from typing import Any

from logitlab.commands.refresh import (
    EarlierData,
    differences,
    earlier_version,
    without_lost_columns,
)
from logitlab.config import Settings
from logitlab.errors import UserError
from logitlab.files import md5, write_text
from logitlab.report.summary import Lines, data_lines, labelled, note_lines
from logitlab.stages.prepare import prepared
from logitlab.table.table import Table
from logitlab.workspace.conf_files import as_yaml, store_settings
from logitlab.workspace.data_folder import fill_data_folder
from logitlab.workspace.preflight import preflight
from logitlab.workspace.project import Project
from logitlab.workspace.settings import Request, composed


def use(project: Project, request: Request) -> None:
    if not project.is_clone:
        raise UserError("`logitlab use` works in a clone of the template. Try `logitlab run`.")
    given = dict(word.lstrip("+").partition("=")[::2] for word in request.overrides)
    if odd := [key for key in given if key.split(".")[0] in ("hydra", "sweep") or key[0] == "~"]:
        raise UserError(f"`logitlab use` cannot store {odd[0]}. Edit conf/ instead.")
    choices = {
        key: name.strip("'\"") for key, name in given.items() if (project.conf / key).is_dir()
    }
    keys = {".".join(key.split(".")[:2]) for key in given.keys() - choices.keys()}
    if "target" in request.data:
        keys.add("data.target")

    earlier = None
    if "path" in request.data:
        file = project.data_file(request.data["path"])
        fill_data_folder(project)
        if "data" not in choices:
            target = request.data.get("target") or given.get("data.target", "").strip("'\"")
            earlier = earlier_version(project, file, target or None)
            if not earlier and not target:
                raise UserError(f"Say which column of {file.name} to predict: --target COLUMN")
    if earlier:
        request = Request([f"data='{earlier.name}'", *request.overrides], request.data)
    settings = request.settings(composed(project, request))
    preflight(settings)
    flat = settings.flat()
    values = {key: flat[key] for key in sorted(keys) if key in flat}
    if earlier:
        choices["data"] = earlier.name
        values |= _refresh(project, earlier, settings, keys)
    elif "path" in request.data:
        choices["data"] = _adopt(project, settings)
        values = {key: value for key, value in values.items() if not key.startswith("data.")}

    changed = store_settings(project.conf, choices, values)
    now = Request().settings(composed(project, Request())).flat()
    if overruled := [key for key in given if key in flat and now[key] != flat[key]]:
        raise UserError(f"The chosen file in conf/preset/ overrules {overruled[0]}. Edit it there.")
    if not any((folder / ".git").exists() for folder in (project.root, *project.root.parents)):
        print("DVC needs a git repository, and this folder is not one. Run `git init` here first.")
    if "path" in request.data:
        changed = [project.conf / "data" / f"{choices['data']}.yaml"]
    names = " and ".join(path.relative_to(project.root).as_posix() for path in changed)
    print(f"Look over {names}, then run `uv run dvc repro`.")


def _refresh(
    project: Project, earlier: EarlierData, settings: Settings, given: set[str]
) -> dict[str, Any]:
    """Copy in a later version of the project's data. Return the settings that change."""
    source = project.data_file(settings.data.path)
    updates = without_lost_columns(earlier, settings, source, given)
    settings = settings.model_copy(update={"data": settings.data.model_copy(update=updates)})
    table = prepared(source, settings)  # a bad file changes nothing
    copy = _copy_in(source, project.root / "data")
    lines = _description(copy, table)
    lines.append(("Settings", f"Those in conf/data/{earlier.name}.yaml are kept."))
    lines += [("Changed", sentence) for sentence in differences(project, earlier, copy, table)]
    print(labelled(lines) + "\n")
    return {f"data.{key}": value for key, value in updates.items()} | {
        "data.path": f"data/{copy.name}"
    }


def _adopt(project: Project, settings: Settings) -> str:
    """Copy in a file that is new to the project, and write its config. Return the config's name."""
    source = project.data_file(settings.data.path)
    table = prepared(source, settings)  # a bad file changes nothing
    copy = _copy_in(source, project.root / "data")
    plain = unicodedata.normalize("NFKD", copy.name.partition(".")[0]).encode("ascii", "ignore")
    stem = re.sub(r"[^a-z0-9]+", "_", plain.decode().lower()).strip("_")
    stem = stem if stem[:1].isalpha() else f"data_{stem}".rstrip("_")
    text = _config(settings, table, copy)
    # Never over a config that differs: it may hold the user's edits.
    paths = (project.conf / "data" / f"{stem}{'' if i == 1 else f'_{i}'}.yaml" for i in count(1))
    path = next(p for p in paths if not p.exists() or p.read_text(encoding="utf-8") == text)
    write_text(path, text)
    lines = _description(copy, table)
    lines.append(("Settings", "This data is new to the project, so it has a config of its own."))
    print(labelled(lines) + "\n")
    return path.stem


def _description(copy: Path, table: Table) -> Lines:
    rows = table.read_log.rows_used
    lines = data_lines(f"data/{copy.name}", rows, table.schema.target, table.schema.classes)
    return lines + note_lines([notice.message for notice in table.read_log.notices])


def _copy_in(source: Path, folder: Path) -> Path:
    """Never over another file: one of the same name gets a numbered neighbour."""
    if folder.is_relative_to(source):
        raise UserError(f"{source} holds the project's data/ folder. Name a file or folder in it.")
    stem, dot, suffixes = source.name.partition(".")
    names = (source.name if i == 1 else f"{stem}_{i}{dot}{suffixes}" for i in count(1))
    copy = next(p for name in names if not (p := folder / name).exists() or md5(p) == md5(source))
    if not copy.exists():
        draft = folder.parent / "build" / "incoming" / copy.name
        shutil.rmtree(draft.parent, ignore_errors=True)
        draft.parent.mkdir(parents=True)
        if source.is_dir():
            shutil.copytree(source, draft, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(source, draft)
        shutil.move(draft, copy)
    return copy


def _config(settings: Settings, table: Table, copy: Path) -> str:
    schema, read_log = table.schema, table.read_log

    def of_kind(kind: str) -> list[str]:
        return [column.name for column in schema.columns if column.kind == kind]

    guesses = {
        "path": f"data/{copy.name}",
        "target": schema.target,
        "positive": schema.classes[1] if len(schema.classes) == 2 else None,
        "categorical": of_kind("category"),
        "text": of_kind("text"),
    }
    asked = {key: value for key, value in settings.data.model_dump().items() if value is not None}
    values = guesses | {k: v for k, v in asked.items() if k not in guesses}
    values.update({key: values.get(key) for key in ("features", "weight", "group", "time")})
    aside = "".join(f"#   {name}: {why}\n" for name, why in read_log.set_aside.items())
    if aside:
        aside = f"# Set aside. To use one, list it under categorical, numeric or text:\n{aside}"
    head = "# Guesses from the file, for you to edit. conf/base.yaml explains each key.\n"
    return head + aside + as_yaml(values)
