"""`logitlab run` runs all stages in one process, and writes only the last one's files."""

from pathlib import Path

from logitlab.config import Settings
from logitlab.files import writing_to
from logitlab.stages import STAGES, Build
from logitlab.workspace.project import Project


def run_all_stages(project: Project, source: Path, settings: Settings, scratch: Path) -> Path:
    """Return the folder below `scratch` that holds the results, ready to be published."""
    folders = {name: scratch / name for name in STAGES}
    build = Build(source, folders, project_root=project.root, saves_results=False)
    with writing_to(scratch):
        for stage in STAGES.values():
            stage.run(settings, build)
    return build["report"]
