"""A results folder changes only when a run has succeeded, and then all at once.

The new files and copies of the old ones are first gathered in a hidden folder. A journal is then
written, and removed after the last rename. A journal that is still there marks a change that was
cut short, and says how to undo it. All this happens under the folder's lock.
"""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from filelock import FileLock

from logitlab.checks.finding import Findings, Stopped
from logitlab.errors import UserError, listing
from logitlab.files import md5, read_json, write_json
from logitlab.pipeline.workspace.ownership import (
    MANIFEST,
    our_files,
    require_apart,
    require_outside_project_data,
)

# Every assessment writes these files, whether or not it trained the model.
SCORE_FILES = [
    "metrics.json",
    "subgroups.csv",
    "gains.csv",
    "thresholds.csv",
    "confusion.csv",
    "calibration.csv",
    "decision_curve.csv",
]
# Every file that a run can write. A run need not write them all.
FILES = [
    "model.json",
    "coefficients.csv",
    "effects.csv",
    "scorecard.csv",
    "odds_ratios.csv",
    "odds_ratios_within.csv",
    "tests.csv",
    "table_one.csv",
    "selection.csv",
    "checks.json",
    *SCORE_FILES,
    "curves.csv",
    "report.html",
    "run.json",
]
LOCK_FILE = ".logitlab-lock"
MODEL_CHECKS = "checks_of_model.json"
STOPPED_NOTE = (
    "These findings stopped a run. The model in this folder is from an earlier run, "
    f"and its findings are in {MODEL_CHECKS}."
)

WORK_FOLDER = ".logitlab-publishing"
# The model leaves first and arrives last, so it never stands beside another run's files.
MODEL = "model.json"


def result_files(folder: Path) -> list[Path]:
    return [folder / name for name in FILES if (folder / name).exists()]


def require_model(draft: Path) -> None:
    """Raise the reason why the fit failed, if it gave no model."""
    if not (draft / "model.json").exists():
        raise UserError(read_json(draft / "run.json")["message"])


def require_publishable(out: Path, names: Iterable[str], source: Path | None = None) -> None:
    """Refuse, before the work starts, a folder in which these files could not be published."""
    names = list(names)
    with _explaining(out):
        nearest_folder = next(path for path in (out, *out.absolute().parents) if path.exists())
        TemporaryFile(dir=nearest_folder).close()  # only a real write proves that one is allowed
    require_outside_project_data(out)
    if source:
        for output in (out, *(out / name for name in names)):
            require_apart(output, source)
    if out.exists():
        with _locked(out):
            _require_ours(out, names, our_files(out.absolute()))


def recover(out: Path) -> None:
    """Bring the earlier results back if a run was killed while it published its own."""
    if _is_unfinished(out):
        with _explaining(out), FileLock(out / LOCK_FILE):
            _undo_unfinished(out)


def publish(files: list[Path], out: Path, keep: Callable[[str], bool] = lambda _: False) -> None:
    """Put the files in `out`, all of them or none.

    Other files that logitlab wrote there would pass for part of these results, so they are
    deleted, except those whose name `keep` accepts. The user's files are never touched.
    """
    require_outside_project_data(out)
    with _locked(out):
        _publish(files, out, keep)


@contextmanager
def keeping_findings(out: Path) -> Iterator[None]:
    """Guard a stage or a run. When a check stops it, `checks.json` alone is written."""
    require_publishable(out, FILES)
    try:
        yield
    except Stopped as stop:
        _publish_findings(stop, out)
        raise


def _publish_findings(stop: Stopped, out: Path) -> None:
    """An earlier model stays, so its findings are kept apart from those that stopped this run."""
    with TemporaryDirectory() as scratch, _locked(out):
        has_model = (out / "model.json").exists()
        checks_file = out / "checks.json"
        # A file with a note is from another stopped run, and is not the model's.
        if has_model and checks_file.exists() and "note" not in read_json(checks_file):
            shutil.copyfile(checks_file, Path(scratch, MODEL_CHECKS))
        note = STOPPED_NOTE if has_model else ""
        Findings.from_json(stop.findings).save(Path(scratch), note)
        _publish(list(Path(scratch).iterdir()), out, keep=lambda _: True)
    if has_model:
        print(f"The model in {out} is from an earlier run. This run stopped:\n", file=sys.stderr)


def _publish(files: list[Path], out: Path, keep: Callable[[str], bool]) -> None:
    ours = our_files(out.absolute())
    _require_ours(out, [file.name for file in files], ours)
    manifest = {name: digest for name, digest in ours.items() if keep(name)}
    manifest |= {file.name: md5(file) for file in files}
    with TemporaryDirectory() as scratch:
        write_json(Path(scratch, MANIFEST), manifest)
        outdated = ours.keys() - manifest.keys()
        _change_together(out, [*files, Path(scratch, MANIFEST)], outdated)


def _require_ours(out: Path, names: list[str], ours: dict[str, str]) -> None:
    if foreign := [name for name in names if (out / name).exists() and name not in ours]:
        raise UserError(
            f"The results would replace {listing(out / name for name in foreign)}, which logitlab "
            "did not write, or which someone has changed since. Move or rename what you want to "
            "keep, or give another --out."
        )


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    """Wait until no other process is publishing, and undo what a killed one left half done."""
    with _explaining(out), FileLock(out / LOCK_FILE):
        _undo_unfinished(out)
        yield


@contextmanager
def _explaining(out: Path) -> Iterator[None]:
    """Turn a failed write into a message that also says what became of the earlier results."""
    try:
        yield
    except OSError as error:
        reason = str(error.strerror or error)
        if file := error.filename2 or error.filename:
            is_result = out.absolute() in Path(file).absolute().parents
            reason += f" ({Path(file).name if is_result else file})"
        state = "Earlier results are untouched."
        if _is_unfinished(out):
            state = (
                "The folder is incomplete. The earlier results are safe in "
                f"{out / WORK_FOLDER / 'old'}, and the next run puts them back."
            )
        if isinstance(error, PermissionError):
            state += " If another program has the file open, close it and run again."
        raise UserError(f"Cannot write to {out}: {reason}. {state}") from None


def _change_together(folder: Path, new_files: list[Path], outdated: set[str]) -> None:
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
        _undo_unfinished(folder)


def _is_unfinished(folder: Path) -> bool:
    """Say whether a change has begun, and has been neither completed nor undone."""
    return os.access(folder / WORK_FOLDER / "journal", os.F_OK)  # `exists` can itself be refused


def _undo_unfinished(folder: Path) -> None:
    """Put the old files back if a change was cut short, and clear away the hidden folder."""
    work = folder / WORK_FOLDER
    if _is_unfinished(folder):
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
