"""`promote --on`, `recalibrate` and `evaluate` all learn here which rows a model has seen.

A model stores nothing of its rows. The files that it learnt from are found and read again.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from logitlab.analysis.evaluation.run_record import Origin
from logitlab.arrays import Mask
from logitlab.checks.finding import Finding
from logitlab.data.formats.raw_table import RawTable
from logitlab.data.read_log import ReadLog
from logitlab.errors import UserError
from logitlab.files import md5
from logitlab.pipeline.promotion.comparable_rows import only, outcomes_in
from logitlab.pipeline.promotion.overlap import trained_on
from logitlab.pipeline.promotion.training_files import read_origin
from logitlab.pipeline.workspace.project import Project
from logitlab.scoring.model import Model

USE_NEW_ROWS = "A model fits its own training rows too well. Give labelled rows that are new to it."


@dataclass(frozen=True)
class SeenRows:
    """These are the rows that a model has seen, and what could not be checked."""

    rows: Mask
    lost_files: list[int]  # the positions of the origins whose file could not be read again
    are_too_alike: bool  # whether the rows of some file could not be told from new ones


def require_other_file(file: Path, origins: list[Origin], role: str, advice: str) -> None:
    """Refuse the very file that a model learnt from."""
    digests = [origin.get("data.md5") for origin in origins]
    if (digest := md5(file)) in digests:
        use = "trained" if digest == digests[0] else "recalibrated"
        raise UserError(f"{file} is the file that {role} was {use} on. {advice}")


def seen_rows(
    project: Project, model: Model, origins: list[Origin], file: Path, cells: RawTable
) -> SeenRows:
    """Compare the cells of `file` with each file that the model learnt from."""
    is_seen = np.zeros(len(cells.frame), bool)
    lost_files = []
    are_too_alike = False
    for position, origin in enumerate(origins):
        training = read_origin(project, model, origin, file)
        if training is None:
            lost_files.append(position)
        elif (seen := trained_on(cells, training, model.data, origin.get("data.time"))) is None:
            are_too_alike = True
        else:
            is_seen |= seen
    return SeenRows(is_seen, lost_files, are_too_alike)


def without_seen_rows(
    project: Project, model: Model, origins: list[Origin], file: Path, cells: RawTable
) -> tuple[RawTable, ReadLog, list[Finding]]:
    """Return the rows that are new to one model, a log that counts the others, and any caveat."""
    require_other_file(file, origins, "the model", USE_NEW_ROWS)
    seen = seen_rows(project, model, origins, file, cells)
    if 0 in seen.lost_files and _has_replaced(project, file, origins[0]):
        raise UserError(
            f"{file} has replaced the file that the model was trained on, so the training rows "
            "cannot be left out. Put a copy of the old file in the project's folder data/. If all "
            "rows are new, give this file another name."
        )
    if seen.rows.any() and (seen.rows | (outcomes_in(cells, model.data) < 0)).all():
        raise UserError(f"Every row of {file} is one that the model was trained on. {USE_NEW_ROWS}")

    read_log = ReadLog(rows_read=len(cells.frame))
    read_log.drop(cells.frame.index[seen.rows].tolist(), "a match among the rows seen in training")
    findings = []
    if seen.lost_files or seen.are_too_alike:
        obstacle = "The rows are too much alike"
        if seen.lost_files:
            obstacle = "A file that it learnt from was not found or is too large"
        message = f"The rows are taken to be new to the model. {obstacle}, so that was not checked."
        findings.append(Finding("ok", message, values={"notice": True}, check="seen_rows"))
    return only(cells, ~seen.rows), read_log, findings


def _has_replaced(project: Project, file: Path, origin: Origin) -> bool:
    path = origin.get("data.path")
    return bool(path and (project.home / Path(path).expanduser()).resolve() == file.resolve())
