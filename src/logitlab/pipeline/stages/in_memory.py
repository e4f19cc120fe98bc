"""`logitlab run` runs all stages in one process, and writes only the last one's files."""

from pathlib import Path

from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.config import Settings
from logitlab.data.formats.snapshot import Snapshot
from logitlab.files import writing_to
from logitlab.pipeline.cluster.session import one_cluster
from logitlab.pipeline.stages import STAGES, Build
from logitlab.pipeline.workspace.project import Project


def run_all_stages(project: Project, source: Path, settings: Settings, scratch: Path) -> Path:
    """Return the folder below `scratch` that holds the results, ready to be published."""
    folders = {name: scratch / name for name in STAGES}
    build = Build(source, folders, project_root=project.root, saves_results=False)
    *fitting, reporting = STAGES.values()
    snapshot = Snapshot(source)
    with writing_to(scratch), one_cluster():
        for stage in fitting:
            stage.run(settings, build)
        snapshot.wait_for_hashes()
        build.latest.forget(MemoryDataset)  # its design is large, and the report does not use it
        reporting.run(settings, build)
    snapshot.require_unchanged()
    return build["report"]
