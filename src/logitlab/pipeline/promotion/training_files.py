"""Find and read again a file that a model learnt from, by its recorded path and md5."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.analysis.evaluation.run_record import Origin
from logitlab.data.formats.raw_table import RawTable, ReadOptions
from logitlab.data.formats.reading import estimated_cells, read_cells
from logitlab.data.loading import BYTES_A_CELL
from logitlab.errors import UserError
from logitlab.files import md5
from logitlab.memory import require_memory
from logitlab.pipeline.workspace.models import reading_for
from logitlab.pipeline.workspace.project import SAMPLES, Project
from logitlab.scoring.model import Model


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


def read_origin(project: Project, model: Model, origin: Origin, new_file: Path) -> RawTable | None:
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
