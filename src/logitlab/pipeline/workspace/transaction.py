"""Change several files of a folder together: afterwards all are new, or all are as they were.

The new files and copies of the old ones are first gathered in a hidden folder. A journal is then
written, and removed after the last rename. A journal that is still there marks a change that was
cut short, and says how to undo it. The caller holds the folder's lock.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from logitlab.files import md5, read_json, write_json

WORK_FOLDER = ".logitlab-publishing"
# The model leaves first and arrives last, so it never stands beside another run's files.
MODEL = "model.json"


def change_together(folder: Path, new_files: list[Path], outdated: set[str]) -> None:
    """Copy `new_files` into the folder and delete the names in `outdated`, or else do neither."""
    work = folder / WORK_FOLDER
    new_hashes = {file.name: md5(file) for file in new_files}
    journal = {
        name: {"old": _hash_if_present(folder / name), "new": new_hashes.get(name)}
        for name in [*new_hashes, *sorted(outdated)]
    }
    try:
        (work / "new").mkdir(parents=True)
        (work / "old").mkdir()
        for file in new_files:
            shutil.copyfile(file, work / "new" / file.name)
        for name in journal:
            if (folder / name).exists():
                shutil.copy2(folder / name, work / "old" / name)
        write_json(work / "journal", journal)
        if MODEL in journal:
            (folder / MODEL).unlink(missing_ok=True)
        for name in _model_last(journal):
            if name in new_hashes:
                (work / "new" / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
        (work / "journal").unlink()
    finally:
        undo_unfinished(folder)


def is_unfinished(folder: Path) -> bool:
    """Say whether a change has begun, and has been neither completed nor undone."""
    return os.access(folder / WORK_FOLDER / "journal", os.F_OK)  # `exists` can itself be refused


def undo_unfinished(folder: Path) -> None:
    """Put the old files back if a change was cut short, and clear away the hidden folder."""
    work = folder / WORK_FOLDER
    if is_unfinished(folder):
        journal = read_json(work / "journal")
        for name in _model_last(journal):
            file = folder / name
            present = _hash_if_present(file)
            if present == journal[name]["old"]:
                continue
            if present not in (None, journal[name]["new"]):
                continue  # someone has put another file there since
            if (work / "old" / name).exists():
                (work / "old" / name).replace(file)
            elif journal[name]["old"] is None:
                file.unlink()
        (work / "journal").unlink()
    shutil.rmtree(work, ignore_errors=True)


def _hash_if_present(file: Path) -> str | None:
    return md5(file) if file.exists() else None


def _model_last(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: name == MODEL)
