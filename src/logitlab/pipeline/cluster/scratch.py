"""Keep encoded rows in a machine's temporary folder only while a worker there uses them.

A worker that is killed cannot tidy up. So each worker starts this file as a small process, which
waits for the worker to end. The last such process on a machine deletes the folder.
"""

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir
from uuid import uuid4

USERS = "users"  # This subfolder has an empty file for each worker that uses the rows.
ATTEMPTS_TO_JOIN = 200
SECONDS_BETWEEN_ATTEMPTS = 0.05

_lock = threading.Lock()  # A worker may run several tasks at once.
_watchers: dict[str, subprocess.Popen[bytes]] = {}
_removed: set[str] = set()


def scratch_folder(name: str) -> Path:
    """Return the folder of this name, which lasts until it is removed or its last user ends."""
    folder = Path(gettempdir(), name)
    with _lock:
        if name in _removed:
            raise RuntimeError("This task began after its command had ended.")
        if name not in _watchers:
            ticket = folder / USERS / uuid4().hex
            _join(ticket)
            _watchers[name] = subprocess.Popen(
                [sys.executable, "-I", "-S", __file__, str(ticket)],
                stdin=subprocess.PIPE,
                start_new_session=True,  # Ctrl+C and a kill of the worker's group then spare it.
            )
    return folder


def remove_scratch(name: str) -> None:
    with _lock:
        _removed.add(name)
        if watcher := _watchers.pop(name, None):
            watcher.communicate()
    shutil.rmtree(Path(gettempdir(), name), ignore_errors=True)


def _join(ticket: Path) -> None:
    """Become a user of the folder. If it has no list of users, it is being made or deleted."""
    users = ticket.parent
    for _ in range(ATTEMPTS_TO_JOIN):
        with suppress(FileExistsError):
            users.parent.mkdir(mode=0o700)  # Nobody else may read the rows.
            users.mkdir()
        with suppress(FileNotFoundError):
            ticket.touch()
            return
        time.sleep(SECONDS_BETWEEN_ATTEMPTS)
    ticket.touch()


def _leave(ticket: Path) -> None:
    """Stop using the folder, and delete it if nobody else uses it."""
    folder = ticket.parents[1]
    with suppress(OSError):
        ticket.unlink()
        ticket.parent.rmdir()  # This fails while there are other users.
        # Deleting takes time, and a new worker may want the name meanwhile.
        shutil.rmtree(folder.rename(folder.with_suffix(f".{os.getpid()}")))


if __name__ == "__main__":
    sys.stdin.read()  # The system closes this pipe when the worker ends, however it ends.
    _leave(Path(sys.argv[1]))
