"""A sweep keeps its trials' stages in its results folder, and has that folder to itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from logitlab.errors import UserError

TRIALS_FOLDER = ".trials"


@contextmanager
def sweep_lock(out: Path) -> Iterator[None]:
    """Hold the folder for this sweep, and refuse at once if another sweep holds it."""
    try:
        lock = FileLock(out / ".logitlab-sweep-lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another sweep is using {out}. Wait, or give another --out.") from None
    with lock:
        yield
