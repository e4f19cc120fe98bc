"""Files that appear whole or not at all, and their fingerprints."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

DRAFT_PREFIX = ".logitlab-draft."
# What file managers and office programs leave in a folder, as `.dvcignore` lists it.
LITTER = re.compile(r"\.DS_Store|[Tt]humbs\.db|[Dd]esktop\.ini|(\._|~\$|\.~lock\.).*")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(path.parent)
    draft = path.with_name(f"{DRAFT_PREFIX}{os.getpid()}.{path.name}")
    try:
        with writing_to(path):
            yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Name the path in an error that names none, as that of a full disk does not."""
    try:
        yield
    except OSError as error:
        if error.filename or not error.errno:
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error


def _remove_abandoned_drafts(folder: Path) -> None:
    """Delete the drafts of processes that were killed."""
    import psutil  # a served model imports this module, and does without psutil

    for draft in folder.glob(f"{DRAFT_PREFIX}*"):
        process_id = draft.name.removeprefix(DRAFT_PREFIX).partition(".")[0]
        if process_id.isdecimal() and not psutil.pid_exists(int(process_id)):
            with suppress(OSError):  # in a shared folder it may be another user's
                draft.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def round_for_hashing(content: Any, digits: int = 8) -> Any:
    """Nested values with floats cut to significant digits, and None for NaN and infinity.

    The last bits of a sum differ between processors. Left in a stage's output they would change
    its hash, and with it `dvc.lock`, on every machine.
    """
    if isinstance(content, dict):
        return {key: round_for_hashing(value, digits) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [round_for_hashing(value, digits) for value in content]
    if isinstance(content, float):
        return float(f"{round(content, 12):.{digits}g}") + 0.0 if content - content == 0 else None
    return round_for_hashing(content.tolist(), digits) if hasattr(content, "tolist") else content


def md5(path: Path, pattern: str = "*") -> str:
    """The hash of a file, or of the files below a folder, as DVC computes it."""
    if path.is_dir():
        files = [p for p in path.rglob(pattern) if p.is_file() and not LITTER.fullmatch(p.name)]
        names = sorted(file.relative_to(path).as_posix() for file in files)
        return fingerprint([{"md5": md5(path / name), "relpath": name} for name in names]) + ".dir"
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def fingerprint(content: Any) -> str:
    text = json.dumps(content, sort_keys=True)
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
