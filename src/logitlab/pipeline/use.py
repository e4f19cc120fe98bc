"""Make a file the project's data: copy it into `data/`, write its config, and select it."""

import re
import shutil
from itertools import count
from pathlib import Path

import yaml

from logitlab.config import Settings
from logitlab.data.table import Table, read_table
from logitlab.errors import UserError, counted, quoted
from logitlab.files import md5, replacing, write_text
from logitlab.pipeline.data_folder import fill_data_folder
from logitlab.pipeline.project import Project

SELECTION = re.compile(r"^([ \t]*-[ \t]*data:[ \t]*)\S+", re.MULTILINE)


def use(project: Project, settings: Settings) -> None:
    if not project.is_clone:
        raise UserError("`logitlab use` works in a clone of the template. Try `logitlab run`.")
    source = project.data_file(settings.data.path)
    table = read_table(source, settings.data, settings.features)  # a bad file changes nothing
    fill_data_folder(project)
    copy = _copy_in(source, project.root / "data")
    name = _write_config(project, copy, _config(settings, table, copy))
    top = project.conf / "config.yaml"
    write_text(top, SELECTION.sub(rf'\g<1>"{name}"', top.read_text(encoding="utf-8"), count=1))
    classes = table.schema.classes
    outcome = f'the event is "{classes[1]}"' if len(classes) == 2 else quoted(classes)
    print(f"Data      data/{copy.name}, {counted(len(table), 'row')}")
    print(f"Target    {table.schema.target}: {outcome}")
    print(f"\nLook over conf/data/{name}.yaml, then run `uv run dvc repro`.")


def _copy_in(source: Path, folder: Path) -> Path:
    """Never over another file: one of the same name gets a numbered neighbour."""
    stem, dot, suffixes = source.name.partition(".")
    names = (source.name if i == 1 else f"{stem}_{i}{dot}{suffixes}" for i in count(1))
    copy = next(p for name in names if not (p := folder / name).exists() or md5(p) == md5(source))
    if not copy.exists():
        with replacing(copy) as draft:
            shutil.copyfile(source, draft)
    return copy


def _config(settings: Settings, table: Table, copy: Path) -> str:
    schema = table.schema
    values = settings.data.model_dump() | {
        "path": f"data/{copy.name}",
        "positive": schema.classes[1] if len(schema.classes) == 2 else None,
        "categorical": [column.name for column in schema.columns if column.kind == "category"],
    }
    text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None)
    return "# Guesses from the file, for you to edit. conf/base.yaml explains each key.\n" + text


def _write_config(project: Project, copy: Path, text: str) -> str:
    """Never over a config that differs: it may hold the user's edits."""
    stem = re.sub(r"[^a-z0-9]+", "_", copy.name.partition(".")[0].lower()).strip("_") or "data"
    paths = (project.conf / "data" / f"{stem}{'' if i == 1 else f'_{i}'}.yaml" for i in count(1))
    path = next(p for p in paths if not p.exists() or p.read_text(encoding="utf-8") == text)
    write_text(path, text)
    return path.stem
