"""Refuse to write where a later run would read the output as data."""

from pathlib import Path

import yaml

from logitlab.errors import UserError
from logitlab.pipeline.workspace.project import Project


class UnsafeDestination(UserError):
    """The output would replace data or become part of it. This ends a whole sweep."""


def require_apart(output: Path, source: Path, option: str = "--out") -> None:
    """Refuse an output that is the data that is being read, or lies inside it."""
    if not source.exists():
        return
    place = output.resolve()
    if place.is_file() and place.samefile(source):
        raise UnsafeDestination(f"The output would replace {source}. Give another {option}.")
    if any(folder.is_dir() and folder.samefile(source) for folder in (place, *place.parents)):
        raise UnsafeDestination(
            f"{output} is inside {source}, where the next run would read it as data. "
            f"Give an {option} outside that folder."
        )


def require_outside_project_data(output: Path, option: str = "--out") -> None:
    """Refuse an output in `data/`, or in other data that the pipeline is set to read."""
    project = Project.find()
    if not project.is_clone:
        return
    data_folder = project.root / "data"
    if output.resolve().is_relative_to(data_folder.resolve()):  # it may not be filled yet
        raise UnsafeDestination(
            f"{output} is inside {data_folder}, where the next run would read it as data. "
            f"Give an {option} outside that folder."
        )
    if selected := _selected_data(project):
        require_apart(output, project.root / Path(selected).expanduser(), option)


def _selected_data(project: Project) -> str | None:
    """Read `data.path` of the pipeline's last run. A damaged file is the pipeline's to report."""
    try:
        return yaml.safe_load((project.root / "params.yaml").read_bytes())["data"]["path"]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return None
