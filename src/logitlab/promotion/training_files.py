"""Find again the file that a model was trained on, from its recorded path and md5."""

import hashlib
import shutil
from pathlib import Path

from logitlab.files import md5
from logitlab.workspace.project import SAMPLES, Project


def find_training_file(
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
