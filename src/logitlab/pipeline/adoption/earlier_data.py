"""Recognise a file as a later version of data that the project has used."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from logitlab.config import Settings
from logitlab.data.formats.raw_table import match_names, name_key
from logitlab.data.formats.reading import stream_cells
from logitlab.data.loading import reading_for
from logitlab.errors import UserError
from logitlab.pipeline.workspace.conf_files import chosen_files
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.settings import Request, load_settings

# A later export gains or loses a few columns. Other data shares only a few, such as age and sex.
SHARE_OF_COLUMNS_KEPT = 0.5


@dataclass(frozen=True)
class EarlierData:
    """This is a config in `conf/data/`, with its settings and the columns of its file."""

    name: str
    settings: Settings
    columns: list[str] | None  # None if this clone does not have the file


def earlier_version(project: Project, file: Path, target: str | None) -> EarlierData | None:
    """Find the config whose data this file continues, trying the selected one first.

    The file continues it if it has the same target and more than half of the same columns.
    """
    selected = chosen_files(project.conf)["data"]
    for earlier in _configs(project, selected):
        earlier_target = earlier.settings.data.target
        if target is not None and name_key(target) != name_key(earlier_target):
            continue
        columns = column_names(file, earlier.settings)
        if columns is None or not match_names([earlier_target], columns):
            continue
        if earlier.columns is None:
            is_continued = earlier.name == selected
        else:
            kept = match_names(earlier.columns, columns)
            is_continued = len(kept) > SHARE_OF_COLUMNS_KEPT * len(earlier.columns)
        if is_continued:
            return earlier
    return None


def column_names(file: Path, settings: Settings) -> list[str] | None:
    """Read a file's header by these settings. Return None if they cannot read it."""
    try:
        first_piece = next(stream_cells(file, reading_for(settings.data)))
    except UserError:
        return None
    return list(first_piece.frame)


def absent_from(known: list[str], names: list[str]) -> list[str]:
    """Return the names that match none of the known ones."""
    present = match_names(names, known)
    return [name for name in names if name not in present]


def _configs(project: Project, selected: str) -> Iterator[EarlierData]:
    """Yield the selected config, and then the others from the newest to the oldest."""
    paths = (project.conf / "data").glob("*.yaml")
    for path in sorted(paths, key=lambda path: (path.stem != selected, -path.stat().st_mtime)):
        try:
            settings = load_settings(project, Request().with_data_config(path.stem))
        except UserError:
            # Only a mistake in the selected config matters. `blank` is incomplete on purpose.
            if path.stem == selected and selected != "blank":
                raise
            continue
        try:
            columns = column_names(project.data_file(settings.data.path), settings)
        except UserError:
            columns = None
        yield EarlierData(path.stem, settings, columns)
