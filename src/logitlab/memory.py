"""Refuse a job that cannot fit in memory, before it starts."""

from contextlib import suppress
from pathlib import Path

import psutil

from logitlab.errors import UserError

# Linux gives a container's limit in one of these, for version 2 and version 1 of cgroups.
CONTAINER_LIMIT_FILES = [
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
]
GIGABYTE = 1e9


def memory_limit() -> float:
    """Return the machine's memory in bytes, or less in a container or under `ulimit -v`."""
    limits = [psutil.virtual_memory().total]
    for file in CONTAINER_LIMIT_FILES:
        with suppress(OSError, ValueError):  # the file is absent, or says "max"
            limits.append(int(file.read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        soft_limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
        limits.append(soft_limit)
    return min(limit for limit in limits if limit > 0)  # -1 stands for no limit


def require_memory(needed: float, doing: str) -> None:
    """Refuse a job that needs too many bytes. `doing` starts the message, as in "Reading x.csv"."""
    limit = memory_limit()
    if needed > limit:
        raise UserError(
            f"{doing} needs about {needed / GIGABYTE:,.1f} GB of memory, and there are "
            f"{limit / GIGABYTE:,.1f}. Use fewer columns, or compute=dask on a folder of files."
        )
