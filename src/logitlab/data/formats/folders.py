"""List the files of a data folder, in a fixed order."""

import os
from collections.abc import Iterator
from pathlib import Path

SYSTEM_FOLDERS = (".", "__")  # how their names begin, as in .git and __MACOSX


def files_below(folder: Path, skipped: tuple[str, ...] = SYSTEM_FOLDERS) -> Iterator[Path]:
    """Yield all files but hidden ones and those in folders whose names begin as in `skipped`.

    A link to a folder is followed, unless its files would then be listed twice.
    """
    root = folder.resolve()
    visited = set()
    for place, subfolders, names in os.walk(folder, followlinks=True):
        real_place = Path(place).resolve()
        is_link = place != str(folder) and Path(place).is_symlink()
        if real_place in visited or (is_link and _leads_back(real_place, root, skipped)):
            subfolders.clear()
            continue
        visited.add(real_place)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(skipped))
        for name in sorted(names):
            if not name.startswith("."):
                yield Path(place, name)


def _leads_back(target: Path, root: Path, skipped: tuple[str, ...]) -> bool:
    """Say whether a link leads above the root, or to a folder that is listed by its real name."""
    if target.is_relative_to(root):
        return not any(name.startswith(skipped) for name in target.relative_to(root).parts)
    return root.is_relative_to(target)
