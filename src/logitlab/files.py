"""Write files so that they appear whole or not at all, and compute their hashes."""

import fnmatch
import hashlib
import json
import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from logitlab.errors import UserError

DRAFT_PREFIX = ".logitlab-draft."
# A value that should be zero comes out as rounding noise, which lies beyond this decimal place.
NOISE_DECIMALS = 12
# A smaller file is quick to hash, and can be rewritten within one tick of the file system's clock.
LARGE_FILE_BYTES = 20_000_000
# File managers and office programs leave these in a folder. `.dvcignore` lists the same names.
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
def unnamed_until_whole(path: Path) -> Iterator[IO[bytes]]:
    """Give a file that becomes `path` if the block succeeds, and that even a kill leaves nowhere.

    Linux can give such a file a name. Elsewhere, and on some file systems, it has to be copied.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing_to(path), _unnamed_file(path.parent) as file:
        yield file
        file.flush()
        with replacing(path) as draft:
            try:
                # Naming a descriptor makes Python follow the link in /proc, and not link to it.
                os.link(f"/proc/self/fd/{file.fileno()}", draft, src_dir_fd=file.fileno())
            except (OSError, NotImplementedError):
                file.seek(0)
                with draft.open("wb") as copy:
                    shutil.copyfileobj(file, copy)
            with suppress(OSError):  # An earlier file that was made private stays so.
                shutil.copymode(path, draft)


def _unnamed_file(folder: Path) -> IO[bytes]:
    """Python's own temporary file is opened in a way that forbids naming it."""
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    except (AttributeError, OSError):
        return TemporaryFile(dir=folder)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Add the path to an error that names no file, such as the error of a full disk."""
    try:
        yield
    except OSError as error:
        if error.filename or not error.errno:
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error


def _remove_abandoned_drafts(folder: Path) -> None:
    """Delete the drafts of processes that were killed."""
    for draft in folder.glob(f"{DRAFT_PREFIX}*"):
        import psutil  # it is seldom needed, and a served model does without it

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
    """Cut the floats in nested values to significant digits. NaN and infinity become None.

    The last bits of a sum differ between processors. Left in a stage's output they would change
    its hash, and with it `dvc.lock`, on every machine.
    """
    if isinstance(content, dict):
        return {key: round_for_hashing(value, digits) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [round_for_hashing(value, digits) for value in content]
    if isinstance(content, float):
        if not math.isfinite(content):
            return None
        rounded = float(f"{round(content, NOISE_DECIMALS):.{digits}g}")
        return rounded + 0.0  # this turns -0.0 into 0.0
    if hasattr(content, "tolist"):  # a NumPy array or scalar
        return round_for_hashing(content.tolist(), digits)
    return content


def md5(path: Path, pattern: str = "*") -> str:
    """Hash a file, or the matching files below a folder, in the way that DVC does."""
    if path.is_dir():
        return folder_md5({name: _file_md5(file) for name, file in files_below(path, pattern)})
    return _file_md5(path)


def files_below(folder: Path, pattern: str) -> Iterator[tuple[str, Path]]:
    """Give each matching file with its name within the folder. `rglob` is several times slower."""
    for parent, _, names in os.walk(folder):
        prefix = "".join(f"{part}/" for part in Path(parent).parts[len(folder.parts) :])
        for name in fnmatch.filter(names, pattern):
            file = Path(parent, name)
            if file.is_file() and not LITTER.fullmatch(name):
                yield prefix + name, file


def _file_md5(path: Path) -> str:
    if path.stat().st_size >= LARGE_FILE_BYTES:
        return _remembered_md5(path.absolute(), file_state(path))
    return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()


def changed_while_in_use(path: Path) -> UserError:
    return UserError(
        f"{path} changed while it was in use, so the results would name other data than they "
        "came from. They were not kept. Run the command again."
    )


def file_state(path: Path) -> tuple[int, ...]:
    """Return numbers that change whenever the file is written or replaced."""
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@cache
def _remembered_md5(path: Path, state: tuple[int, ...]) -> str:
    """Hash a file once in each process, and again only when its state is another."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def folder_md5(hashes: dict[str, str]) -> str:
    """Combine the hashes of a folder's files, by their names within it, as DVC does."""
    entries = [{"md5": hashes[name], "relpath": name} for name in sorted(hashes)]
    return fingerprint(entries) + ".dir"


def fingerprint(content: Any) -> str:
    """Hash any value that JSON can hold. The order of a dictionary's keys does not matter."""
    text = json.dumps(content, sort_keys=True)
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
