"""Copy a file or folder into the project's `data/`, and describe the copy."""

import shutil
from itertools import count
from pathlib import Path

from logitlab.data.table import Table
from logitlab.errors import UserError
from logitlab.files import md5
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.user_stages import require_stage_runs_first
from logitlab.report.formats import Lines, data_lines, note_lines


def copy_into_data(project: Project, source: Path) -> Path:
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


def path_setting(project: Project, copy: Path) -> str:
    """Give the copy's `data.path`, which is the same in every clone."""
    return copy.relative_to(project.root).as_posix()


def describe_copy(path: str, table: Table) -> Lines:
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
