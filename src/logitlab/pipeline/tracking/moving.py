"""Mend the artifact paths of a SQLite store whose folder was moved or copied.

MLflow stores absolute paths and has no call that changes them, so this edits its tables.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from mlflow.utils.file_utils import local_file_uri_to_path

ARTIFACTS = "mlartifacts"  # the folder beside the store's file
KIND_TAG = "mlflow.experimentKind"
KIND = "custom_model_development"  # the interface then opens on runs, and not on LLM traces

# Each table with a path: its column, and the condition that picks one experiment's rows.
IN_EXPERIMENT = "experiment_id = :experiment"
PATH_COLUMNS = [
    ("experiments", "artifact_location", IN_EXPERIMENT),
    ("runs", "artifact_uri", IN_EXPERIMENT),
    ("logged_models", "artifact_location", IN_EXPERIMENT),
    (
        "model_versions",
        "storage_location",
        f"run_id IN (SELECT run_uuid FROM runs WHERE {IN_EXPERIMENT})",
    ),
]


def mend_paths(file: Path) -> None:
    """Point each of logitlab's experiments that has moved at the folder beside `file`."""
    new = file.with_name(ARTIFACTS).as_uri()
    with closing(sqlite3.connect(file, timeout=60)) as database, database:
        locations = database.execute("SELECT experiment_id, artifact_location FROM experiments")
        for experiment, old in locations.fetchall():
            is_our_layout = old and old.startswith("file:") and old.endswith(f"/{ARTIFACTS}")
            if is_our_layout and old != new and _has_moved(database, file, experiment, old):
                _replace_prefix(database, experiment, old, new)


def _has_moved(database: sqlite3.Connection, file: Path, experiment: int, old: str) -> bool:
    """Say whether the experiment is logitlab's, and has come here with the store."""
    runs = database.execute(
        "SELECT run_uuid, run_uuid IN (SELECT run_uuid FROM tags WHERE key LIKE 'logitlab.%') "
        "FROM runs WHERE experiment_id = ?",
        [experiment],
    ).fetchall()
    if runs:
        # A run's id is random, so a folder of that name here can only have been brought along.
        folder = file.with_name(ARTIFACTS)
        return any(is_ours and (folder / run_id).is_dir() for run_id, is_ours in runs)

    # `logitlab ui` can leave an experiment with no runs, and so with no files to go by.
    has_our_tag = database.execute(
        "SELECT 1 FROM experiment_tags WHERE experiment_id = ? AND key = ? AND value = ?",
        [experiment, KIND_TAG, KIND],
    ).fetchone()
    old_project = Path(local_file_uri_to_path(old)).parent
    was_moved = not old_project.exists()
    was_copied = (old_project / file.name).exists()
    return bool(has_our_tag) and (was_moved or was_copied)


def _replace_prefix(database: sqlite3.Connection, experiment: int, old: str, new: str) -> None:
    for table, column, condition in PATH_COLUMNS:
        database.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE {condition} AND instr({column} || '/', :old || '/') = 1",
            {"experiment": experiment, "old": old, "new": new},
        )
