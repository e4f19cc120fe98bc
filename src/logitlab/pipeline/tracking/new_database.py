"""Create the SQLite file of a new MLflow store.

MLflow makes its tables by replaying all its migrations, which takes a second. So the empty
database is kept in the user's cache folder, and later projects start from a copy.
"""

import hashlib
import os
import sqlite3
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from platformdirs import user_cache_path
from sqlalchemy import StaticPool, create_engine

from logitlab.files import replacing


def create_database(file: Path) -> None:
    """Write the database beside its place, so that a kill leaves no half-made database there."""
    content = empty_database()
    with replacing(file) as draft, draft.open("wb") as opened:
        opened.write(content)
        opened.flush()
        os.fsync(opened.fileno())


@cache
def empty_database() -> bytes:
    """Return the content of an empty store for the installed version of MLflow."""
    kept = user_cache_path("logitlab") / f"empty-mlflow-{mlflow.__version__}"
    with suppress(OSError):
        checksum, _, content = kept.read_bytes().partition(b"\n")
        if checksum == _checksum(content):
            return content
    content = _migrate_in_memory()
    with suppress(OSError), replacing(kept) as draft:  # a container may have no home to write to
        draft.write_bytes(_checksum(content) + b"\n" + content)
    return content


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _migrate_in_memory() -> bytes:
    """Run MLflow's migrations in memory, where none of them waits for the disk."""
    from mlflow.store.db.utils import _initialize_tables

    with closing(sqlite3.connect(":memory:")) as database:
        engine = create_engine("sqlite://", creator=lambda: database, poolclass=StaticPool)
        _initialize_tables(engine)
        with TemporaryDirectory() as scratch:
            file = Path(scratch, "empty.db")
            with closing(sqlite3.connect(file)) as copy:
                database.backup(copy)
            return file.read_bytes()
