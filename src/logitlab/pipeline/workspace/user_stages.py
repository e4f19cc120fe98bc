"""DVC runs a user's stage before `prepare` only if `prepare` depends on what the stage writes."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from logitlab.errors import UserError
from logitlab.pipeline.workspace.project import USER_STAGES, Project


def require_stage_runs_first(project: Project, data_path: Path) -> None:
    """Refuse data outside `generated/` if a stage writes it."""
    source = (project.root / data_path).resolve()
    if source.is_relative_to((project.root / "data").resolve()):
        return  # data.dvc owns this folder, so DVC lets no stage write to it.
    for name, output in _stage_outputs(project):
        if source.is_relative_to(output) or output.is_relative_to(source):
            raise UserError(
                f'The stage "{name}" writes {data_path}, but DVC may run it after training, which '
                f"would leave a stale model. Make it write to generated/, and set data.path to "
                'the file there. See "A stage that makes the data" in docs/extending.md.'
            )


def _stage_outputs(project: Project) -> Iterator[tuple[str, Path]]:
    """Yield each stage's name with each of its outputs. DVC itself reports a damaged file."""
    for file in (project.root / "dvc.yaml", project.root / USER_STAGES):
        if not file.is_file():
            continue
        with suppress(yaml.YAMLError, AttributeError):
            stages = yaml.load(file.read_bytes(), yaml.BaseLoader).get("stages", {})
            for name, stage in stages.items():
                folder = file.parent / stage.get("wdir", ".")
                for entry in stage.get("outs", []):
                    # An output with options is a dictionary, whose one key is the path.
                    path = entry if isinstance(entry, str) else next(iter(entry))
                    yield name, (folder / path).resolve()
