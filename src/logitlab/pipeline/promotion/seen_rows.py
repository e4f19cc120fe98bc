"""`promote --on`, `recalibrate` and `evaluate` all learn here which rows a model has seen.

A model stores nothing of its rows. The files that it learnt from are found by their recorded path
and md5, and are read again.
"""

import hashlib
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from logitlab.analysis.evaluation.run_record import Origin
from logitlab.arrays import Mask
from logitlab.checks.finding import Finding
from logitlab.data.formats.raw_table import RawTable, ReadOptions
from logitlab.data.formats.reading import estimated_cells, read_cells
from logitlab.data.loading import BYTES_A_CELL
from logitlab.data.numbers import Numbers
from logitlab.data.parse import Typed, numbers_in, parse_numbers_among
from logitlab.data.read_log import ReadLog
from logitlab.errors import UserError
from logitlab.files import md5
from logitlab.memory import require_memory
from logitlab.pipeline.promotion.overlap import only, outcomes_in, trained_on
from logitlab.pipeline.workspace.project import SAMPLES, Project
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import reading_for, typed_for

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
    project: Project,
    model: Model,
    origins: list[Origin],
    file: Path,
    cells: RawTable,
    parsed: Mapping[str, Numbers] | None = None,
) -> SeenRows:
    """Compare the cells of `file` with each file that the model learnt from."""
    is_seen = np.zeros(len(cells.frame), bool)
    lost_files = []
    are_too_alike = False
    for position, origin in enumerate(origins):
        training = _read_origin(project, model, origin, file)
        if training is None:
            lost_files.append(position)
            continue
        seen = trained_on(cells, training, model.data, origin.get("data.time"), parsed)
        if seen is None:
            are_too_alike = True
        else:
            is_seen |= seen
    return SeenRows(is_seen, lost_files, are_too_alike)


def without_seen_rows(
    project: Project, model: Model, origins: list[Origin], file: Path, cells: RawTable
) -> tuple[RawTable, Typed, ReadLog, list[Finding]]:
    """Return the rows that are new to a model, raw and typed, a log of the rest, and any caveat."""
    require_other_file(file, origins, "the model", USE_NEW_ROWS)
    parsed = parse_numbers_among(model.data.plain_columns, model.data.missing, cells)
    seen = seen_rows(project, model, origins, file, cells, parsed)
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
    cells, parsed_of_new = only(cells, ~seen.rows), numbers_in(parsed, ~seen.rows)
    return cells, typed_for(model, cells, parsed_of_new), read_log, findings


def _has_replaced(project: Project, file: Path, origin: Origin) -> bool:
    path = origin.get("data.path")
    return bool(path and (project.home / Path(path).expanduser()).resolve() == file.resolve())


def options_of(origin: Origin) -> ReadOptions:
    """Return the options with which the file of this origin was read."""
    return ReadOptions(
        decimal=origin.get("data.decimal"),  # type: ignore[arg-type]
        encoding=origin.get("data.encoding"),
        separator=origin.get("data.separator"),
        header=origin.get("data.header") != str(False),
        sheet=origin.get("data.sheet"),
    )


def read_for(model: Model, file: Path, options: ReadOptions, for_scoring: bool = True) -> RawTable:
    """Read a whole file that has the model's columns."""
    reading = replace(reading_for(model, options), for_scoring=for_scoring)
    require_memory(BYTES_A_CELL * estimated_cells(file, reading), f"Scoring {file.name}")
    return read_cells(file, reading)


def _read_origin(project: Project, model: Model, origin: Origin, new_file: Path) -> RawTable | None:
    """Read the file that an origin describes, or return None if it cannot be had."""
    if "data.md5" not in origin:
        return None
    with TemporaryDirectory() as scratch:
        path, digest = origin["data.path"], origin["data.md5"]
        file = _find_file(project, path, digest, new_file, Path(scratch))
        if file is None:
            return None
        try:
            return read_for(model, file, options_of(origin), for_scoring=False)
        except UserError:  # A model that was trained on Dask may have more rows than fit in memory.
            return None


def _find_file(
    project: Project, recorded_path: str, digest: str, new_file: Path, scratch: Path
) -> Path | None:
    """Return a file or folder with this md5, which may have to be restored into `scratch`."""
    name = Path(recorded_path).name
    usual_places = [
        project.home / Path(recorded_path).expanduser(),
        project.home / name,
        new_file.parent / name,
        SAMPLES / name,
    ]
    for place in [*usual_places, *sorted((project.home / "data").glob("*"))]:
        if place.exists() and md5(place) == digest:
            return place
    if digest.endswith(".dir"):
        return None

    restored = scratch / name  # the name's ending says how the file is read
    cached = project.home / ".dvc" / "cache" / "files" / "md5" / digest[:2] / digest[2:]
    if cached.is_file():
        return shutil.copyfile(cached, restored)
    for place in [*usual_places, new_file]:
        if place.is_file() and (length := _length_of_start(place, digest)):
            with place.open("rb") as grown:
                restored.write_bytes(grown.read(length))
            return restored
    return None


def _length_of_start(file: Path, digest: str) -> int:
    """Count the bytes of the first lines that have this md5, in a file that has since grown."""
    running = hashlib.md5(usedforsecurity=False)
    length = 0
    with file.open("rb") as lines:
        for line in lines:
            running.update(line)
            length += len(line)
            if running.hexdigest() == digest:
                return length
    return 0
