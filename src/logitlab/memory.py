"""Refuse a job that cannot fit in memory, before it starts."""

from contextlib import suppress
from pathlib import Path

import psutil

from logitlab.errors import UserError


def memory_limit() -> float:
    """The machine's memory, or less in a container or under `ulimit -v`."""
    limits = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: float, doing: str) -> None:
    if needed > (limit := memory_limit()):
        raise UserError(
            f"{doing} needs about {needed / 1e9:,.1f} GB of memory, and there are "
            f"{limit / 1e9:,.1f}. Use fewer columns, or compute=dask on a folder of files."
        )
