"""The results folder. It changes only when a run has succeeded, and then all at once."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from filelock import FileLock

from logitlab.errors import UserError
from logitlab.files import read_json, replacing, write_json
from logitlab.pipeline.stages import Stopped

FILES = [
    "model.json",
    "coefficients.csv",
    "checks.json",
    "metrics.json",
    "curves.csv",
    "report.html",
    "run.json",
]


def result_files(folder: Path) -> list[Path]:
    return [folder / name for name in FILES if (folder / name).exists()]


def require_model(draft: Path) -> None:
    if not (draft / "model.json").exists():
        raise UserError(read_json(draft / "run.json")["message"])


def require_writable(out: Path) -> None:
    """Before the work, and not after it."""
    with _explaining(out):
        TemporaryFile(dir=next(p for p in (out, *out.absolute().parents) if p.exists())).close()


def publish(files: list[Path], out: Path) -> None:
    """Copy every file beside its place first, so that a full disk replaces none of them."""
    with _explaining(out), FileLock(out / ".lock"), ExitStack() as renames:
        for path in files:
            for abandoned in out.glob(f".[0-9]*.{path.name}"):  # by a run that was killed
                abandoned.unlink()
            shutil.copyfile(path, renames.enter_context(replacing(out / path.name)))


@contextmanager
def keeping_findings(out: Path) -> Iterator[None]:
    """When a check stops the run, `checks.json` alone is written."""
    try:
        yield
    except Stopped as stop:
        write_json(out / "checks.json", {"findings": stop.findings})
        raise


@contextmanager
def _explaining(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise UserError(
            f"Cannot write to {out}: {reason}. Earlier results are untouched."
        ) from None
